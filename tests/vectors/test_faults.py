"""Crashes, kills, damage, and several processes on one file."""

import os
import sys
from contextlib import closing, suppress

import pytest
import trio

from ruview_actors.model.errors import Code, Refusal
from ruview_actors.vectors import index
from ruview_actors.vectors.collection import Collection
from ruview_actors.vectors.file import VectorFile
from tests.support import frames
from tests.support.upstream import until, wait_for
from tests.vectors.poses import entry, pose

moves_an_open_file = pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids it")


async def eventually(operation, *arguments):
    """Retries while the actor restarts."""

    async def attempt():
        with suppress(Refusal):
            return await operation(*arguments)

    return await until(attempt)


def restarts(bridge):
    return {child.name: child.restarts for child in bridge.tree.snapshot().children}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("path", ["vector", "vector/store", "vector/index"])
async def test_a_crash_loses_no_pose_and_live_poses_resume(opened, path):
    async with opened() as agent:
        stored = await agent.store(1)
        assert await agent.search(1) == [stored]
        monitor = agent.bridge.tree.monitor(path)
        agent.bridge.tree.kill(path)
        await monitor.wait()
        assert await eventually(agent.search, 1) == [stored]
        await agent.see(2)


async def test_a_run_of_crashes_disturbs_nothing_else(opened, monkeypatch):
    async with opened() as agent:
        stored = await agent.store(1)
        with monkeypatch.context() as patch:
            patch.setattr(Collection, "add", lambda *_: 1 / 0)
            while agent.bridge.gate.usage.restarts["vector"] < 15:
                with pytest.raises(Refusal, match="restarting"):
                    await agent.store(2)
                await trio.sleep(0.01)
        assert await eventually(agent.search, 1) == [stored]
        assert set(restarts(agent.bridge).values()) == {0}


async def test_a_restart_rebuilds_the_graph_in_the_background(opened, file, monkeypatch):
    pytest.importorskip("hnswlib")
    monkeypatch.setattr(index, "LARGEST_EXACT", 1000)
    with closing(VectorFile(file)) as kept:
        kept.write([entry(seed) for seed in range(5000)], capacity=5000)
    async with opened(nodes=()) as agent:
        vectors = agent.bridge.vectors
        assert await agent.search(4321, k=1, node_id="1") == [entry(4321).vector_id]
        await until(lambda: any(graph.breadth for graph in vectors.index.graphs.values()))
        assert await agent.search(4321, k=1) == [entry(4321).vector_id]


async def test_bridges_that_share_a_file_see_each_others_poses(opened, file):
    async def both_see_all():
        return set(await one.search()) == set(await other.search()) == kept

    async with opened() as one, opened() as other:
        kept = {await one.store(1), await other.store(1), await other.store(2)}
        kept |= {await one.see(3), await other.see(3)}
        await until(both_see_all)
        assert len(await one.search()) == 3


async def test_a_damaged_file_is_reported_and_left_until_it_is_restored(opened, file, caplog):
    async with opened() as agent:
        stored = await agent.store(1)
    whole = file.read_bytes()
    damaged = whole.replace(entry(1).embedding, entry(2).embedding)
    file.write_bytes(damaged)
    async with opened() as agent:
        for attempt in (agent.search, agent.store):
            with pytest.raises(Refusal, match="left as it is") as refusal:
                await attempt(1)
            assert refusal.value.code is Code.STORAGE_UNAVAILABLE
        assert (await agent.bridge.call("node.list"))["nodes"]
        assert caplog.text.count("is damaged: row 1 fails its checksum") == 1
        assert file.read_bytes() == damaged
        file.write_bytes(whole)
        assert await agent.search(1) == [stored]


@moves_an_open_file
async def test_a_store_after_the_file_was_deleted_goes_to_a_new_file(opened, file):
    async with opened() as agent:
        await agent.store(1)
        for part in list(file.parent.iterdir()):
            part.unlink()
        stored = await eventually(agent.store, 2)
    async with opened() as agent:
        assert await agent.search() == [stored]


def test_an_acknowledged_store_survives_kill_9(home, upstream, file):
    home.grant("anonymous", "vectors")
    upstream.stream(frames.edge_vitals)
    with home.serve() as server:
        client = server.client()
        wait_for(lambda: client.attempt("presence.now")["ok"])
        stored = [client.call("vector.store_pose", pose=pose(n), node_id="1") for n in range(20)]
        server.process.kill()
        server.process.wait()
    with home.serve() as server:
        client = server.client(version="2025-11-25")
        for kept in stored:
            answer = client.call("vector.search_pose", query_embedding=kept["embedding"], k=1)
            assert [match["vector_id"] for match in answer["matches"]] == [kept["vector_id"]]
        if os.name == "posix":
            assert {part.stat().st_mode & 0o777 for part in file.parent.iterdir()} == {0o600}


def test_numpy_is_imported_by_the_first_search_and_hnswlib_not_for_a_few_poses(
    home, upstream, file
):
    def kept_poses():
        with closing(VectorFile(file)) as kept:
            return kept.read(0, 9)[0]

    home.grant("anonymous", "vectors")
    home.env["PYTHONPROFILEIMPORTTIME"] = "1"
    upstream.stream(frames.sensing_update)
    with home.serve() as server:
        wait_for(kept_poses)
        server.client().call("vector.store_pose", pose=pose(1), node_id="1")
        assert "numpy" not in server.process.log()
        assert len(server.client().call("vector.search_pose", pose=pose(1))["matches"]) == 2
        assert "numpy" in server.process.log()
        assert "hnswlib" not in server.process.log()
