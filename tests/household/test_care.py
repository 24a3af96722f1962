import attrs
import pytest

from ruview_actors.access.switches import Switch
from ruview_actors.household.memory import Erasure
from ruview_actors.model.errors import SetupError
from ruview_actors.model.times import iso_utc, local_time, to_ms
from tests.support.house import FLAT, House
from tests.support.rig import grant_all, open_rig, settings_for

HOUR = 3600


def rule(**keys):
    lines = [f'{key.rstrip("_")} = "{value}"' for key, value in ({"name": "R"} | keys).items()]
    return "\n[[rules]]\n" + "\n".join(lines) + "\n"


def house_with(tmp_path, start="2027-01-10T08:00Z", **keys):
    return House(tmp_path, FLAT + "[inactivity]\nenabled = false\n" + rule(**keys), start)


def times(house, kind="rule"):
    zone = house.settings.time_zone
    return [local_time(e.timestamp_ms, zone, "minutes")[8:16] for e in house.told(kind)]


def live(house, days):
    """From 08:00: about every 40 minutes until 22:40, with one visit to the bathroom at night."""
    for _ in range(days):
        for _ in range(22):
            house.pulse("kitchen", 20)
            house.wait(2380)
        house.pulse("bed", 20)
        house.wait(4 * HOUR - 20)
        house.pulse("bath", 20)
        house.pulse("bed", 20)
        house.wait(5 * HOUR + 1160)


def away(house):
    house.machine.set_away(Switch(iso_utc(to_ms(house.now))), house.now)
    house.wait(0)


def test_until_it_has_learnt_the_limit_is_cautious_and_it_says_so(tmp_path):
    house = House(tmp_path)
    house.pulse("bath")
    house.wait(48 * HOUR)
    (incident,) = house.told("inactivity")
    assert times(house, "inactivity") == ["10T20:00"]
    assert incident.message == (
        "No movement since 08:00, last in Bathroom. That is 12 h. The routine here is still "
        "being learnt (0 of 10 days), so the limit is a fixed 12 h."
    )
    assert (incident.room, incident.last_seen.room) == ("Bathroom", "Bathroom")


def test_a_learnt_routine_is_quick_by_day_patient_by_night_and_outlives_a_restart(tmp_path):
    house = House(tmp_path)
    live(house, 12)
    house.restart(down_s=20)
    live(house, 1)
    assert house.told("inactivity") == []
    house.pulse("kitchen")
    house.wait(HOUR)
    house.restart(down_s=5)
    house.wait(HOUR)
    house.restart(down_s=5)
    house.wait(20 * HOUR)
    (incident,) = house.told("inactivity")
    assert times(house, "inactivity") == ["23T09:30"]
    assert "last in Kitchen" in incident.message
    assert "up to 40 min as a rule" in incident.message


@pytest.mark.parametrize("sensor", ["radar", "bath"])
def test_a_sensor_that_stays_on_is_no_sign_of_life(tmp_path, sensor):
    house = House(tmp_path)
    house.set(sensor, True)
    house.wait(13 * HOUR)
    assert len(house.told("inactivity")) == 1


@pytest.mark.parametrize("other", [True, False])
def test_a_fan_hides_a_silence_for_only_a_day_and_its_stopping_is_none(tmp_path, other):
    house = House(tmp_path)
    if other:
        house.pulse("bath")
    for _ in range(25 * 30):
        house.pulse("bed", 20)
        house.wait(100)
        if not other and house.room("Bedroom").faults:
            break
    house.wait(HOUR)
    assert times(house, "inactivity") == ["11T08:00"] * other


def test_an_outing_is_allowed_but_not_for_ever(tmp_path):
    house = House(tmp_path)
    live(house, 12)
    house.pulse("kitchen")
    house.pulse("door")
    house.wait(11 * HOUR)
    assert house.told("inactivity") == []
    house.wait(2 * HOUR)
    (incident,) = house.told("inactivity")
    assert "since the door moved at 08:00" in incident.message


