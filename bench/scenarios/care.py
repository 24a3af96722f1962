"""Care in real homes.

Two public records: 30 days from CASAS (Cook, Crandall, Thomas and Krishnan), with its own labels,
and 116 from HomeAssist (Consel, Dupuy and Sauzéon). Both are of motion sensors, and hold no real
emergency. The defaults were chosen on these same two, so expect others to do worse.
Add `--homes FOLDER`, which holds `casas*/events.txt.gz` and `homeassist*/dataset.csv.gz`.

Scoring starts after 14 days, and every incident counts as false. For the delay, the record is cut
after each of 1,000 random five-minute spells of activity that have no door in them or in the spell
before. A change of habit is laid over three days from each start: the morning is moved 80 minutes
later, or three visits are added to the night. The time of the backtest is that of the processor.
"""

import copy
import random
import statistics
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from click.testing import CliRunner

from bench.harness import Bench
from bench.homes import RealHome, real_homes
from bench.results import Row, at_least, at_most, under
from ruview_actors.cli.backtest import backtest
from ruview_actors.household.days import Day
from ruview_actors.household.machine import Machine
from ruview_actors.household.playback import Change, days_of, incidents_of, play
from ruview_actors.model.events import EventKind
from ruview_actors.model.times import iso_utc, to_ms
from ruview_actors.settings.resolved import Settings, load_settings
from ruview_actors.settings.sensors import SensorKind

DAY_S, SPELL_S, UNSCORED_DAYS = 86_400, 300, 14
_STATES = {True: "on", False: "off", None: "unavailable"}
PATIENCES = (0.7, 0.85, 1, 1.2)


def run(bench: Bench) -> Iterator[Row]:
    homes = dict(real_homes(bench.homes)) if bench.homes else {}
    if not homes:
        raise RuntimeError("give the folder of real homes with --homes")
    for name, home in homes.items():
        for patience in PATIENCES:
            settings = _settings(home, patience)
            false, delay_h = _false_alerts(settings, home), _delay_h(settings, home, bench)
            if patience == 1:
                most_h = 3 if name.startswith("casas") else 4.5
                yield Row(f"{name}: false alerts a day", false, "", at_most(0.05))
                yield Row(f"{name}: mean delay", delay_h, "h", at_most(most_h))
            else:
                note = f"{false:.3f} false alerts a day"
                yield Row(f"{name}: mean delay at patience {patience}", delay_h, "h", note=note)
        yield from _days(name, _settings(home, 1), home)
    yield _year(max(homes.values(), key=lambda home: len(home.changes) / _length_days(home)), bench)


def _settings(home: RealHome, patience: float) -> Settings:
    with tempfile.TemporaryDirectory() as directory:
        config = f"{home.config()}\n[inactivity]\npatience = {patience}"
        Path(directory, "config.toml").write_text(config)
        return load_settings({"RUVIEW_HOME": directory})


def _length_days(home: RealHome) -> float:
    return (home.changes[-1][0] - home.changes[0][0]) / DAY_S


def _false_alerts(settings: Settings, home: RealHome) -> float:
    scored_ms = to_ms(home.changes[0][0] + UNSCORED_DAYS * DAY_S)
    incidents = incidents_of(settings, home.changes, home.changes[-1][0])
    count = sum(incident.timestamp_ms >= scored_ms for incident in incidents)
    return count / (_length_days(home) - UNSCORED_DAYS)


