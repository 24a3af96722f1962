"""Days, `backtest` and `import`, from a CSV as Home Assistant exports it."""

import csv
import io
import json
import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import trio
from click.testing import CliRunner

from ruview_actors.cli.main import cli
from ruview_actors.model.times import iso_utc, to_ms
from tests.support.house import FLAT
from tests.support.rig import environment, grant_all, open_rig, settings_for

LISBON = ZoneInfo("Europe/Lisbon")
HEADER = "entity_id,state,last_changed"
NOT_UP = '[[rules]]\nname = "Not up"\nwhen = "unseen"\nroom = "Kitchen"\nbetween = "05:00-10:00"\n'


def rows_of(first, days, *, late_from=None, restless_from=None):
    """Up at about 07:30, out from 14:00 to 16:00, to bed at 22:30, and up once at night."""
    rng, rows = random.Random(0), []
    for number in range(days):
        midnight = datetime.fromisoformat(first).replace(tzinfo=LISBON) + timedelta(days=number)
        up = 450 + rng.randint(-12, 12) + 80 * (late_from is not None and number >= late_from)
        is_restless = restless_from is not None and number >= restless_from
        signs = [(up - 1, "bed"), (up, "bath"), (840, "door"), (960, "door"), (1351, "bed")]
        for minute in (130, 200, 270, 340) if is_restless else (200,):
            signs += [(minute, "bath"), (minute + 3, "bed")]
        signs += [
            (minute, "kitchen") for minute in (*range(up + 5, 840, 15), *range(961, 1350, 97))
        ]
        for minute, name in signs:
            at = (midnight + timedelta(minutes=minute)).timestamp()
            rows += [(at + 1, name, "on"), (at + 31, name, "off")]
    start = datetime.fromisoformat(first).replace(tzinfo=LISBON).timestamp()
    return [(start, name, "off") for name in ("bed", "bath", "kitchen", "door")] + sorted(rows)


def csv_of(rows):
    lines = [f"binary_sensor.{name},{state},{iso_utc(to_ms(at))}" for at, name, state in rows]
    return "\n".join([HEADER, *lines]) + "\n"


@pytest.fixture
def run(tmp_path):
    settings_for(tmp_path, FLAT + NOT_UP)

    def run(*arguments, text=None, status=0):
        if text is not None:
            (tmp_path / "h.csv").write_bytes(text.encode())
            arguments = (arguments[0], str(tmp_path / "h.csv"), *arguments[1:])
        result = CliRunner().invoke(cli, arguments, env=environment(tmp_path))
        assert result.exit_code == status, (result.output, result.exception)
        return result

    return run


def backtest(run, text, *options):
    return json.loads(run("backtest", "--json", *options, text=text).stdout)


def test_a_regular_month_across_a_clock_change_has_no_incident_and_no_unusual_day(run, tmp_path):
    result = backtest(run, csv_of(rows_of("2027-03-05", 30)))
    assert result["incidents"] == []
    assert not any(day["unusual"] for day in result["days"])
    day = result["days"][25]
    assert (day["date"], day["to_bed_at"]) == ("2027-03-30", "2027-03-30T22:30:00+01:00")
    assert "2027-03-30T07:18" <= day["up_at"] <= "2027-03-30T07:43"
    assert (day["night_bathroom_visits"], day["out_s"], day["no_data_s"]) == (1, 7200, 0)
    assert day["summary"].startswith("1 visit to the bathroom at night. Up at 07:")
    assert (result["usual"]["to_bed_at"], result["usual"]["out_s"]) == ("22:30", 7200)
    assert not (tmp_path / "history.db").exists()


@pytest.mark.parametrize(
    ("change", "words"), [("late_from", "later than the usual 07:"), ("restless_from", "4 visits")]
)
def test_a_change_of_habit_is_noticed_within_three_days(run, change, words):
    days = backtest(run, csv_of(rows_of("2027-01-01", 24, **{change: 20})))["days"]
    assert not any(day["unusual"] for day in days[:20])
    assert words in days[22]["unusual"][0]


def test_a_record_that_stops_opens_incidents_once_the_clock_runs_on(run):
    rows = rows_of("2027-01-01", 15)
    result = backtest(run, csv_of(rows), "--until", "2027-01-16T12:00")
    found = [(each["kind"], each.get("rule"), each["time"][8:13]) for each in result["incidents"]]
    assert found == [("inactivity", None, "16T05"), ("rule", "Not up", "16T10")]
    assert result["days"][-1]["up_at"] is None


