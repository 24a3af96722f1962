import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from supervisors import (
    CalleeDied,
    CallError,
    CallTimeout,
    Child,
    MailboxStatistics,
    NotRunning,
    Overflow,
    Ref,
    Restart,
)
from tests.supervisors.stage import Boom, echo


async def outcome(results, operation, *arguments):
    try:
        results.append(await operation(*arguments))
    except CallError as error:
        results.append(error)


async def test_a_ref_survives_a_restart_and_its_mailbox_does_not(autojump_clock, stage):
    async with stage.open(stage.actor("a")):
        ref = stage.refs["a"]
        ref.send_nowait("crash")
        await stage.tell("a", "lost")
        assert await ref.call(echo(7)) == 7
        assert stage.received[:-1] == ["crash"]
        assert ref.statistics().dropped == 1


async def test_an_absent_actor_fails_a_call_and_a_send_at_once(autojump_clock, stage):
    child, ref = stage.actor("a"), stage.refs["a"]
    with pytest.raises(NotRunning, match="has not been started"):
        await ref.call(echo(1))
    async with stage.open(child):
        assert ref.running
    with pytest.raises(NotRunning, match="a is not running"):
        await ref.send("x")
    assert (ref.running, ref.send_nowait("x"), trio.current_time()) == (False, False, 0)


async def test_a_death_fails_the_current_the_queued_and_the_waiting_call_at_once(
    autojump_clock, stage
):
    async def run(context):
        context.started()
        await anext(context)
        await trio.sleep(1)
        raise Boom

    ref, results = Ref(capacity=1), []
    async with stage.open(Child("a", run, ref=ref)), trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(outcome, results, ref.call, echo(1))
            await wait_all_tasks_blocked()
    assert trio.current_time() == 1
    died = [result for result in results if isinstance(result, CalleeDied)]
    assert [type(error.__cause__) for error in died] == [Boom, Boom]
    assert sum(isinstance(result, NotRunning) for result in results) == 1


async def test_a_timeout_does_not_undo_the_work_and_the_late_reply_is_dropped(
    autojump_clock, stage
):
    async with stage.open(stage.actor("a")):
        await stage.tell("a", 6)
        with pytest.raises(CallTimeout, match="a did not reply within 5 s"):
            await stage.refs["a"].call(echo("late"))
        assert await stage.refs["a"].call(echo("next")) == "next"
    assert [value for _, value in stage.received[1:]] == ["late", "next"]


async def test_a_calls_deadline_covers_its_wait_for_room(autojump_clock, stage):
    async with stage.open(stage.actor("a", ref=Ref(capacity=1))):
        await stage.tell("a", 3)
        await stage.tell("a", "fills")
        with pytest.raises(CallTimeout):
            await stage.refs["a"].call(echo(1), timeout=1)
    assert stage.received == [3, "fills"]


async def test_the_first_answer_counts_and_a_failure_is_raised_in_the_caller(autojump_clock, stage):
    async def run(context):
        context.started()
        async for reply, _ in context:
            reply.fail(Boom())
            reply.set("too late")

    ref = Ref()
    async with stage.open(Child("a", run, ref=ref)):
        with pytest.raises(Boom):
            await ref.call(echo(1))
    assert stage.paths("crashed") == []


@pytest.mark.parametrize(
    ("deadlock", "problem"),
    [(lambda ref: ref.call(echo(1)), "called itself"), (lambda ref: ref.send(1), "own mailbox")],
)
async def test_an_actor_cannot_wait_on_itself(autojump_clock, stage, deadlock, problem):
    async def run(context):
        context.started()
        ref.send_nowait("fills")
        await deadlock(ref)

    ref = Ref(capacity=1)
    async with stage.open(Child("a", run, ref=ref, restart=Restart.TEMPORARY)):
        await wait_all_tasks_blocked()
    (error,) = [event.error for event in stage.events if event.error]
    assert problem in str(error)


@pytest.mark.parametrize(
    ("overflow", "accepted", "kept"),
    [
        (Overflow.REFUSE, [True, True, False, False], "wx"),
        (Overflow.DROP_OLDEST, [True] * 4, "yz"),
    ],
)
async def test_a_full_mailbox_follows_its_rule_and_counts_drops(
    autojump_clock, stage, overflow, accepted, kept
):
    ref = Ref(capacity=2, overflow=overflow)
    async with stage.open(stage.actor("a", ref=ref)):
        assert [ref.send_nowait(message) for message in "wxyz"] == accepted
        assert ref.statistics() == MailboxStatistics(depth=2, capacity=2, dropped=2)
    assert stage.received == list(kept)


async def test_a_call_that_is_displaced_fails_at_once(autojump_clock, stage):
    ref, results = Ref(capacity=1, overflow=Overflow.DROP_OLDEST), []
    async with stage.open(stage.actor("a", ref=ref)), trio.open_nursery() as nursery:
        await stage.tell("a", 3)
        nursery.start_soon(outcome, results, ref.call, echo(1))
        await wait_all_tasks_blocked()
        ref.send_nowait("newer")
        await wait_all_tasks_blocked()
        assert "dropped the call" in str(results[0])


async def test_waiting_senders_are_served_in_order_and_never_overtaken(autojump_clock, stage):
    ref = Ref(capacity=1)
    async with stage.open(stage.actor("a", ref=ref)), trio.open_nursery() as nursery:
        for seconds in (1, 0.5, 0.4, 0.3):
            nursery.start_soon(ref.send, seconds)
            await wait_all_tasks_blocked()
        await trio.sleep(1.1)
        assert not ref.send_nowait("queue jumper")
    assert stage.received == [1, 0.5, 0.4, 0.3]


async def test_a_cancelled_send_sends_nothing(autojump_clock, stage):
    ref = Ref(capacity=1)
    async with stage.open(stage.actor("a", ref=ref)):
        with trio.move_on_after(0):
            await ref.send("cancelled with room")
        await stage.tell("a", 3)
        await stage.tell("a", "fills")
        with trio.move_on_after(1):
            await ref.send("cancelled in line")
    assert stage.received == [3, "fills"]


@pytest.mark.parametrize(
    ("source", "expected"), [(aiter, [1, 2, 3]), (lambda c: c.batches(), [[1, 2, 3]])]
)
async def test_a_cancelled_receive_loses_nothing(autojump_clock, stage, source, expected):
    async def run(context):
        context.started()
        messages = source(context)
        with trio.move_on_after(1):
            await anext(messages)
        await trio.sleep(2)
        with trio.move_on_after(0):
            await anext(messages)
        received.extend([message async for message in messages])

    ref, received = Ref(), []
    async with stage.open(Child("a", run, ref=ref)):
        await trio.sleep(2)
        for number in (1, 2, 3):
            await ref.send(number)
    assert received == expected


async def test_an_offer_takes_room_or_is_declined_without_counting_a_drop(autojump_clock, stage):
    child, ref = stage.actor("a"), stage.refs["a"]
    assert not ref.offer("early")
    async with stage.open(child):
        capacity = ref.statistics().capacity
        assert [ref.offer("x") for _ in range(capacity + 1)] == [True] * capacity + [False]
        assert ref.statistics().dropped == 0
