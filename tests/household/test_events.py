import msgspec
import pytest

from ruview_actors.model.readings import LinkState, Primitive, PrimitiveState, Upstream
from ruview_actors.model.times import now_ms
from tests.support.rig import open_rig


async def test_one_flagged_packet_is_a_fall_and_a_burst_is_one(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        first_ms = now_ms()
        rig.feed("1", fall=True)
        await rig.run(20, lambda: rig.feed("1"))
        await rig.run(8, lambda: rig.feed("1", fall=True, motion=True), step=2)
        await rig.run(5, lambda: rig.feed("1"))
        single, burst = await rig.events("fall")
        assert (single.timestamp_ms, single.movement_resumed) == (first_ms, False)
        assert burst.flagged_until_ms - burst.timestamp_ms == 6000
        assert burst.movement_resumed is False
        rig.feed("1", False, motion=True)
        assert (await rig.events("fall"))[1].movement_resumed is False
        rig.feed("1", motion=True)
        _, moved = await rig.events("fall")
        assert (moved.event_id, moved.cursor) == (burst.event_id, burst.cursor)
        assert (moved.movement_resumed, moved.movement_resumed_ms) == (True, now_ms())


async def test_a_stuck_flag_opens_a_new_fall_every_five_minutes(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(650, lambda: rig.feed("1", fall=True))
        start, *later = [fall.timestamp_ms for fall in await rig.events("fall")]
        assert [ms - start for ms in later] == [300_000, 600_000]


async def test_a_burst_that_spans_a_restart_is_one_fall(tmp_path, wall):
    for _ in range(2):
        async with open_rig(tmp_path, wall) as rig:
            await rig.run(3, lambda: rig.feed("1", fall=True))
            (fall,) = await rig.events("fall")
    assert fall.flagged_until_ms - fall.timestamp_ms == 5000


@pytest.mark.parametrize("path", ["recorder", "recorder/keeper", "recorder/watcher", "policy"])
async def test_a_fall_during_a_crash_is_stored_once(tmp_path, wall, path):
    async with open_rig(tmp_path, wall) as rig:
        rig.feed("1", fall=True)
        monitor = rig.tree.monitor(path)
        rig.tree.kill(path)
        rig.feed("2", fall=True)
        await monitor.wait()
        rig.feed("3", fall=True)
        assert [fall.node_id for fall in await rig.events("fall")] == ["1", "2", "3"]


async def test_a_thousand_nodes_falling_at_once_lose_none(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        for number in range(1000):
            rig.feed(str(number), fall=True)
            rig.feed(str(number))
        assert len({fall.node_id for fall in await rig.events("fall")}) == 1000


async def test_the_simulator_feeds_nothing(tmp_path, wall):
    active = {Primitive.NO_MOVEMENT: PrimitiveState(True, "")}
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(5, lambda: rig.feed("sim-1", fall=True, simulator=True, primitives=active))
        await rig.run(40)
        assert await rig.events() == []
        assert (await rig.summary("1h")).rooms == []


async def test_primitives_are_events_when_they_turn_on_and_off(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        for step, active in enumerate((None, False, True, True, None, True, False)):
            state = PrimitiveState(active, f"step {step}")
            rig.feed("1", primitives={Primitive.NO_MOVEMENT: state})
        events = [(event.primitive, event.active) for event in await rig.events("primitive")]
        assert events == [("no_movement", True), ("no_movement", False)]


async def test_a_link_is_lost_only_if_it_was_expected_and_stays_down(tmp_path, wall):
    server = Upstream(kind="server", name="", address="x", server="", state=LinkState.CONNECTED)
    down = msgspec.structs.replace(server, state=LinkState.RECONNECTING)
    async with open_rig(tmp_path, wall) as rig:
        rig.cache.write(Upstream(kind="broker", name="", address="y", server="", optional=True))
        for record, seconds in ((server, 10), (down, 2), (server, 10)):
            rig.cache.write(record)
            await rig.run(seconds)
        assert await rig.events() == []
        lost_ms = now_ms()
        await rig.run(20, lambda: rig.cache.write(down))
        rig.cache.write(server)
        events = [(event.kind, event.timestamp_ms) for event in await rig.events()]
        assert events == [("upstream_lost", lost_ms), ("upstream_back", lost_ms + 20_000)]


async def test_a_pause_records_nothing_and_is_a_gap(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(60, lambda: rig.feed("1"))
        await rig.set_policy({"paused": True})
        await rig.run(120, lambda: rig.feed("1", fall=True))
        await rig.set_policy({})
        await rig.run(60, lambda: rig.feed("1"))
        assert await rig.kinds() == ["arrived"]
        (room,) = (await rig.summary("2027-01-10T12:00Z")).rooms
        (gap,) = room.gaps
        assert (gap.reason, gap.no_data_s) == ("not_recording", pytest.approx(120, abs=1))


@pytest.mark.parametrize(("mended", "falls"), [({}, 1), ({"paused": True}, 0)])
async def test_a_policy_broken_from_the_start_holds_a_fall(tmp_path, wall, mended, falls):
    (tmp_path / "policy.json").write_text("{")
    async with open_rig(tmp_path, wall) as rig:
        rig.feed("1", fall=True)
        await rig.run(100)
        assert await rig.events() == []
        await rig.set_policy(mended)
        await rig.set_policy({"version": 1})
        stored = await rig.events("fall")
        assert len(stored) == falls
        assert all(now_ms() - fall.timestamp_ms >= 100_000 for fall in stored)


@pytest.mark.parametrize(("paused", "falls"), [(False, 1), (True, 0)])
async def test_a_policy_that_breaks_leaves_recording_as_it_was(tmp_path, wall, paused, falls):
    async with open_rig(tmp_path, wall) as rig:
        await rig.set_policy({"paused": paused})
        await rig.set_policy("{")
        rig.feed("1", fall=True)
        await rig.run(5)
        assert len(await rig.events("fall")) == falls


async def test_retention_spares_only_open_falls(tmp_path, wall):
    config = "[history]\nretention_days = 1"
    async with open_rig(tmp_path, wall, config) as rig:
        await rig.run(60, lambda: (rig.feed("1", fall=True), rig.feed("2", fall=True)))
        closed, still_open = await rig.events("fall")
        await rig.recorder.acknowledge(closed.event_id, None, "carer", "")
    wall.jump(2 * 86_400)
    async with open_rig(tmp_path, wall, config) as rig:
        assert [event.event_id for event in await rig.events()] == [still_open.event_id]
        assert (await rig.summary("7d")).rooms == []


@pytest.mark.parametrize("jump_s", [3600, -3600])
async def test_a_jump_of_the_wall_clock_invents_no_time_and_loses_no_event(tmp_path, wall, jump_s):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(120, lambda: rig.feed("1"))
        wall.offset += jump_s
        await rig.run(60, lambda: rig.feed("1"))
        await rig.run(60, lambda: rig.feed("1", False))
        assert await rig.kinds() == ["arrived", "left"]
        (room,) = (await rig.summary("3m")).rooms
        assert (room.occupied_s, room.empty_s) == (pytest.approx(60, abs=1), 60)
