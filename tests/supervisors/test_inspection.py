import pytest
import trio

from supervisors import (
    DynamicSupervisor,
    Killed,
    NotRunning,
    Snapshot,
    Supervisor,
    SupervisorFailed,
    open_tree,
)
from tests.supervisors.stage import Boom


async def test_a_snapshot_shows_restarts_and_queue_depths(autojump_clock, stage):
    async with stage.open(Supervisor("inner", stage.actors("a"))) as tree:
        for message in ("crash", 1, "x", "y"):
            await stage.tell("a", message)
        (inner,) = tree.snapshot().children
    assert inner.kind == "supervisor"
    assert inner.children == (Snapshot("a", "worker", True, 1, 2, 0, 0, ()),)


async def test_a_snapshot_counts_all_dynamic_children_and_lists_the_oldest(autojump_clock, stage):
    async with open_tree(workers := DynamicSupervisor("pool", max_children=9)) as tree:
        for child in stage.actors("abc"):
            await workers.start_child(child)
        snapshot = tree.snapshot(max_children=2)
    assert (snapshot.child_count, [child.name for child in snapshot.children]) == (3, ["a", "b"])


async def test_a_monitor_tells_every_waiter_of_one_run_only(autojump_clock, stage):
    async def watch():
        notices.append(await monitor.wait())

    notices = []
    async with stage.open(stage.actor("a")):
        monitor = stage.refs["a"].monitor()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            nursery.start_soon(watch)
            await trio.sleep(1)
            await stage.tell("a", "crash")
        await stage.tell("a", "return")
        await watch()
    assert [(event.kind, type(event.error)) for event in notices] == [("crashed", Boom)] * 3


async def test_a_kill_is_a_crash(autojump_clock, stage):
    async with stage.open(Supervisor("inner", stage.actors("ab"))) as tree:
        monitor = tree.monitor("inner")
        tree.kill("inner")
        assert isinstance((await monitor.wait()).error, Killed)
        await trio.sleep(1)
        assert stage.log[2:] == ["-b", "-a", "+a", "+b"]
        with pytest.raises(NotRunning, match="nothing is running at 'inner/z'"):
            tree.kill("inner/z")


async def test_a_dynamic_childs_name_may_hold_a_slash(autojump_clock, stage):
    async with stage.open(workers := DynamicSupervisor("pool", max_children=1)) as tree:
        await workers.start_child(stage.actor("a/b"))
        tree.kill("pool/a/b")
        await trio.sleep(1)
        assert stage.log == ["+a/b", "-a/b", "+a/b"]


async def test_killing_the_root_fails_the_tree(autojump_clock, stage):
    async def kill_root():
        async with stage.open(stage.actor("a")) as tree:
            tree.kill(".")
            await tree.wait_stopped()
            pytest.fail("the body went on")

    with pytest.raises(SupervisorFailed, match="root crashed: Killed"):
        await kill_root()


async def test_a_faulty_observer_is_logged_and_stops_no_restart(autojump_clock, stage, caplog):
    async with open_tree(Supervisor("root", stage.actors("a")), on_event=lambda _: 1 / 0):
        assert await stage.tell("a", "crash") == "-a +a"
    assert "on_event failed on crashed of 'a'" in caplog.text
