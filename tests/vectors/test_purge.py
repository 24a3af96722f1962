import threading
from contextlib import closing

import pytest
import trio

from ruview_actors.storage.sql import StorageError
from ruview_actors.vectors.file import VectorFile
from ruview_actors.vectors.purges import PurgeLog, purge_vectors
from tests.support import frames
from tests.support.home import Home
from tests.support.upstream import until, wait_for
from tests.vectors.poses import entry, frame, live, pose


async def purge(home, node_id=None, before_ms=None):
    settings = home.settings()
    return await trio.to_thread.run_sync(
        lambda: purge_vectors(settings, node_id=node_id, before_ms=before_ms)
    )


def everything_in(home):
    return b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("node_id", "before_ms", "left"),
    [(None, None, ""), ("1", None, "bd"), (None, 2000, "abd"), ("2", 2001, "abc")],
)
async def test_a_running_bridge_has_forgotten_by_its_next_answer(
    home, opened, node_id, before_ms, left
):
    async with opened() as agent:
        kept = {"a": await agent.store(1), "b": await agent.store(2, "2")}
        kept |= {"c": await agent.see(3, "1", 1999), "d": await agent.see(4, "2", 2000)}
        removed = await purge(home, node_id, before_ms)
        assert set(await agent.search()) == {kept[name] for name in left}
    assert removed == (4 - len(left) if home.settings().vector_file else 0)


@pytest.mark.usefixtures("either_way")
async def test_a_purge_takes_frames_not_yet_sampled_and_spares_what_comes_after(home, opened):
    async with opened() as agent:
        await agent.see(1)
        agent.cache.write(frame(2, node_id="2"))
        purge_vectors(home.settings(), node_id=None, before_ms=None)
        after = [await agent.store(3), await agent.see(1, timestamp_ms=5000)]
        assert await agent.search(3) == after


@pytest.mark.parametrize("path", ["", "any.db"])
async def test_replicas_share_stored_poses_and_live_ones_only_if_asked(
    home, opened, database_url, path
):
    home.env |= {"RUVIEW_DATABASE_URL": database_url, "RUVIEW_VECTOR_DB_PATH": path}
    (home.path / "policy.json").unlink()
    home.grant("local", "vectors")
    async with opened() as one, opened() as other:
        seen, stored = await one.see(1, "1"), await one.store(2, "2")
        assert set(await other.search()) == ({seen, stored} if path else {stored})
        one.cache.write(frame(3, node_id="1", timestamp_ms=2000))
        assert purge_vectors(home.settings(), node_id="1", before_ms=None) == bool(path)
        assert await one.search() == await other.search() == [stored]


async def test_the_loop_never_touches_the_log_of_purges(opened, monkeypatch):
    threads = set()
    monkeypatch.setattr(PurgeLog, "end", lambda _: threads.add(threading.current_thread()) or 0)
    async with opened() as agent:
        assert [await agent.store(1)] == await agent.search()
    assert threads
    assert threading.current_thread() not in threads


async def test_an_old_purge_does_not_touch_a_later_start(home, opened, file):
    await purge(home)
    assert not file.exists()
    async with opened() as agent:
        stored = await agent.store(1)
    async with opened() as agent:
        assert await agent.search() == [stored]


async def test_a_purge_reaches_a_file_that_only_the_server_knows_of(home, opened, file):
    async with opened() as agent:
        await agent.see(1)
        del home.env["RUVIEW_VECTOR_DB_PATH"]
        await purge(home)
        assert await agent.search() == []
    assert live(1).embedding not in everything_in(home)


async def test_a_purge_reaches_another_home_that_shares_the_file(home, opened, file, tmp_path):
    async def is_empty():
        return not await agent.search()

    other = Home(tmp_path / "other")
    other.env["RUVIEW_VECTOR_DB_PATH"] = str(file)
    async with opened() as agent:
        await agent.store(1)
        assert await purge(other) == 1
        await until(is_empty)


async def test_a_damaged_file_is_named_and_left(home, file):
    file.parent.mkdir()
    file.write_bytes(b"not a database" * 99)
    with pytest.raises(StorageError, match=r"vectors\.db"):
        await purge(home)
    assert file.read_bytes() == b"not a database" * 99


def test_the_command_leaves_no_trace_while_a_server_holds_the_file(home, upstream, file):
    earlier = [live(seed, str(seed % 2 + 1)) for seed in range(10, 400)]
    with closing(VectorFile(file)) as kept:
        kept.write(earlier, capacity=300)
    home.grant("anonymous", "vectors")
    upstream.stream(frames.edge_vitals)
    with home.serve() as server:
        client = server.client()
        wait_for(lambda: client.attempt("presence.now")["ok"])
        client.call("vector.store_pose", pose=pose(1), node_id="1")
        assert home.run("purge", "--node", "1", "--yes").returncode == 0
        matches = client.call("vector.search_pose", pose=pose(1))["matches"]
        assert {match["node_id"] for match in matches} == {"2"}
        files = everything_in(home)
    assert earlier[-1].embedding in files
    for gone in (entry(1), *earlier[::2]):
        assert gone.embedding not in files
        assert gone.fingerprint.hex().encode() not in files
