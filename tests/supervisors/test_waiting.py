"""Delays before a restart, and the ways to wait without polling."""

import pytest
import trio

from supervisors import Backoff, Child, DynamicSupervisor, NotRunning, Ref, Supervisor


@pytest.mark.parametrize("dynamic", [False, True])
async def test_delays_double_up_to_the_cap_and_a_long_run_ends_the_streak(
    autojump_clock, stage, dynamic
):
    delays, ended_at = [], None

    async def failing(context):
        nonlocal ended_at
        context.started()
        if ended_at is not None:
            delays.append(trio.current_time() - ended_at)
        await trio.sleep({5: 100, 6: 10_000}.get(len(delays), 0))
        ended_at = trio.current_time()
        raise ValueError

    options = {"max_restarts": 100, "period": 60, "backoff": Backoff(1, 8)}
    pool = DynamicSupervisor("pool", max_children=1, **options)
    async with stage.open(pool if dynamic else Child("a", failing), **options):
        if dynamic:
            pool.start_child_nowait(Child("a", failing))
        await trio.sleep(1000)
    ceilings = [1, 2, 4, 8, 8, 1]
    assert all(most / 2 <= delay <= most for delay, most in zip(delays, ceilings, strict=True))
    assert delays != ceilings


async def test_one_childs_delay_holds_up_no_other(autojump_clock, stage):
    async with stage.open(
        *stage.actors("ab"), backoff=Backoff(1, 1e6), max_restarts=99, period=1e9
    ):
        for _ in range(8):
            await stage.refs["a"].deliver("crash", timeout=1000)
            await stage.refs["a"].monitor().wait()
        await stage.tell("b", "crash")
        await trio.sleep(1.1)
        assert (stage.refs["a"].running, stage.refs["b"].running) == (False, True)


async def test_a_stop_does_not_wait_out_a_delay(autojump_clock, stage):
    pool = DynamicSupervisor("pool", max_children=1, backoff=Backoff(100, 100))
    async with stage.open(pool):
        await pool.start_child(stage.actor("a"))
        await stage.tell("a", "crash")
    assert (trio.current_time(), stage.log) == (0, ["+a", "-a"])


async def test_deliver_waits_for_a_restart_but_not_for_ever(autojump_clock, stage):
    async with stage.open(stage.actor("a"), backoff=Backoff(2, 2)):
        await stage.tell("a", "crash")
        await stage.refs["a"].deliver("later")
        assert 1 <= trio.current_time() <= 2
    assert stage.received == ["crash", "later"]
    with pytest.raises(NotRunning, match="within 5 s"):
        await stage.refs["a"].deliver("never")


async def test_several_wait_for_one_restart(autojump_clock, stage):
    async with stage.open(stage.actor("a"), backoff=Backoff(2, 2)):
        await stage.tell("a", "crash")
        async with trio.open_nursery() as nursery:
            for message in "xyz":
                nursery.start_soon(stage.refs["a"].deliver, message)
    assert sorted(stage.received) == ["crash", "x", "y", "z"]


@pytest.mark.parametrize("patience_s", [10, -1])
async def test_a_receive_with_a_deadline_loses_nothing(autojump_clock, stage, patience_s):
    ref, batches = Ref(), []

    async def run(context):
        context.started()
        while (batch := await context.receive_batch(trio.current_time() + patience_s)) is not None:
            batches.append(batch)
            await trio.sleep(1)

    async with stage.open(Child("a", run, ref=ref)):
        await trio.sleep(15)
        ref.send_nowait(1)
        ref.send_nowait(2)
    assert (batches[0], [batch for batch in batches if batch]) == ([], [[1, 2]])
    assert [event.error for event in stage.events] == [None] * len(stage.events)


async def test_a_supervisor_under_a_dynamic_one_can_be_addressed(autojump_clock, stage):
    async with stage.open(pool := DynamicSupervisor("pool", max_children=1)) as tree:
        await pool.start_child(Supervisor("x/y", stage.actors("ab")))
        tree.kill("pool/x/y/b")
        await trio.sleep(1)
        assert stage.log == ["+a", "+b", "-b", "+b"]
