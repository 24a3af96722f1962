import pytest

from ruview_actors.model.errors import SetupError
from ruview_actors.model.times import to_ms
from tests.support.house import FLAT, House
from tests.support.rig import open_rig, settings_for


@pytest.fixture
def house(tmp_path):
    house = House(tmp_path)
    house.wait(600)
    return house


def test_a_motion_sensors_off_is_weak(house):
    house.pulse("kitchen")
    house.wait(290)
    assert (house.room("Kitchen").state, house.room("Kitchen").rests_on) == (
        "occupied",
        ["kitchen"],
    )
    house.wait(20)
    room = house.room("Kitchen")
    assert (room.state, room.rests_on) == ("empty", ["radar", "kitchen"])


def test_an_occupancy_sensor_holds_someone_who_is_still(house):
    house.set("radar", True)
    house.wait(7200)
    house.machine.checkpoint(house.now)
    assert house.room("Kitchen").rests_on == ["radar"]
    assert house.home().last_seen.timestamp_ms == house.now * 1000


def test_an_unavailable_sensor_is_unknown_and_silent(house):
    house.set("radar", None, heard_at=0, read_at=0)  # as the cache gives it
    house.wait(20)
    assert house.told("node_silent") == []
    house.wait(40)
    assert (house.room("Kitchen").state, house.room("Kitchen").rests_on) == ("unknown", ["radar"])
    assert [event.node_id for event in house.told("node_silent")] == ["radar"]


@pytest.mark.parametrize("state", [True, None])
@pytest.mark.parametrize("name", ["door", "pendant"])
def test_doors_and_fall_sensors_say_nothing_of_presence(house, name, state):
    house.set(name, state)
    house.wait(1)
    assert (house.room("Kitchen").state, house.home().state) == ("empty", "empty")


def test_a_door_tells_going_out_from_coming_in(house):
    house.pulse("kitchen")
    house.wait(400)
    assert house.home().whereabouts == "empty"
    house.pulse("kitchen")
    house.pulse("door")
    house.pulse("kitchen")
    house.wait(400)
    assert house.home().whereabouts == "out"
    house.pulse("door")
    house.pulse("kitchen")
    house.wait(400)
    assert house.home().whereabouts == "empty"


def test_a_room_says_what_can_be_told_there(house):
    assert house.room("Kitchen").can_tell == ["presence", "stillness", "falls"]
    assert house.room("Bedroom").can_tell == ["presence"]


def test_a_pendant_that_is_pressed_again_and_again_is_never_stuck(house):
    for _ in range(1, 30):
        house.set("pendant", True, flagged_at=house.now, flag_stamp=to_ms(house.now))
        house.wait(5)
    house.wait(20)
    house.set("pendant", True, flagged_at=house.now, flag_stamp=to_ms(house.now))
    assert (len(house.told("fall")), house.told("sensor_fault")) == (2, [])


def test_a_sensor_that_is_never_quiet_is_a_fault_even_across_a_restart(house):
    for minute in range(1445):
        assert minute > 1439 or not house.room("Bedroom").faults
        house.pulse("bed", 10)
        house.wait(50)
        if minute == 700:
            house.restart(down_s=900)
    assert house.room("Bedroom").faults == {"bed": "never_quiet"}
    house.wait(300)
    faults = [(event.fault, event.active) for event in house.told("sensor_fault")]
    assert faults == [("never_quiet", True), ("never_quiet", False)]


async def test_a_wifi_node_that_is_never_quiet_is_a_fault(tmp_path, wall, monkeypatch):
    monkeypatch.setattr("ruview_actors.household.signs.RESTLESS_AFTER_S", 100)
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(105, lambda: (rig.feed("1", motion=True), rig.feed("2")))
        assert (await rig.room("1")).faults == {"1": "never_quiet"}
        assert (await rig.room("2")).faults == {}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('x = {entity = "Kitchen motion", kind = "motion"}', "not an entity's id"),
        ('x = {entity = "a.b", kind = "moton"}', "did you mean 'motion'"),
        ('3 = {entity = "a.b", kind = "motion"}', "cannot name a sensor"),
        ('x = {entity = "binary_sensor.BED", kind = "motion"}', "both binary_sensor.bed"),
    ],
)
def test_a_bad_sensor_is_an_error_at_loading(tmp_path, line, problem):
    with pytest.raises(SetupError, match=problem):
        settings_for(tmp_path, FLAT.replace("[sensors]", f"[sensors]\n{line}"))
