import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from supervisors import Child, Monitor, Ref, Restart, Supervisor, SupervisorFailed
from tests.supervisors.stage import Boom


async def test_each_child_is_ready_before_the_next_starts(autojump_clock, stage):
    async with stage.open(stage.actor("a", start_s=3), stage.actor("b", start_s=1)):
        assert stage.log == ["+a", "+b"]
        assert trio.current_time() == 4


async def test_a_failed_start_stops_the_earlier_children_and_is_not_retried(autojump_clock, stage):
    stage.failing_starts["c"] = 1
    with pytest.raises(SupervisorFailed, match="inner/c failed to start: Boom") as failure:
        async with stage.open(stage.actor("a"), Supervisor("inner", stage.actors("bcd"))):
            pytest.fail("the body ran")
    assert stage.log == ["+a", "+b", "-b", "-a"]
    assert isinstance(failure.value.__cause__, Boom)


async def test_a_start_that_overruns_its_deadline_fails(autojump_clock, stage):
    with pytest.raises(SupervisorFailed, match="did not start within 5 s"):
        async with stage.open(stage.actor("a", start_s=60)):
            pytest.fail("the body ran")
    assert trio.current_time() == 5


async def test_the_start_deadline_ends_once_the_child_has_started(autojump_clock, stage):
    async with stage.open(stage.actor("a", start_timeout=1)):
        await trio.sleep(100)
        assert stage.log == ["+a"]


@pytest.mark.parametrize(
    ("calls", "problem"), [(0, "returned without calling started"), (2, r"started\(\) twice")]
)
async def test_started_must_be_called_exactly_once(autojump_clock, stage, calls, problem):
    async def run(context):
        for _ in range(calls):
            context.started()

    with pytest.raises(SupervisorFailed, match=problem):
        async with stage.open(Child("a", run), max_restarts=0):
            await trio.sleep_forever()


async def test_children_stop_one_by_one_in_reverse(autojump_clock, stage):
    inner = Supervisor("inner", [stage.actor("b", stop_s=2), stage.actor("c", stop_s=3)])
    async with stage.open(stage.actor("a", stop_s=1), inner):
        stage.log.clear()
    assert stage.log == ["-c", "-b", "-a"]
    assert trio.current_time() == 6
    assert stage.paths("crashed") == []


async def test_cancelling_the_tree_keeps_the_order(autojump_clock, stage):
    with trio.move_on_after(1) as scope:
        async with stage.open(*stage.actors("abcd", stop_s=1)):
            await trio.sleep_forever()
    assert scope.cancelled_caught
    assert stage.log[4:] == ["-d", "-c", "-b", "-a"]


async def test_cancelling_during_the_start_stops_what_has_started(autojump_clock, stage):
    with trio.move_on_after(1.5):
        async with stage.open(*stage.actors("abc", start_s=1)):
            pytest.fail("the body ran")
    assert stage.log == ["+a", "+b", "-b", "-a"]


async def test_an_error_in_the_body_stops_the_tree_and_comes_out_bare(autojump_clock, stage):
    with pytest.raises(Boom):
        async with stage.open(*stage.actors("ab")):
            raise Boom
    assert stage.log == ["+a", "+b", "-b", "-a"]


async def test_a_stopping_actor_drains_its_mailbox(autojump_clock, stage):
    async with stage.open(stage.actor("a")):
        for message in (1, "x", "y"):
            stage.refs["a"].send_nowait(message)
    assert stage.received == [1, "x", "y"]


async def test_an_actor_that_overruns_its_shutdown_is_cancelled(autojump_clock, stage):
    async with stage.open(stage.actor("a", stop_s=60)):
        pass
    assert trio.current_time() == 5
    (exit_,) = [e for e in stage.events if (e.kind, e.path) == ("exited", "a")]
    assert str(exit_.error) == "did not stop within 5 s"


async def test_a_supervisor_has_unbounded_time_to_stop(autojump_clock, stage):
    async with stage.open(Supervisor("inner", stage.actors("abc", stop_s=4))):
        pass
    assert trio.current_time() == 12
    assert not any(event.error for event in stage.events)