def _delay_h(settings: Settings, home: RealHome, bench: Bench) -> float:
    changes, kinds = home.changes, settings.layout.kinds
    doors = {at // SPELL_S for at, name, _ in changes if kinds[name] is SensorKind.DOOR}
    scored_at = changes[0][0] + UNSCORED_DAYS * DAY_S
    spells = {at // SPELL_S for at, _, on in changes if on and at >= scored_at}
    spells -= doors | {spell + 1 for spell in doors}
    machine, played, delays = Machine(settings, changes[0][0], views=False), 0, []
    for spell in sorted(random.Random(0).choices(sorted(spells), k=bench.count(1000))):
        cut_at = (spell + 1) * SPELL_S
        cut = bisect_left(changes, cut_at, key=lambda change: change[0])
        play(machine, settings, changes[played:cut], lambda _: None)
        played = cut
        silent = copy.deepcopy(
            machine, {id(settings): settings, id(settings.config): settings.config}
        )
        silent.advance(cut_at + 3 * DAY_S)
        events = [event for _, event in silent.take_output().events]
        (incident,) = (event for event in events if event.kind is EventKind.INACTIVITY)
        delays.append(incident.timestamp_ms / 1000 - cut_at)
    return statistics.fmean(delays) / 3600


def _days(name: str, settings: Settings, home: RealHome) -> Iterator[Row]:
    days, _ = days_of(settings, home.changes, home.changes[-1][0])
    if labelled := [day for day in days if day.date in home.risings]:
        near = sum(abs(_unix(day.up_at) - home.risings[day.date]) <= 1800 for day in labelled)
        measure = f"{name}: rising within 30 minutes of the label"
        yield Row(measure, 100 * near / len(labelled), "%", at_least(90), f"{len(labelled)} days")
    scored = days[UNSCORED_DAYS:]
    unusual = 100 * sum(bool(day.unusual) for day in scored) / len(scored)
    yield Row(f"{name}: days called unusual", unusual, "%", at_most(5), f"{len(scored)} days")
    for change, word, alter in (
        ("rising 80 minutes later", "later", _rising_later),
        ("three more night visits", "bathroom", _more_visits),
    ):
        starts = range(UNSCORED_DAYS, len(days) - 3, 1 if len(days) < 40 else 3)
        noticed = sum(_is_noticed(settings, home, days, i, word, alter) for i in starts)
        measure = f"{name}: {change}, noticed within three days"
        yield Row(measure, 100 * noticed / len(starts), "%", at_least(90), f"{len(starts)} starts")


Alter = Callable[[list[Change], Day, Day, RealHome], list[Change]]


def _is_noticed(
    settings: Settings, home: RealHome, days: list[Day], start: int, word: str, alter: Alter
) -> bool:
    until_at = _unix(days[start + 3].date + "T00:00Z")
    changes = [change for change in home.changes if change[0] < until_at]
    for index in range(start, start + 3):
        changes = alter(changes, days[index - 1], days[index], home)
    altered, _ = days_of(settings, sorted(changes, key=lambda change: change[0]), until_at)
    return any(word in remark for day in altered[start : start + 3] for remark in day.unusual)


def _rising_later(changes: list[Change], _: Day, day: Day, __: RealHome) -> list[Change]:
    """The morning moves as a whole, over the 80 minutes that follow it."""
    up_at = _unix(day.up_at) - 60
    return [(at + 4800 * (up_at <= at < up_at + 4 * 3600), name, on) for at, name, on in changes]


def _more_visits(changes: list[Change], before: Day, day: Day, home: RealHome) -> list[Change]:
    if not (before.to_bed_at and day.up_at):
        return changes
    bed_at, up_at = _unix(before.to_bed_at), _unix(day.up_at)
    bath, bed = (next(n for n, r in home.rooms.items() if r == x) for x in ("Bathroom", "Bedroom"))
    steps = ((0, bath, True), (150, bath, False), (160, bed, True), (190, bed, False))
    awake = [at for at, name, _ in changes if bed_at < at < up_at and name != bed]
    for _ in range(3):  # each in the middle of the longest sleep that is left
        start, end = max(pairwise(sorted([bed_at, *awake, up_at])), key=lambda run: run[1] - run[0])
        awake.append(at := (start + end) / 2)
        changes = changes + [(at + after_s, name, on) for after_s, name, on in steps]
    return changes


def _year(home: RealHome, bench: Bench) -> Row:
    """The busiest home, repeated, through the command."""
    period_s, days = -(-_length_days(home) // 1) * DAY_S, bench.count(365)
    rows = [
        f"binary_sensor.{name.lower()},{_STATES[on]},{iso_utc(to_ms(at + lap * period_s))}"
        for lap in range(int(days * DAY_S // period_s) + 1)
        for at, name, on in home.changes
        if at + lap * period_s < home.changes[0][0] + days * DAY_S
    ]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "config.toml").write_text(home.config())
        file = Path(directory, "history.csv")
        file.write_text("\n".join(["entity_id,state,last_changed", *rows]))
        began = time.process_time()
        result = CliRunner().invoke(backtest, [str(file), "--json"], env={"RUVIEW_HOME": directory})
        seconds = time.process_time() - began
    if result.exit_code:
        raise RuntimeError(result.output) from result.exception
    return Row("Backtest of a year", seconds, "s", under(10), f"{len(rows):,} rows")


def _unix(iso_time: str | None) -> float:
    return datetime.fromisoformat(iso_time).timestamp() if iso_time else 0
