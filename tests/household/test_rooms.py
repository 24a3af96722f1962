import json
import random
from contextlib import closing

import pytest
from msgspec import UNSET

from ruview_actors.history.store import Store
from ruview_actors.model.times import now_ms
from tests.support.rig import grant_all, open_rig, primitive

LOUNGE = '[rooms.Lounge]\nnodes = ["1", "2"]\n'
BATHROOM = '[rooms.Bathroom]\nnodes = ["1", "2"]\nkind = "bathroom"\n'


async def test_a_flickering_sensor_gives_one_arrival_and_one_departure(tmp_path, wall):
    flicker = random.Random(1)
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(5, lambda: rig.feed("1", False))
        arrived_ms = now_ms()
        rig.feed("1")
        assert (await rig.room("1")).state == "occupied"
        await rig.run(200, lambda: rig.feed("1", flicker.random() < 0.3))
        await rig.run(1, lambda: rig.feed("1"))
        left_ms = now_ms()
        await rig.run(25, lambda: rig.feed("1", False))
        room = await rig.room("1")
        assert (room.state, room.since_ms, room.since_exact) == ("occupied", arrived_ms, True)
        await rig.run(10, lambda: rig.feed("1", False))
        room = await rig.room("1")
        assert (room.state, room.since_ms, room.n_persons) == ("empty", left_ms, 0)
        events = [(event.kind, event.timestamp_ms) for event in await rig.events()]
        assert events == [("arrived", arrived_ms), ("left", left_ms)]
        (summary,) = (await rig.summary("1h")).rooms
        assert (summary.occupied_s, summary.empty_s, summary.visits) == (201, 40, 1)


