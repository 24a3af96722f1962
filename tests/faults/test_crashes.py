"""What a crash of each actor may and may not touch, seen from inside the process."""

import contextlib

import pytest
import trio
import trio.testing

from ruview_actors.model.errors import Refusal
from tests.faults.driver import Commands
from tests.support.frames import edge_vitals
from tests.support.upstream import until

EVER = {"max_age_ms": 3_600_000}


@pytest.fixture
def running(home, upstream):
    """Opens a bridge that has heard once from nodes 1 and 2."""
    home.grant("local", "all", "audit")

    @contextlib.asynccontextmanager
    async def opened():
        async with home.open_bridge() as bridge:
            upstream.send(edge_vitals(1), edge_vitals(2))
            await until(lambda: attempt(bridge, "presence.now", node_id="2", **EVER))
            yield bridge, Commands(bridge.tree)

    return opened


async def attempt(bridge, tool, agent="local", **arguments):
    with contextlib.suppress(Refusal):
        return await bridge.call(tool, arguments, agent=agent)
    return None


async def wait_for_rssi(bridge, node_id, rssi):
    async def shows():
        answer = await attempt(bridge, "vitals.get_all", node_id=node_id, **EVER)
        return answer and answer["rssi"] == rssi

    await until(shows)


async def stored_falls(bridge):
    page = await attempt(bridge, "events.list", kind="fall", limit=200)
    return [event["node_id"] for event in page["events"]] if page else []


async def test_readings_and_subscriptions_survive_the_crash_of_every_other_actor(
    running, upstream, monkeypatch
):
    monkeypatch.setattr("ruview_actors.bridge.MAX_RESTARTS", 100)
    async with running() as (bridge, actors):
        made = await bridge.call("primitives.subscribe", {"node_id": "1", "duration_s": 3600})
        paths = [path for path in await actors.paths() if not path.startswith("sessions")]
        assert {
            "policy",
            "audit",
            "cache",
            "household",
            "history",
            "vector",
            "sensing/ingest/1",
        } < {*paths}
        for path in paths:
            before = await bridge.call("vitals.get_all", {"node_id": "1", **EVER})
            assert await actors.crash(path) is not None, path
            after = await bridge.call("vitals.get_all", {"node_id": "1", **EVER})
            assert after | {"age_ms": 0} == before | {"age_ms": 0}, path
            if path in ("sensing", "sensing/ingest"):  # a node's actor returns with its next packet
                upstream.stream(lambda: [edge_vitals(1), edge_vitals(2)])
            await until(lambda: resumed(actors, paths))
            upstream.stream(None)
            await trio.sleep(0.2)
        await until(lambda: upstream.clients)
        upstream.stream(lambda: edge_vitals(1, fall_detected=True))

        async def fall_is_delivered():
            page = await bridge.call("subscription.next", {"wait_s": 0} | handle(made))
            falls = [e for e in page["events"] if e.get("primitive") == "fall_risk_elevated"]
            return any(event["active"] for event in falls)

        await until(fall_is_delivered)


async def resumed(actors, paths):
    return set(paths) <= set(await actors.paths())


def handle(subscribed):
    return {"subscription_id": subscribed["subscription_id"]}


async def test_a_sessions_crash_ends_its_own_waiting_call_and_no_other(home, running):
    home.grant("other", "all")
    async with running() as (bridge, actors), trio.open_nursery() as nursery:
        following = {"node_id": "1", "duration_s": 3600, "primitive": "bed_exit"}
        doomed = await bridge.call("primitives.subscribe", following)
        (session,) = (path for path in await actors.paths() if path.startswith("sessions/"))
        spared = await bridge.call("primitives.subscribe", following, agent="other")
        pages = []

        async def wait():
            pages.append(await bridge.call("subscription.next", handle(doomed) | {"wait_s": 50}))

        nursery.start_soon(wait)
        await trio.testing.wait_all_tasks_blocked()
        await actors.crash(session)
        assert (await until(lambda: pages))[0]["ended"] == "session_ended"
        page = await bridge.call("subscription.next", handle(spared) | {"wait_s": 0}, agent="other")
        assert page["ended"] is None
        assert await bridge.call("primitives.subscribe", following)


