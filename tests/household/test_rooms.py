import random

from ruview_actors.model.times import now_ms
from tests.support.rig import open_rig

LOUNGE = '[rooms.Lounge]\nnodes = ["1", "2"]\n'


async def test_a_flickering_sensor_gives_one_arrival_and_one_departure(tmp_path, wall):
    flicker = random.Random(1)
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(5, lambda: rig.feed("1", False))
        arrived_ms = now_ms()
        rig.feed("1")
        assert rig.room("1").state == "occupied"
        await rig.run(200, lambda: rig.feed("1", flicker.random() < 0.3))
        await rig.run(1, lambda: rig.feed("1"))
        left_ms = now_ms()
        await rig.run(25, lambda: rig.feed("1", False))
        room = rig.room("1")
        assert (room.state, room.since_ms, room.since_exact) == ("occupied", arrived_ms, True)
        await rig.run(10, lambda: rig.feed("1", False))
        room = rig.room("1")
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
        room = rig.room("1")
        assert (room.state, room.since_ms, room.n_persons) == ("unknown", heard_ms + 3000, None)
        assert room.silent_node_ids == ["1"]
        rig.feed("1")
        assert not rig.room("1").since_exact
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
        assert rig.room("lounge").n_persons == 2
        await rig.run(60, lambda: (rig.feed("1", False), rig.feed("2")))
        assert (rig.room("Lounge").since_ms, rig.room("Lounge").n_persons) == (arrived_ms, 1)
        assert await rig.kinds() == ["arrived"]

        assert rig.room("Lounge", frozenset("1")).state == "empty"
        assert rig.room("Lounge", frozenset("2")).since_ms == second_ms


async def test_a_node_that_dies_while_it_senses_someone_leaves_the_room_unknown(tmp_path, wall):
    async with open_rig(tmp_path, wall, LOUNGE) as rig:
        await rig.run(5, lambda: (rig.feed("1"), rig.feed("2", False)))
        await rig.run(90, lambda: rig.feed("2", False))
        assert rig.room("Lounge").state == "unknown"
        assert "left" not in await rig.kinds()
        await rig.run(5, lambda: rig.feed("2"))
        await rig.run(40, lambda: rig.feed("2", False))
        assert (rig.room("Lounge").state, rig.room("Lounge").silent_node_ids) == ("empty", ["1"])
        assert await rig.kinds() == ["arrived", "node_silent", "left"]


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
        assert (rig.room("Landing").state, rig.room("Landing").since_ms) == ("unknown", None)
        (event,) = await rig.events()
        assert (event.kind, event.node_id, event.room) == ("node_silent", "7", "Landing")


async def test_a_room_is_not_called_empty_before_all_its_nodes_could_speak(tmp_path, wall):
    async with open_rig(tmp_path, wall, LOUNGE) as rig:
        await rig.run(5, lambda: rig.feed("1", False))
        assert rig.room("Lounge").state == "unknown"
        await rig.run(30, lambda: rig.feed("1", False))
        assert (rig.room("Lounge").state, rig.room("Lounge").silent_node_ids) == ("empty", ["2"])
