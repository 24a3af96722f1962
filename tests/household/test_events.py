import json
from contextlib import AsyncExitStack, closing

import msgspec
import pytest

from ruview_actors.history.store import Store
from ruview_actors.household.machine import Machine
from ruview_actors.model.nodes import ALL_NODES
from ruview_actors.model.times import now_ms
from tests.support.frames import simulated_update
from tests.support.rig import EVERYTHING, fleet_of, grant_all, open_rig, primitive

BATHROOM = '[rooms.Bathroom]\nnodes = ["1", "2"]\n'
STILL = "primitives.no_movement_after_s = 8"


async def test_one_flagged_packet_is_a_fall_and_a_burst_is_one(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        first_ms = now_ms()
        await rig.run(1, lambda: rig.feed("1", fall=True))
        await rig.run(20, lambda: rig.feed("1"))
        await rig.run(8, lambda: rig.feed("1", fall=True, motion=True), step=2)
        await rig.run(5, lambda: rig.feed("1"))
        single, burst = await rig.events("fall")
        assert (single.timestamp_ms, single.flagged_until_ms) == (first_ms, first_ms)
        assert burst.flagged_until_ms - burst.timestamp_ms == 6000
        assert burst.movement_resumed is False
        rig.feed("1", False, motion=True)
        assert (await rig.events("fall"))[1].movement_resumed is False
        rig.feed("1", motion=True)
        _, moved = await rig.events("fall")
        assert (moved.event_id, moved.cursor) == (burst.event_id, burst.cursor)
        assert (moved.movement_resumed, moved.movement_resumed_ms) == (True, now_ms())


async def test_a_flag_that_stays_on_is_one_fall_and_a_fault_that_hides_no_other(tmp_path, wall):
    def stuck():
        rig.feed("1", fall=True)
        rig.feed("2")

    grant_all(tmp_path)
    for _ in range(2):
        async with open_rig(tmp_path, wall, BATHROOM) as rig:
            await rig.run(3600, stuck, step=3)
            await rig.settle()
        wall.jump(20)
    async with open_rig(tmp_path, wall, BATHROOM) as rig:
        await rig.run(3, stuck)
        (_,), (fault,) = await rig.events("fall"), await rig.events("sensor_fault")
        assert "stuck" in fault.describe()
        assert (await rig.room("Bathroom")).faults == {"1": "fall_flag_stuck"}
        assert (await primitive(rig, "1", "fall_risk_elevated"))["active"] is None
        rig.feed("2", fall=True)
        await rig.run(20, lambda: (rig.feed("1"), rig.feed("2")))
        rig.feed("1", fall=True)
        assert [fall.node_id for fall in await rig.events("fall")] == ["1", "2", "1"]
        assert [event.active for event in await rig.events("sensor_fault")] == [True, False]


async def test_nodes_that_flag_by_turns_hide_no_fall_for_over_five_minutes(tmp_path, wall):
    async with open_rig(tmp_path, wall, BATHROOM) as rig:
        for node_id in "12" * 25:  # each rests for long enough not to count as stuck
            rig.feed(node_id, fall=True)
            await rig.run(8, lambda: (rig.feed("1"), rig.feed("2")), step=2)
        first, second = await rig.events("fall")
    assert second.timestamp_ms - first.timestamp_ms == 304_000


async def test_a_rooms_flags_are_one_fall_with_one_id_everywhere(tmp_path, wall, webhook):
    narrow = {"grants": [{"scopes": ["all"], "nodes": ["3"]}]}
    agents = {"local": {"grants": [{"scopes": ["all"]}]}, "narrow": narrow}
    (tmp_path / "policy.json").write_text(json.dumps({"everyone": [], "agents": agents}))
    async with open_rig(tmp_path, wall, f"rooms.Hall.nodes = [1, 2, 3]\n{webhook.rule()}") as rig:
        watch = await rig.call("primitives.subscribe", {"duration_s": 600})
        for node_id in "11111223":
            await rig.run(
                1, lambda flagging=node_id: [rig.feed(n, fall=n == flagging) for n in "123"]
            )
        (fall,) = (await rig.call("events.list", {"kind": "fall"}))["events"]
        told = [event for event in await rig.news(watch) if event["type"] == "fall"]
        states = [await primitive(rig, node_id, "fall_risk_elevated") for node_id in "123"]
        open_events = (await rig.call("home.status"))["open_events"]
        (partly,) = (await rig.call("home.status", agent="narrow"))["open_events"]
        await rig.until(lambda: webhook.alerts)
    everywhere = [*told, *states, *open_events, partly, *webhook.alerts]
    assert [each["event_id"] for each in everywhere] == [fall["event_id"]] * 7
    assert (fall["node_ids"], partly["node_ids"], partly["node_id"]) == (
        ["1", "2", "3"],
        ["3"],
        "3",
    )


async def test_after_a_fall_nobody_is_said_to_have_left(tmp_path, wall):
    grant_all(tmp_path)
    async with open_rig(tmp_path, wall, "rooms.Bathroom.nodes = [1]") as rig:
        sensed = {"room": "Bathroom", "timestamp_ms": now_ms()}
        await rig.run(1, lambda: rig.feed("1", fall=True))
        await rig.run(40, lambda: rig.feed("1", False))
        (left,) = await rig.events("left")
        assert left.describe() == "Someone is no longer sensed: Bathroom (node 1)"
        assert msgspec.to_builtins(left.last_seen) == sensed
        assert (await rig.call("home.status"))["last_seen"] == sensed


@pytest.mark.parametrize("upset", ["restart", "pause"])
async def test_movement_after_a_fall_is_noted_across_a_break(tmp_path, wall, upset):
    async with AsyncExitStack() as stack:
        rig = await stack.enter_async_context(open_rig(tmp_path, wall))
        await rig.run(1, lambda: rig.feed("1", fall=True))
        await rig.run(5, lambda: rig.feed("1"))
        assert (await rig.events("fall"))[0].movement_resumed is False
        if upset == "restart":
            await stack.aclose()
            wall.jump(100)
            rig = await stack.enter_async_context(open_rig(tmp_path, wall))
        else:
            await rig.set_policy({"paused": True})
            await rig.run(100)
            await rig.set_policy({})
        for motion, resumed in ((False, None), (True, True)):
            await rig.run(3, lambda motion=motion: rig.feed("1", motion=motion))
            assert (await rig.events("fall"))[0].movement_resumed is resumed


async def test_stillness_after_a_fall_is_not_claimed_while_its_node_is_silent(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(1, lambda: rig.feed("1", fall=True))
        await rig.run(5, lambda: rig.feed("1"))
        assert (await rig.events("fall"))[0].movement_resumed is False
        await rig.run(100)
        assert (await rig.events("fall"))[0].movement_resumed is None


async def test_a_node_whose_motion_is_always_on_tells_no_stillness_or_recovery(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(5, lambda: rig.feed("1", motion=True))
        assert "falls" not in (await rig.call("node.list"))["nodes"][0]["capabilities"]
        assert (await primitive(rig, "1", "fall_risk_elevated"))["active"] is None
        await rig.run(1, lambda: rig.feed("1", motion=True, fall=True))
        await rig.run(20, lambda: rig.feed("1", motion=True))
        assert "falls" in (await rig.call("node.list"))["nodes"][0]["capabilities"]
        assert (await rig.events("fall"))[0].movement_resumed is None
        assert (
            "never reported someone still"
            in (await primitive(rig, "1", "no_movement"))["explanation"]
        )


async def test_someone_lying_still_is_noticed_through_flicker(tmp_path, wall):
    async with open_rig(tmp_path, wall, STILL) as rig:
        answers = []
        for second in range(30):
            await rig.run(1, lambda present=second % 10 != 4: rig.feed("1", present))
            answers.append((await primitive(rig, "1", "no_movement"))["active"])
        assert answers == [None] * 8 + [True] * 22
        assert [event.active for event in await rig.events("primitive")] == [True]


async def test_the_hold_after_a_departure_is_not_stillness(tmp_path, wall):
    async with open_rig(tmp_path, wall, STILL) as rig:
        await rig.run(2, lambda: rig.feed("1"))
        await rig.run(2, lambda: rig.feed("1", motion=True))
        await rig.run(60, lambda: rig.feed("1", False))
        assert "no_movement" not in [event.primitive for event in await rig.events()]


@pytest.mark.parametrize("upset", [0, 200, "sensing/ingest/1", "household", "history/writer"])
async def test_what_is_on_stays_on_through_a_restart_or_a_crash(tmp_path, wall, upset):
    grant_all(tmp_path)
    async with AsyncExitStack() as stack:
        rig = await stack.enter_async_context(open_rig(tmp_path, wall, STILL))
        await rig.run(1, lambda: rig.feed("1", fall=True))
        await rig.run(10, lambda: rig.feed("1"))
        before = [event.event_id for event in await rig.events()]
        if isinstance(upset, str):
            await rig.crash(upset)
        else:
            await stack.aclose()
            wall.jump(upset)
            rig = await stack.enter_async_context(open_rig(tmp_path, wall, STILL))
        await rig.run(1, lambda: rig.feed("1"))
        assert (await primitive(rig, "1", "no_movement"))["active"] is True
        risk = await primitive(rig, "1", "fall_risk_elevated")
        assert risk["explanation"] == "A fall was detected. Falls in the last day: 1."
        assert (await rig.call("vitals.get_all"))["last_fall_ms"] == (await rig.events("fall"))[
            0
        ].timestamp_ms
        assert [event.event_id for event in await rig.events()] == before


async def test_corrupted_state_is_a_crash_that_is_reported_and_loses_no_fall(
    tmp_path, wall, monkeypatch
):
    machines, create = [], Machine.__init__
    monkeypatch.setattr(Machine, "__init__", lambda m, *a: machines.append(m) or create(m, *a))
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(3, lambda: rig.feed("1"))
        machines[0]._nodes["1"][0].falls = None
        rig.feed("1", fall=True)
        assert (await rig.room("1")).state == "unknown"
        assert "restarting" in rig.history.recording().problem
        await rig.run(1, step=0.25)
        assert (len(machines), await rig.kinds()) == (2, ["arrived", "fall", "primitive"])
        assert ((await rig.room("1")).state, rig.history.recording().problem) == ("occupied", None)


async def test_nothing_sensed_in_a_pause_shows_afterwards(tmp_path, wall):
    grant_all(tmp_path)
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(5, lambda: rig.feed("1", heart_rate=70))
        watch = await rig.call("primitives.subscribe", {"duration_s": 600})
        await rig.set_policy(EVERYTHING | {"paused": True})
        await rig.run(5, lambda: (rig.feed("1", heart_rate=150, fall=True), rig.feed("2")))
        await rig.set_policy(EVERYTHING)
        await rig.run(2, lambda: rig.feed("1", heart_rate=70))
        rate = await rig.call("vitals.get_heart_rate", {"window_s": 60})
        assert (rate["max"], rate["samples"], rig.cache.counts["frames"]) == (70, 7, 7)
        assert (await rig.call("vitals.get_all"))["last_fall_ms"] is None
        assert (await primitive(rig, "1", "fall_risk_elevated"))["active"] is None
        assert {event["type"] for event in await rig.news(watch)} <= {"resumed", "primitive"}
        assert await rig.kinds() == ["arrived", "paused", "resumed"]


async def test_a_purge_takes_what_the_household_remembers_too(tmp_path, wall):
    grant_all(tmp_path)
    for running in (True, False):
        async with open_rig(tmp_path, wall) as rig:
            await rig.run(20, lambda: rig.feed("1"))
            await rig.run(1, lambda: rig.feed("1", fall=True))
            await rig.run(5)
            await rig.settle()
            with closing(Store(rig.settings)) as store:
                if running:
                    store.purge(None, None)
                    await rig.until(lambda: rig.history.writer.applied, step=0.1)
        with closing(Store(rig.settings)) as store:
            if not running:
                store.purge(None, None)
            assert b"ev_" not in b"".join(store.recollection().saved.values())
        async with open_rig(tmp_path, wall) as rig:
            assert (await rig.call("home.status"))["last_seen"] is None


@pytest.mark.parametrize("record_vitals", [False, True])
async def test_the_usual_heart_rate_is_saved_only_with_the_owners_leave(
    tmp_path, wall, record_vitals
):
    config = f"history.record_vitals = {str(record_vitals).lower()}"
    async with open_rig(tmp_path, wall, config) as rig:
        await rig.run(70, lambda: rig.feed("1", heart_rate=71))
    with closing(Store(rig.settings)) as store:
        assert (b"bpm" in b"".join(store.recollection().saved.values())) is record_vitals


async def test_a_burst_that_spans_a_restart_is_one_fall(tmp_path, wall):
    for _ in range(2):
        async with open_rig(tmp_path, wall) as rig:
            await rig.run(3, lambda: rig.feed("1", fall=True))
            (fall,) = await rig.events("fall")
    assert fall.flagged_until_ms - fall.timestamp_ms == 5000


@pytest.mark.parametrize(
    "path", ["history", "history/writer", "household", "cache", "sensing/ingest", "policy"]
)
async def test_a_fall_during_a_crash_is_stored_once(tmp_path, wall, path):
    async with open_rig(tmp_path, wall) as rig:
        rig.feed("1", fall=True)
        monitor = rig.tree.monitor(path)
        rig.tree.kill(path)
        rig.feed("2", fall=True)
        await monitor.wait()
        rig.feed("3", fall=True)
        await rig.run(1, step=0.1)
        assert sorted(fall.node_id for fall in await rig.events("fall")) == ["1", "2", "3"]


async def test_a_thousand_falls_at_once_are_all_kept_and_crowd_out_no_other(tmp_path, wall):
    config, node_ids = fleet_of(1100)
    narrow = {"grants": [{"scopes": ["all"], "nodes": ["2"]}]}
    (tmp_path / "policy.json").write_text(json.dumps({"agents": {"local": narrow}}))
    async with open_rig(tmp_path, wall, config) as rig:
        await rig.run(1, lambda: rig.feed("2", fall=True))
        for node_id in node_ids:
            rig.feed(node_id, fall=True)
            rig.feed(node_id)
        assert len({fall.node_id for fall in await rig.events("fall")}) == 1101
        status = await rig.call("home.status")
        assert [fall["node_id"] for fall in status["open_events"]] == ["2"]
        assert status["omitted_open_events"] == 0


async def test_the_simulator_feeds_nothing(tmp_path, wall):
    async with open_rig(tmp_path, wall, STILL) as rig:
        await rig.run(20, lambda: rig.lines[""].send(simulated_update("present_still")), step=0.5)
        assert (await primitive(rig, "sim-1", "no_movement"))["active"]
        await rig.run(40)
        assert await rig.events() == []
        assert (await rig.summary("1h")).rooms == []


async def test_primitives_are_events_when_they_turn_on_and_off(tmp_path, wall):
    async with open_rig(tmp_path, wall, STILL) as rig:
        for _ in range(2):
            await rig.run(10, lambda: rig.feed("1"))
            await rig.run(10)
        rig.feed("1", motion=True)
        events = [(event.primitive, event.active) for event in await rig.events("primitive")]
        assert sorted(events) == [
            ("no_movement", False),
            ("no_movement", True),
            ("room_active", True),
        ]


async def test_a_link_is_lost_only_if_it_stays_down(tmp_path, wall):
    async def outage(seconds):
        rig.lines[""].cut()
        await rig.run(seconds, step=0.5)
        rig.lines[""].up = True
        await rig.run(10, step=0.5)

    async with open_rig(tmp_path, wall) as rig:
        await outage(2)
        assert await rig.events() == []
        lost_ms = now_ms()
        await outage(20)
        lost, back = await rig.events()
        assert (lost.kind, lost.timestamp_ms, back.kind) == (
            "upstream_lost",
            lost_ms,
            "upstream_back",
        )
        assert 20_000 <= back.timestamp_ms - lost_ms <= 22_500


async def test_a_pause_records_nothing_and_is_a_gap(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(60, lambda: rig.feed("1"))
        await rig.set_policy({"paused": True})
        await rig.run(120, lambda: rig.feed("1", fall=True))
        await rig.set_policy({})
        await rig.run(60, lambda: rig.feed("1"))
        assert await rig.kinds() == ["arrived", "paused", "resumed"]
        (room,) = (await rig.summary("2027-01-10T12:00Z")).rooms
        (gap,) = room.gaps
        assert (gap.reason, gap.no_data_s) == ("paused", pytest.approx(120, abs=1))


@pytest.mark.parametrize(("paused", "falls"), [(False, 1), (True, 0)])
async def test_a_policy_broken_from_the_start_goes_by_its_last_pause(tmp_path, wall, paused, falls):
    async with open_rig(tmp_path, wall) as rig:
        await rig.set_policy({"paused": paused})
    (tmp_path / "policy.json").write_text("{")
    async with open_rig(tmp_path, wall) as rig:
        rig.feed("1", fall=True)
        assert len(await rig.events("fall")) == falls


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
        await rig.run(30, lambda: (rig.feed("1", fall=True), rig.feed("2", fall=True)))
        closed, still_open = await rig.events("fall")
        await rig.history.acknowledge(closed.event_id, ALL_NODES, "carer", "")
    wall.jump(2 * 86_400)
    async with open_rig(tmp_path, wall, config) as rig:  # the new time has yet to prove itself
        assert len(await rig.events("fall")) == 2
    wall.jump(86_400)
    async with open_rig(tmp_path, wall, config) as rig:
        assert [event.event_id for event in await rig.events()] == [still_open.event_id]
        assert (await rig.summary("7d")).rooms == []


@pytest.mark.parametrize(("jump_s", "occupied_s"), [(3600, 120), (-3600, 60)])
async def test_a_jump_of_the_wall_clock_invents_no_time_and_loses_no_event(
    tmp_path, wall, jump_s, occupied_s
):
    """What came before a jump ahead is dated anew. Before a jump back, it lies in the future."""
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(120, lambda: rig.feed("1"))
        wall.offset += jump_s
        await rig.run(60, lambda: rig.feed("1"))
        await rig.run(60, lambda: rig.feed("1", False))
        assert await rig.kinds() == ["arrived", "left"]
        (room,) = (await rig.summary("3m")).rooms
        assert (room.occupied_s, room.empty_s) == (pytest.approx(occupied_s, abs=1), 60)
