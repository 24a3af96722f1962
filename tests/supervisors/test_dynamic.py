import contextvars
import gc
import tracemalloc

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from supervisors import (
    Child,
    DynamicSupervisor,
    NotRunning,
    Ref,
    Restart,
    SupervisorFailed,
    TooManyChildren,
)


def pool(**options):
    return DynamicSupervisor("pool", **{"max_children": 10} | options)


async def test_children_start_on_demand_up_to_the_cap(autojump_clock, stage):
    async with stage.open(workers := pool(max_children=2)):
        await workers.start_child(stage.actor("a", start_s=1))
        assert stage.log == ["+a"]
        with pytest.raises(ValueError, match="already has a child named 'a'"):
            await workers.start_child(stage.actor("a"))
        workers.start_child_nowait(stage.actor("b"))
        with pytest.raises(TooManyChildren):
            workers.start_child_nowait(stage.actor("c"))
        assert (len(workers), "b" in workers, "c" in workers) == (2, True, False)


async def test_a_launched_child_takes_messages_before_it_has_started(autojump_clock, stage):
    async with stage.open(workers := pool()):
        workers.start_child_nowait(stage.actor("a", start_s=1))
        assert stage.refs["a"].send_nowait("early")
    assert stage.received == ["early"]


async def test_nothing_starts_in_a_supervisor_that_is_not_running(autojump_clock, stage):
    async with stage.open(workers := pool()):
        assert workers.running
    with pytest.raises(NotRunning):
        workers.start_child_nowait(stage.actor("a"))
    assert (workers.running, len(workers)) == (False, 0)


async def test_an_awaited_start_that_fails_is_raised_and_not_retried(autojump_clock, stage):
    stage.failing_starts["a"] = 1
    async with stage.open(workers := pool()):
        with pytest.raises(SupervisorFailed, match="pool/a failed to start"):
            await workers.start_child(stage.actor("a"))
        await trio.sleep(1)
        assert (stage.log, len(workers)) == ([], 0)


async def test_a_cancelled_start_leaves_no_child(autojump_clock, stage):
    async with stage.open(workers := pool()):
        with trio.move_on_after(1):
            await workers.start_child(stage.actor("a", start_s=2))
        await trio.sleep(2)
        assert (stage.log, len(workers)) == (["+a", "-a"], 0)


@pytest.mark.parametrize("ending", ["crash", "return"])
async def test_a_temporary_child_leaves_no_entry(autojump_clock, stage, ending):
    async with stage.open(workers := pool(max_restarts=0)):
        await workers.start_child(stage.actor("a", restart=Restart.TEMPORARY))
        assert await stage.tell("a", ending) == "-a"
        assert (workers.running, len(workers)) == (True, 0)


async def test_stopping_a_child_frees_its_name_at_once(autojump_clock, stage):
    async with stage.open(workers := pool(max_children=1)):
        await workers.start_child(stage.actor("a", stop_s=2))
        workers.stop_child_nowait("a")
        await workers.start_child(stage.actor("a", stop_s=1))
        await trio.sleep(3)
        assert "a" in workers
        await workers.stop_child("a")
        await workers.stop_child("never there")
        assert stage.log == ["+a", "+a", "-a", "-a"]


async def test_children_stop_concurrently(autojump_clock, stage):
    async with stage.open(workers := pool()):
        for child in stage.actors("abc", stop_s=2):
            await workers.start_child(child)
    assert trio.current_time() == 2


async def test_past_its_intensity_it_restarts_empty(autojump_clock, stage):
    async with stage.open(workers := pool(max_restarts=1)):
        for child in stage.actors("ab"):
            await workers.start_child(child)
        assert await stage.tell("a", "crash") == "-a +a"
        assert await stage.tell("b", "crash") == "-b -a"
        assert (workers.running, len(workers), stage.paths("gave_up")) == (True, 0, ["pool"])


async def test_an_isolated_child_is_dropped_alone(autojump_clock, stage):
    async with stage.open(workers := pool(max_restarts=1, isolate=True)):
        for child in stage.actors("ab"):
            await workers.start_child(child)
        assert await stage.tell("a", "crash") == "-a +a"
        assert await stage.tell("b", "crash") == "-b +b"
        assert await stage.tell("a", "crash") == "-a"
        assert ("b" in workers, stage.paths("gave_up")) == (True, ["pool/a"])


async def test_a_run_inherits_context_from_its_supervisor_alone(autojump_clock, stage):
    variable, seen = contextvars.ContextVar("variable"), []

    async def run(context):
        seen.append(variable.get())
        variable.set("earlier run")
        context.started()
        await trio.sleep(2)

    variable.set("supervisor")
    async with stage.open(workers := pool()):
        variable.set("caller")
        await workers.start_child(Child("a", run))
        await trio.sleep(3)
    assert seen == ["supervisor", "supervisor"]


async def test_an_idle_child_takes_under_5_kb_and_gives_it_back(autojump_clock, stage):
    async def idle(context):
        context.started()
        async for _ in context:
            pass

    async def bytes_per_child():
        await wait_all_tasks_blocked()
        stage.events.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / len(names)

    names = [str(number) for number in range(2000)]
    async with stage.open(workers := pool(max_children=len(names))):
        tracemalloc.start()
        try:
            for name in names:
                workers.start_child_nowait(Child(name, idle, ref=Ref()))
            held = await bytes_per_child()
            for name in names:
                workers.stop_child_nowait(name)
            left = await bytes_per_child()
        finally:
            tracemalloc.stop()
    assert held < 5000
    assert left < held / 5