def test_coming_in_is_no_outing(tmp_path):
    house = House(tmp_path)
    live(house, 12)
    house.set("door", True)
    house.pulse("kitchen")
    house.set("door", False)
    house.wait(2 * HOUR)
    assert len(house.told("inactivity")) == 1


def test_someone_who_answers_the_door_and_goes_to_another_room_is_in(tmp_path):
    house = house_with(tmp_path, when="stays", room="Bathroom", for_="45m")
    house.pulse("kitchen")
    house.pulse("door")
    house.wait(20)
    house.pulse("bath")
    house.wait(HOUR)
    assert times(house) == ["10T08:45"]


def test_with_no_door_it_allows_that_they_may_be_out(tmp_path):
    house = House(tmp_path, FLAT.replace('kind = "door"', 'kind = "motion"'))
    house.pulse("bath")
    house.wait(13 * HOUR)
    assert "they may be out" in house.told("inactivity")[0].message


def test_an_outage_is_no_silence(tmp_path):
    house = House(tmp_path)
    live(house, 12)
    house.pulse("kitchen")
    house.restart(down_s=16 * HOUR)
    house.wait(4 * HOUR)
    assert house.told("inactivity") == []
    house.wait(12 * HOUR)
    assert "Nothing was watching for 16 h" in house.told("inactivity")[0].message


@pytest.mark.parametrize("cause", ["alert", "outage", "one sensor", "pause", "away"])
def test_what_is_not_routine_is_not_learnt(tmp_path, cause):
    house = House(tmp_path)
    live(house, 12)
    house.pulse("kitchen", 20)
    if cause == "outage":
        house.restart(down_s=HOUR)
    elif cause == "one sensor":
        house.set("bed", None)
    elif cause == "pause":
        house.machine.pause(house.now)
    elif cause == "away":
        away(house)
    house.wait(3 * HOUR if cause == "alert" else 1.3 * HOUR)
    if cause == "pause":
        house.machine.resume(house.now)
        house.repeat_states()
    house.pulse("kitchen")
    house.set("bed", False)
    while house.now % 86_400 != 8 * HOUR:
        house.wait(min(1000, (8 * HOUR - house.now) % 86_400))
        house.pulse("kitchen", 0)
    house.events.clear()
    house.wait(3 * HOUR)
    assert "up to 40 min" in house.told("inactivity")[0].message


def test_a_new_habit_stops_alerting_but_one_emergency_changes_nothing(tmp_path):
    house = House(tmp_path)
    live(house, 12)
    for _ in range(12):
        house.pulse("kitchen", 0)
        house.wait(1.9 * HOUR)
        while house.now % 86_400 != 8 * HOUR:
            house.pulse("kitchen", 0)
            house.wait(min(2400, (8 * HOUR - house.now) % 86_400))
        house.restart()
    assert [time[3:] for time in times(house, "inactivity")] == ["09:30", "09:30", "09:39", "09:48"]


def test_away_holds_back_until_she_is_sensed_again(tmp_path):
    house = House(tmp_path, FLAT + rule(when="unseen", between="05:00-10:00"))
    house.pulse("kitchen")
    away(house)
    house.wait(600)
    house.pulse("kitchen")  # she has yet to leave
    house.wait(72 * HOUR)
    assert house.machine.snapshot.care.away
    house.pulse("kitchen")
    house.wait(13 * HOUR)
    kinds = ("away", "away_ended", "inactivity", "rule")
    assert [e.kind for e in house.events if e.kind in kinds] == list(kinds[:3])


def test_a_purge_erases_the_routine_and_where_she_was(tmp_path):
    house = House(tmp_path)
    live(house, 12)
    house.machine.erase(Erasure(None, to_ms(house.now)))
    house.restart()
    house.wait(13 * HOUR)
    (incident,) = house.told("inactivity")
    assert incident.message.startswith("No movement since watching began at 08:00.")
    assert "(0 of 10 days)" in incident.message