def test_an_outage_is_no_data_and_no_incident(run):
    rows = rows_of("2027-01-01", 16)
    start = rows[0][0] + 13.5 * 86_400
    rows = [row for row in rows if not start <= row[0] < start + 86_400]
    for name in ("bed", "bath", "kitchen", "door"):
        rows += [(start, name, "unavailable"), (start + 86_400, name, "off")]
    result = backtest(run, csv_of(rows))
    assert result["incidents"] == []
    assert [day["no_data_s"] // 3000 for day in result["days"][12:]] == [0, 14, 14, 0]
    assert (result["days"][14]["up_at"], result["days"][14]["unusual"]) == (None, [])


def test_a_fall_sensor_falls_once_though_home_assistant_restarts(run, tmp_path):
    button = 'button = {entity = "event.button", kind = "fall"}'
    settings_for(tmp_path, FLAT.replace("[sensors]", f"[sensors]\n{button}"))
    text = f"""{HEADER}
binary_sensor.pendant,off,2027-01-01T00:00:00Z
binary_sensor.pendant,on,2027-01-01T01:00:00Z
binary_sensor.pendant,unavailable,2027-01-01T02:00:00Z
binary_sensor.pendant,on,2027-01-01T02:01:00Z
event.button,2026-12-01T00:00:00.000+00:00,2027-01-01T00:00:00Z
event.button,2027-01-01T03:00:00.000+00:00,2027-01-01T03:00:00Z
event.button,2027-01-01T04:00:00.000+00:00,2027-01-01T04:00:00Z
event.button,unavailable,2027-01-01T05:00:00Z
event.button,2027-01-01T04:00:00.000+00:00,2027-01-01T05:01:00Z
"""
    falls = [each for each in backtest(run, text)["incidents"] if each["kind"] == "fall"]
    assert [(each["node_id"], each["time"][11:13]) for each in falls] == [
        ("pendant", "01"),
        ("button", "03"),
        ("button", "04"),
    ]


def respelled(rows, spelling):
    return "\n".join(
        [HEADER]
        + [
            f"binary_sensor.{n},{s},{datetime.fromtimestamp(at, LISBON):{spelling}}"
            for at, n, s in rows
        ]
    )


ROWS = rows_of("2027-01-11", 3)
CLEAN = csv_of(ROWS)
RESAVED = {
    "grouped": csv_of(sorted(ROWS, key=lambda row: row[1])),
    "newest first": csv_of(ROWS[::-1]),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
    "title": "Mum's flat;;\n\n" + CLEAN.replace(",", ";") + ";;\n",
    "shouted": CLEAN.upper().replace(",", "\t"),
    "day first": respelled(ROWS, "%d/%m/%Y %H:%M:%S"),
    "month first": respelled(ROWS, "%m/%d/%y %I:%M:%S %p"),
    "named": respelled(ROWS, "%d-%b-%Y %H:%M:%S"),
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_file_that_was_saved_again_reads_the_same(run, name):
    assert backtest(run, RESAVED[name]) == backtest(run, CLEAN)


def test_dates_that_could_be_read_two_ways_are_asked_about(run):
    text = respelled(rows_of("2027-02-03", 2), "%d/%m/%Y %H:%M")
    assert "line 2: '03/02/2027 00:00' could" in run("backtest", text=text, status=2).stderr
    assert backtest(run, text, "--dates", "day-first")["days"][0]["date"] == "2027-02-03"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no header"),
        (f"{HEADER}\nbinary_sensor.hall,on,2027-01-01T00:00Z", "entities: binary_sensor.hall"),
        (f"{HEADER}\nbinary_sensor.bed,on,46388.5", "line 2: '46388.5' is not a date"),
        (f"{HEADER}\nbinary_sensor.bed,on,2027-01-01", "not a date with a time"),
        (f"{HEADER}\n\nbinary_sensor.bed,21.5,2027-01-01T00:00Z", "line 3: the state"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(run, text, problem):
    assert problem in run("backtest", text=text, status=2).stderr


def test_entities_that_match_no_sensor_are_named(run):
    result = run("backtest", text=CLEAN + "sensor.oven,180,2027-01-11T10:00:00Z")
    assert "no [sensors.NAME] has them: sensor.oven" in result.stderr
    assert "Mon 2027-01-11  " in result.stdout


async def test_an_import_gives_a_running_bridge_its_routine_and_its_days(tmp_path, wall, run):
    grant_all(tmp_path)
    wall.set("2027-01-15T22:40Z")
    text = csv_of(rows_of("2027-01-01", 15))

    async def command(*arguments, **options):
        return await trio.to_thread.run_sync(lambda: run(*arguments, **options))

    async with open_rig(tmp_path, wall, FLAT) as rig:
        await rig.settle()
        assert (await rig.call("home.status"))["care"]["routine"] == "learning"
        await command("import", text=text)
        household = rig.bridge.household
        await rig.until(lambda: household.snapshot(trio.current_time()).care.days_learnt, step=0.1)
        assert (await rig.call("home.status"))["care"]["routine"] == "learnt"
        stored = (await rig.call("history.days", {"since": "20d"}))["days"]
        played = json.loads((await command("backtest", "--json", text=text)).stdout)["days"]
        assert stored[1:-1] == played[1:-1]
        summary = await rig.call("history.summary", {"since": "03:00", "until": "04:00"})
        bathroom, kitchen = summary["rooms"][1:]
        assert [stay["start"] for stay in bathroom["stays"]] == ["2027-01-15T03:20+00:00"]
        assert kitchen["occupied_s"] == 0
        assert "none was new" in (await command("import", text=text)).stdout
        assert await rig.call("history.summary", {"since": "03:00", "until": "04:00"}) == summary
        assert not [event for event in await rig.events() if event.is_incident]
    async with open_rig(tmp_path, wall, FLAT) as rig:
        await rig.settle()
        assert (await rig.call("home.status"))["care"]["routine"] == "learnt"
        table = (await command("history", "--days", "--csv", "--since", "2d")).stdout
        first = next(csv.DictReader(io.StringIO(table)))
        assert (first["date"], first["to_bed_at"]) == ("2027-01-13", "2027-01-13 22:30:00")
        assert "Usual: up at 07:" in (await command("history", "--days")).stdout
        await command("purge", "--yes")
        await rig.until(
            lambda: not rig.bridge.household.snapshot(trio.current_time()).care.days_learnt, 0.1
        )
        assert (await rig.call("history.days"))["days"] == []


def test_an_import_of_what_retention_would_erase_is_refused(run):
    result = run("import", text=csv_of(rows_of("2011-01-01", 2)), status=2)
    assert "kept for the last 30 days" in result.stderr