async def test_a_child_without_a_mailbox_is_cancelled_at_once_and_awaited(autojump_clock, stage):
    async def run(context):
        context.started()
        try:
            async for _ in context:
                pytest.fail("a message came")
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(2)

    async with stage.open(Child("a", run)):
        pass
    assert trio.current_time() == 2
    assert stage.paths("crashed") == []


async def test_a_crash_while_stopping_is_reported_and_the_rest_still_stop(autojump_clock, stage):
    async with stage.open(*stage.actors("ab")):
        await stage.tell("b", 1)
        await stage.tell("b", "crash")
    assert stage.log == ["+a", "+b", "-b", "-a"]
    assert stage.paths("crashed") == ["b"]


@pytest.mark.parametrize("grouped", [False, True])
async def test_keyboard_interrupt_is_no_crash_and_ends_the_tree_in_order(
    autojump_clock, stage, grouped
):
    async def run(context):
        context.started()
        await trio.sleep(1)
        raise BaseExceptionGroup("", [KeyboardInterrupt()]) if grouped else KeyboardInterrupt

    inner = Supervisor("inner", [Child("b", run), stage.actor("c")])
    with pytest.raises(KeyboardInterrupt):
        async with stage.open(stage.actor("a"), inner):
            await trio.sleep_forever()
    assert stage.log == ["+a", "+c", "-c", "-a"]
    assert stage.paths("crashed") == []


async def test_a_significant_child_that_returns_ends_the_tree(autojump_clock, stage):
    async with stage.open(stage.actor("a"), stage.actor("stdin", significant=True)) as tree:
        await stage.tell("stdin", "return")
        await tree.wait_stopped()
        assert stage.log == ["+a", "+stdin", "-stdin", "-a"]


async def test_a_significant_crash_that_is_restarted_ends_nothing(autojump_clock, stage):
    async with stage.open(stage.actor("b", significant=True, restart=Restart.TRANSIENT)):
        assert await stage.tell("b", "crash") == "-b +b"


async def test_a_significant_crash_that_is_final_is_raised(autojump_clock, stage):
    last = stage.actor("b", significant=True, restart=Restart.TEMPORARY)
    with pytest.raises(SupervisorFailed, match="b crashed: Boom"):
        async with stage.open(stage.actor("a"), last):
            await stage.tell("b", "crash")
    assert stage.log == ["+a", "+b", "-b", "-a"]


async def test_no_task_outlives_the_tree(autojump_clock, stage):
    await wait_all_tasks_blocked()
    before = trio.lowlevel.current_statistics().tasks_living
    async with stage.open(Supervisor("inner", stage.actors("ab"))):
        await stage.tell("a", "crash")
    assert trio.lowlevel.current_statistics().tasks_living == before


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda stage: Supervisor("s", stage.actors("aa")), "two children are named 'a'"),
        (lambda stage: Supervisor("s", [stage.actor("a/b")]), "cannot be part of a path"),
        (lambda stage: Supervisor("s", [], max_restarts=-1), "max_restarts"),
        (lambda stage: Supervisor("s", [], period=0), "period"),
        (lambda stage: stage.actor("a", start_timeout=0), "start_timeout"),
        (lambda stage: Ref(capacity=0), "capacity"),
    ],
)
async def test_a_bad_spec_fails_where_it_is_declared(autojump_clock, stage, declare, problem):
    with pytest.raises(ValueError, match=problem):
        declare(stage)


async def test_two_children_cannot_share_a_ref(autojump_clock, stage):
    with pytest.raises(SupervisorFailed, match="its ref already belongs to a"):
        async with stage.open(*stage.actors("ab", ref=Ref())):
            pytest.fail("the body ran")
    assert stage.log == ["+a", "-a"]


async def test_an_interrupt_during_the_shutdown_leaves_no_child_running(
    autojump_clock, stage, monkeypatch
):
    async def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        async with stage.open(*stage.actors("ab")):
            pass
    assert sorted(stage.log[2:]) == ["-a", "-b"]