def test_the_routine_is_kept_no_longer_than_history(tmp_path):
    house = House(tmp_path, FLAT + "[history]\nretention_days = 3")
    live(house, 6)
    assert house.machine.snapshot.care.days_learnt == 4
    house.machine.expire(house.now + 72 * HOUR)
    house.restart()
    assert house.machine.snapshot.care.days_learnt == 0


def test_stays_fires_for_someone_whom_the_sensor_has_lost(tmp_path):
    house = house_with(tmp_path, when="stays", room="bathroom", for_="45m")
    house.pulse("bath")
    house.wait(600)
    house.pulse("bath")
    house.restart(down_s=30)
    house.wait(HOUR)
    house.restart()
    house.wait(HOUR)
    assert times(house) == ["10T08:45"]
    assert house.told("rule")[0].message.startswith("R: in Bathroom since 08:00 (46 min), and")


@pytest.mark.parametrize("then", ["bed", "door", "radar"])
def test_stays_ends_with_a_sign_elsewhere(tmp_path, then):
    house = house_with(tmp_path, when="stays", room="Bathroom", for_="45m")
    house.pulse("bath")
    house.wait(2000)
    house.pulse(then)
    house.wait(2 * HOUR)
    assert times(house) == []


def test_stays_ends_for_someone_whom_a_radar_elsewhere_never_let_go(tmp_path):
    house = house_with(tmp_path, when="stays", room="Bathroom", for_="45m")
    house.set("radar", True)
    house.wait(60)
    house.pulse("bath")
    house.wait(2 * HOUR)
    assert times(house) == []


def test_unseen_fires_on_each_morning_that_she_is_not_up_across_a_clock_change(tmp_path):
    keys = {"when": "unseen", "room": "Kitchen", "between": "05:00-10:00"}
    house = house_with(tmp_path, "2027-03-26T04:00Z", **keys)
    house.until("2027-03-26T09:59Z")
    house.pulse("kitchen")
    house.until("2027-03-27T07:00Z")
    house.pulse("bed")
    house.until("2027-03-28T08:59Z")
    house.restart(down_s=120)
    house.until("2027-03-29T12:00Z")
    assert times(house) == ["27T10:00", "28T10:01", "29T10:00"]


def test_time_counts_only_between_the_hours_across_midnight(tmp_path):
    house = house_with(tmp_path, when="unseen", for_="3h", between="22:00-06:00")
    house.pulse("bed")
    house.until("2027-01-11T23:30Z")
    house.pulse("bed")
    house.until("2027-01-12T12:00Z")
    assert times(house) == ["11T01:00", "12T02:30"]


def test_still_counts_from_the_last_movement(tmp_path):
    house = house_with(tmp_path, when="still", room="Kitchen", for_="1h")
    house.set("radar", True)
    house.wait(1800)
    house.pulse("kitchen")
    house.wait(5 * HOUR)
    assert times(house) == ["10T09:30"]


def test_opens(tmp_path):
    house = house_with(tmp_path, when="opens", sensor="door", between="23:00-05:00")
    for moment in ("10T22:58", "10T23:30", "11T02:00", "11T05:01"):
        house.until(f"2027-01-{moment}Z")
        house.pulse("door")
        house.restart()
    assert times(house) == ["10T23:30", "11T02:00"]
    assert house.told("rule")[1].message == "R: door opened at 02:00."


def test_a_door_that_is_left_open(tmp_path):
    house = house_with(tmp_path, when="opens", sensor="door", for_="10m")
    house.pulse("door", 300)
    house.wait(HOUR - 300)
    house.pulse("door", HOUR)
    assert times(house) == ["10T09:10"]