async def test_a_silent_room_is_unknown_and_nobody_has_left(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        rig.feed("1")
        heard_ms = now_ms()
        await rig.run(100)
        room = await rig.room("1")
        assert (room.state, room.since_ms, room.n_persons) == ("unknown", heard_ms + 3030, None)
        assert room.silent_node_ids == ["1"]
        rig.feed("1")
        assert not (await rig.room("1")).since_exact
        assert await rig.kinds() == ["arrived", "node_silent", "node_back"]


async def test_a_departure_that_nobody_saw_is_marked(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        rig.feed("1")
        await rig.run(100)
        await rig.run(40, lambda: rig.feed("1", False))
        (left,) = await rig.events("left")
        assert left.after_gap is True


async def test_a_room_counts_its_largest_estimate_and_passes_a_stay_between_nodes(tmp_path, wall):
    async with open_rig(tmp_path, wall, LOUNGE) as rig:
        await rig.run(2, lambda: (rig.feed("1", False), rig.feed("2", False)))
        arrived_ms = now_ms()
        await rig.run(10, lambda: (rig.feed("1", n_persons=2), rig.feed("2", False)))
        second_ms = now_ms()
        await rig.run(10, lambda: (rig.feed("1", n_persons=2), rig.feed("2")))
        assert (await rig.room("lounge")).n_persons == 2
        await rig.run(60, lambda: (rig.feed("1", False), rig.feed("2")))
        assert ((await rig.room("Lounge")).since_ms, (await rig.room("Lounge")).n_persons) == (
            arrived_ms,
            1,
        )
        assert await rig.kinds() == ["arrived"]

        assert (await rig.room("Lounge", "1")).state == "unknown"
        assert (await rig.room("Lounge", "2")).since_ms == second_ms


@pytest.mark.parametrize("config", [BATHROOM, ""])
async def test_a_node_that_dies_while_it_senses_someone_is_unknown_until_forgotten(
    tmp_path, wall, config
):
    async def check():
        status = await rig.call("home.status")
        assert (status["state"], status["rooms"][0]["state"]) == ("unknown", "unknown")
        assert status["rooms"][0]["silent_node_ids"] == ["1"]
        assert status["last_seen"]["timestamp_ms"] == sensed_ms
        assert (await primitive(rig, "2", "bathroom_occupied"))["active"] is None
        assert (await rig.call("presence.now", {"node_id": "1"}))["ok"] is False
        assert not (await rig.call("home.wait", {"state": "empty", "wait_s": 0}))["met"]
        assert "left" not in await rig.kinds()

    grant_all(tmp_path)
    async with open_rig(tmp_path, wall, config) as rig:
        await rig.run(5, lambda: (rig.feed("1"), rig.feed("2", False)))
        sensed_ms = now_ms() - 1000
        await rig.run(90, lambda: rig.feed("2", False))
        await check()
        assert (await rig.summary("1h")).rooms[0].empty_s == 0
    async with open_rig(tmp_path, wall, config) as rig:
        await rig.run(90, lambda: rig.feed("2", False))
        await check()
        if not config:
            with closing(Store(rig.settings)) as store:
                assert (store.forget("9"), store.forget("1")) == (False, True)
            await rig.until(lambda: rig.feed("2", False) or "1" not in rig.cache.nodes, step=0.1)
            assert (await rig.call("home.status"))["state"] == "empty"
    async with open_rig(tmp_path, wall, config) as rig:
        assert ("1" in rig.cache.nodes) is bool(config)


async def test_a_restart_repeats_no_event(tmp_path, wall):
    for first_packet in (True, False):
        async with open_rig(tmp_path, wall, LOUNGE) as rig:
            await rig.run(3, lambda: rig.feed("1", False))
            await rig.run(2, lambda present=first_packet: rig.feed("2", present))
            await rig.run(40, lambda: (rig.feed("1", False), rig.feed("2")))
            assert await rig.kinds() == ["arrived"]


async def test_a_configured_node_that_never_reports_is_unknown_and_missed(tmp_path, wall):
    async with open_rig(tmp_path, wall, '[nodes.7]\nname = "Landing"') as rig:
        await rig.run(31)
        assert ((await rig.room("Landing")).state, (await rig.room("Landing")).since_ms) == (
            "unknown",
            None,
        )
        (event,) = await rig.events()
        assert (event.kind, event.node_id, event.room) == ("node_silent", "7", "Landing")


async def test_a_room_is_empty_only_while_all_its_nodes_say_so(tmp_path, wall):
    async with open_rig(tmp_path, wall, LOUNGE) as rig:
        await rig.run(60, lambda: rig.feed("1", False))
        assert (await rig.room("Lounge")).state == "unknown"
        await rig.run(5, lambda: (rig.feed("1"), rig.feed("2", False)))
        left_ms = now_ms()
        await rig.run(60, lambda: (rig.feed("1", False), rig.feed("2", False)))
        room = await rig.room("Lounge")
        assert (room.state, room.since_ms, room.since_exact) == ("empty", left_ms, True)
        await rig.run(10, lambda: rig.feed("2", False))
        assert (await rig.room("Lounge")).state == "unknown"
        await rig.run(1, lambda: (rig.feed("1", False), rig.feed("2", False)))
        assert await rig.room("Lounge") == room


async def test_presence_is_held_through_a_flicker_in_every_answer(tmp_path, wall):
    grant_all(tmp_path)
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(3, lambda: rig.feed("1", n_persons=2))
        sensed_ms = now_ms() - 1000
        await rig.run(3, lambda: rig.feed("1", False))
        now = await rig.call("presence.now")
        assert (now["present"], now["sensed_now"], now["n_persons"]) == (True, False, 2)
        assert (now["last_sensed_ms"], now["room"]) == (sensed_ms, "1")
        vitals = await rig.call("vitals.get_all")
        assert (vitals["presence"], vitals["reason"]) == (True, "not_sensed_now")
        (room,) = (await rig.summary("1h")).rooms
        assert (room.occupied_s, room.empty_s) == (6, 0)


@pytest.mark.parametrize(("config", "hold_s"), [("", 300), ("history.departure_hold_s = 20", 20)])
@pytest.mark.parametrize("sensed_before", [False, True])
async def test_nobody_with_motion_is_weak_evidence(tmp_path, wall, config, hold_s, sensed_before):
    async with open_rig(tmp_path, wall, config) as rig:
        await rig.run(1, lambda: rig.feed("1", sensed_before, motion=True))
        await rig.run(hold_s - 2, lambda: rig.feed("1", False, motion=True))
        assert (await rig.call("presence.now")).get("present") is (sensed_before or None)
        assert (await rig.room("1")).state == ("occupied" if sensed_before else "unknown")
        await rig.run(3, lambda: rig.feed("1", False, motion=True))
        assert (await rig.call("presence.now"))["present"] is False


async def test_a_toggling_bathroom_is_one_stay_and_one_alert(tmp_path, wall, webhook):
    rule = webhook.rule('kinds = ["primitive"]\nprimitives = ["bathroom_occupied"]')
    async with open_rig(tmp_path, wall, BATHROOM + rule) as rig:
        for present in [False, True] * 21 + [False] * 40:
            await rig.run(1, lambda now=present: (rig.feed("1", now), rig.feed("2", now)))
        events = [(event.kind, event.active) for event in await rig.events()]
        assert events == [
            ("arrived", UNSET),
            ("primitive", True),
            ("left", UNSET),
            ("primitive", False),
        ]
        await rig.until(lambda: webhook.alerts)
    assert len(webhook.alerts) == 1


async def test_a_view_of_some_nodes_is_partial_and_never_empty(tmp_path, wall):
    narrow = {"grants": [{"scopes": ["all"], "nodes": ["2"]}]}
    (tmp_path / "policy.json").write_text(json.dumps({"everyone": [], "agents": {"local": narrow}}))
    async with open_rig(tmp_path, wall, BATHROOM) as rig:
        await rig.run(2, lambda: (rig.feed("1", False), rig.feed("2", False)))
        watch = await rig.call("primitives.subscribe", {"duration_s": 600})
        await rig.run(70, lambda: (rig.feed("1"), rig.feed("2", False)))
        status = await rig.call("home.status")
        waited = await rig.call("home.wait", {"state": "empty", "wait_s": 0})
        for view in (status, status["rooms"][0], waited):
            assert (view["state"], view["partial"]) == ("unknown", True)
        assert status["last_seen"] is None
        bathroom = await primitive(rig, "2", "bathroom_occupied")
        assert (bathroom["active"], bathroom["partial"]) == (None, True)
        (room,) = (await rig.call("history.summary", {"since": "1h"}))["rooms"]
        assert (room["partial"], room["empty_s"], room["occupied_s"]) == (True, 0, 0)
        assert (await rig.call("node.list"))["partial"]
        assert await rig.news(watch) == []


async def test_a_wait_ends_once_the_state_has_lasted(tmp_path, wall, nursery):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(5, lambda: rig.feed("1"))
        answers = []

        async def wait():
            answers.append(
                await rig.call("home.wait", {"state": "empty", "for_s": 60, "wait_s": 99})
            )

        nursery.start_soon(wait)
        await rig.run(59, lambda: rig.feed("1", False))
        assert answers == []
        await rig.run(2, lambda: rig.feed("1", False))
        assert (answers[0]["met"], answers[0]["why"]) == (True, "nobody is sensed at node 1")


async def test_a_home_is_not_empty_before_all_its_nodes_could_speak(tmp_path, wall):
    grant_all(tmp_path)
    async with open_rig(tmp_path, wall) as rig:
        for state in ("unknown", "empty"):
            await rig.run(1, lambda: rig.feed("1", False))
            assert (await rig.call("home.status"))["state"] == state
