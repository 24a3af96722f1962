"""The ten primitives, on the virtual clock with the default thresholds."""

import re
from functools import partial

import pytest
import trio

from ruview_actors.model.errors import SetupError
from ruview_actors.model.readings import Primitive
from tests.sensing.rig import open_fed, settings_in
from tests.support.frames import edge_vitals, sensing_update

LIVING, BED, BATH, OUT = 1, 2, 3, None
HOME = """
time_zone = "{zone}"
history.departure_hold_s = 5
rooms.living = {{ nodes = ["1"] }}
rooms.bed = {{ nodes = ["2"], kind = "Bedroom" }}
rooms.bath = {{ nodes = ["3"], kind = "bathroom" }}
"""


async def spend(rig, minutes, where, **changes):
    frames = [edge_vitals(n, **changes if n == where else {"presence": False}) for n in (1, 2, 3)]
    await rig.hold(minutes * 60, *frames, every_s=10)


def active(rig, node):
    return {name for name, state in rig.view(str(node)).primitives.items() if state.active}


async def test_each_primitive_turns_on_and_off_over_a_day(tmp_path, autojump_clock):
    moving = {"motion": True}
    wakeful = {"breathing_rate_bpm": 22}
    day = [  # from noon: minutes, where, how, and what then holds there
        (60, LIVING, moving, "room_active"),
        (9, LIVING, wakeful | {"n_persons": 3}, "room_active"),
        (3, LIVING, wakeful | {"n_persons": 3}, "meeting_in_progress"),
        (1, LIVING, moving, "room_active meeting_in_progress"),
        (47, LIVING, moving, "room_active"),
        (0.5, LIVING, moving | {"heartrate_bpm": 130}, "room_active"),
        (1, LIVING, moving | {"heartrate_bpm": 130}, "room_active possible_distress"),
        (0.5, LIVING, moving | {"fall_detected": True}, None),
        (5, LIVING, wakeful, "room_active fall_risk_elevated"),
        (24, LIVING, wakeful, ""),
        (2, LIVING, wakeful, "no_movement"),
        (30, LIVING, wakeful, "no_movement elderly_inactivity_anomaly"),
        (57, LIVING, moving, "room_active"),
        (1 / 3, BATH, moving, "room_active bathroom_occupied multi_room_transition"),
        (10, BATH, moving, "room_active bathroom_occupied"),
        (400, OUT, {}, None),
        (4, BED, {}, ""),
        (2, BED, {}, "someone_sleeping"),
        (240, BED, {}, "someone_sleeping no_movement elderly_inactivity_anomaly"),
        (1 / 3, BATH, moving, None),
        (5, BATH, moving, "room_active bathroom_occupied"),
        (240, BED, {}, "someone_sleeping no_movement"),
        (1, BED, moving, "room_active"),
        (298, OUT, {}, None),
    ]
    async with open_fed(tmp_path, HOME.format(zone="UTC")) as rig:
        await rig.hold(30, *map(edge_vitals, (1, 2, 3)), every_s=10)  # they can tell stillness
        await spend(rig, 1, OUT)
        for step, (minutes, where, how, expected) in enumerate(day):
            await spend(rig, minutes, where, **how)
            if expected is not None:
                assert active(rig, where) == set(expected.split()), step
        states = [(name, s) for node in rig.views for name, s in node.primitives.items()]
        assert {name for name, state in states if state.active} == set(Primitive)
        assert not active(rig, 1) | active(rig, 2) | active(rig, 3)
        # The second time, it was morning.
        exits = "".join("01"[bool(s.active)] for name, s in states if name == "bed_exit")
        assert exits.count("1") == 1
        figures = {n for _, state in states for n in re.findall(r"\d+", state.explanation)}
        assert figures == {"1"}  # the number of falls


@pytest.mark.parametrize(("zone", "night"), [("UTC", False), ("Pacific/Auckland", True)])
async def test_night_is_in_the_homes_time_zone(tmp_path, autojump_clock, zone, night):
    async with open_fed(tmp_path, HOME.format(zone=zone)) as rig:
        await spend(rig, 6, BED)
        await spend(rig, 1 / 3, OUT)
        assert rig.state("bed_exit", "2").active is night


async def test_a_sensor_that_dies_is_no_bed_exit_or_transition(tmp_path, autojump_clock):
    async with open_fed(tmp_path, HOME.format(zone="Pacific/Auckland")) as rig:
        await spend(rig, 6, BED)
        await rig.hold(60, edge_vitals(1, presence=False), edge_vitals(3))
        await spend(rig, 1, BATH)
        events = (Primitive.BED_EXIT, Primitive.MULTI_ROOM_TRANSITION)
        assert not any(node.primitives[e].active for node in rig.views for e in events)


@pytest.mark.parametrize(("gap_s", "still_needed_s"), [(20, 90), (600, 1800)])
async def test_a_gap_is_not_stillness(tmp_path, autojump_clock, gap_s, still_needed_s):
    async with open_fed(tmp_path) as rig:
        await rig.hold(1700, edge_vitals(), every_s=2)
        await trio.sleep(gap_s)
        assert rig.state("no_movement").active is None
        await rig.hold(still_needed_s, edge_vitals(), every_s=2)
        assert rig.state("no_movement").active is None
        await rig.hold(14, edge_vitals(), every_s=2)
        assert rig.state("no_movement").active


async def test_one_moving_frame_of_a_fast_node_ends_stillness(tmp_path, autojump_clock):
    async with open_fed(tmp_path, "primitives.no_movement_after_s = 2") as rig:
        await rig.hold(3, sensing_update, every_s=0.02)
        assert rig.state("no_movement").active
        await rig.send(sensing_update(1, "active"), sensing_update())
        assert rig.state("no_movement").active is False


async def test_what_lacks_its_inputs_is_unavailable(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        for level in ("present_still", "active"):
            await rig.hold(5, partial(sensing_update, 1, level, vital_signs=None), every_s=0.5)
        known = {name for name, state in rig.view().primitives.items() if state.active is not None}
        expected = "room_active no_movement elderly_inactivity_anomaly meeting_in_progress"
        assert known == set(expected.split())


async def test_a_second_fall_changes_the_state_and_a_burst_does_not(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        for _ in range(2):
            await rig.hold(3, edge_vitals(fall_detected=True))
            await rig.hold(20, edge_vitals())
        states = {node.primitives[Primitive.FALL_RISK_ELEVATED] for node in rig.views}
        assert [state.score for state in states if state.active] == [100] * 2


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('night_starts = "10pm"', "24-hour clock"),
        ("sleep_after_s = 0", "sleep_after_s"),
        ("sleep_breathing_min_bpm = 30", "must be below"),
        ("no_movment_after_s = 1", "no_movement_after_s"),
    ],
)
def test_a_bad_threshold_is_named(tmp_path, line, named):
    with pytest.raises(SetupError, match=named):
        settings_in(tmp_path, f"[primitives]\n{line}")