def test_a_rule_whose_sensors_are_silent_says_so(tmp_path):
    house = house_with(tmp_path, when="unseen", room="Bedroom", for_="2h")
    house.set("bed", None)
    house.wait(3 * HOUR)
    assert house.machine.snapshot.care.unjudged_rules == ["R"]
    house.set("bed", False)
    house.wait(HOUR)
    assert [(e.fault, e.active) for e in house.told("sensor_fault")] == [
        ("rule_blind", True),
        ("rule_blind", False),
    ]
    assert times(house) == []


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"when": "stays", "room": "Batroom", "for_": "1h"}, "no room 'Batroom'"),
        ({"when": "stays", "for_": "1h"}, "needs a room"),
        ({"when": "still"}, "needs a time"),
        ({"when": "unseen"}, "needs for, between"),
        ({"when": "unseen", "for_": "45"}, "not a duration"),
        ({"when": "unseen", "for_": "6h", "between": "05:00-10:00"}, "could never fire"),
        ({"when": "unseen", "between": "5-10"}, "not a time of day"),
        ({"when": "opens", "sensor": "bed"}, "no door 'bed'"),
        ({"when": "opens"}, "takes a sensor"),
    ],
)
def test_an_impossible_rule_is_an_error_at_loading(tmp_path, keys, problem):
    with pytest.raises(SetupError, match=problem):
        settings_for(tmp_path, FLAT + rule(**keys))


BATHROOM = '[rooms.Bathroom]\nnodes = ["1"]\n'
STAYS = rule(when="stays", room="Bathroom", for_="2m")


async def test_a_rule_opens_a_stored_incident_from_wifi_frames_despite_a_crash(tmp_path, wall):
    grant_all(tmp_path)
    async with open_rig(tmp_path, wall, BATHROOM + STAYS) as rig:
        await rig.run(50, lambda: rig.feed("1", motion=True))
        await rig.crash("household")
        await rig.run(80, lambda: rig.feed("1", False))
        await rig.settle()
        (incident,) = (await rig.call("home.status"))["open_events"]
        assert (incident["kind"], incident["rule"]) == ("rule", "R")
        assert incident["time"].startswith("2027-01-10T12:02:0")


async def test_stays_fires_for_someone_who_is_still_from_the_first_frame(tmp_path, wall):
    async with open_rig(tmp_path, wall, BATHROOM + STAYS) as rig:
        await rig.run(130, lambda: rig.feed("1"))
        assert len(await rig.events("rule")) == 1
        await rig.run(40, lambda: rig.feed("1", False))
        stay = (await rig.events("left"))[0].stay
        assert (stay.start, stay.duration_s) == ("2027-01-10T12:00:00+00:00", 130)


async def test_new_rooms_and_rules_are_followed_with_no_gap(tmp_path, wall):
    async with open_rig(tmp_path / "home", wall, BATHROOM) as rig:
        await rig.run(50, lambda: (rig.feed("1", motion=True), rig.feed("2")))
        before = await rig.room("Bathroom")
        new = settings_for(tmp_path / "new", BATHROOM + '[rooms.Hall]\nnodes = ["3"]\n' + STAYS)
        for name in ("config", "layout"):
            object.__setattr__(rig.settings, name, getattr(new, name))
        rig.bridge.household.reconfigure()
        assert await rig.room("Bathroom") == before
        assert (await rig.room("Hall")).state == "unknown"
        await rig.run(130, lambda: (rig.feed("1"), rig.feed("2", False), rig.feed("3", False)))
        kinds = [kind for kind in await rig.kinds() if kind != "primitive"]
        assert kinds == ["arrived", "arrived", "left", "rule"]


async def test_a_pause_that_keeps_falls_lets_nothing_else_through(tmp_path, wall):
    async with open_rig(tmp_path, wall, BATHROOM + STAYS) as rig:
        await rig.run(5, lambda: rig.feed("1", motion=True))
        await rig.settle()
        known = len(await rig.kinds())
        await rig.set_policy({"pause": attrs.asdict(Switch.from_now(HOUR, keep_falls=True))})
        await rig.run(130, lambda: rig.feed("1"))
        await rig.run(5, lambda: rig.feed("1", fall=True))
        assert (await rig.room("Bathroom")).state == "unknown"
        assert (await rig.kinds())[known:] == ["paused", "fall"]