@pytest.mark.parametrize("path", ["policy", "audit"])
async def test_the_gate_never_opens_while_its_actors_restart(home, running, path):
    """Presence is granted by default, so a fall back to the defaults would show."""
    home.revoke("stranger", "presence")
    async with running() as (bridge, actors), trio.open_nursery() as nursery:
        asked = []

        async def ask_at_every_turn():
            while True:
                asked.append(await attempt(bridge, "presence.now", "stranger", node_id="1", **EVER))
                await trio.lowlevel.checkpoint()

        nursery.start_soon(ask_at_every_turn)
        for _ in range(3):
            await actors.crash(path)
        nursery.cancel_scope.cancel()
        assert (len(asked) > 3, any(asked)) == (True, False)
        assert await attempt(bridge, "presence.now", node_id="1", **EVER)


@pytest.mark.parametrize("damage", ["remove", "break"])
async def test_a_policy_that_restarts_on_a_lost_file_denies_everything(home, running, damage):
    async with running() as (bridge, actors):
        file = home.path / "policy.json"
        file.unlink() if damage == "remove" else file.write_text("{")
        await actors.crash("policy")
        with pytest.raises(Refusal, match=r"policy\.json"):
            await bridge.call("presence.now", {"node_id": "1"})


async def test_frames_that_crash_one_nodes_ingest_leave_the_others_alone(
    running, upstream, monkeypatch
):
    from ruview_actors.sensing.ingest.merge import Merger

    observe, crashes = Merger.observe, []

    def observe_with_a_bug(self, seen):
        if seen.node == "1":
            crashes.append(seen)
            raise ZeroDivisionError
        return observe(self, seen)

    async with running() as (bridge, _):
        neighbour, link = map(bridge.tree.monitor, ("sensing/ingest/2", "sensing/server"))
        with monkeypatch.context() as patch:
            patch.setattr(Merger, "observe", observe_with_a_bug)
            for rssi in range(-90, -60):  # far more crashes than any supervisor would put up with
                upstream.send(edge_vitals(1, rssi=rssi), edge_vitals(2, rssi=rssi))
                await wait_for_rssi(bridge, "2", rssi)
        assert len(crashes) > 20
        assert bridge.tree.monitor("sensing/ingest/2") is neighbour
        assert bridge.tree.monitor("sensing/server") is link
        upstream.stream(lambda: edge_vitals(1, rssi=-33))
        await wait_for_rssi(bridge, "1", -33)


@pytest.mark.parametrize(
    "path",
    [
        *("cache", "policy", "audit", "sensing/ingest"),
        *("household", "history", "history/writer"),
    ],
)
async def test_a_fall_is_stored_once_whenever_an_actor_on_its_way_crashes(
    running, upstream, monkeypatch, path
):
    """Each fall meets the crash one turn of the loop later than the last."""
    monkeypatch.setattr("ruview_actors.bridge.MAX_RESTARTS", 100)
    async with running() as (bridge, actors):
        fallen = []
        for turns in range(8):
            node = 10 + turns
            upstream.send(edge_vitals(node, rssi=-60))
            await wait_for_rssi(bridge, str(node), -60)
            frames = bridge.cache.counts["frames"]
            upstream.send(edge_vitals(node, fall_detected=True))
            while bridge.cache.counts["frames"] == frames:
                await trio.lowlevel.checkpoint()
            for _ in range(turns):
                await trio.lowlevel.checkpoint()
            await actors.crash(path)
            upstream.send(edge_vitals(node, rssi=-61))
            await wait_for_rssi(bridge, str(node), -61)
            fallen.append(str(node))
        upstream.send(edge_vitals(1, fall_detected=True))

        async def all_falls():
            return "1" in (stored := await stored_falls(bridge)) and stored

        assert sorted(await until(all_falls)) == ["1", *fallen]
