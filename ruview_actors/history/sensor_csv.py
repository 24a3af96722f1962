"""Reads the CSV of Home Assistant's History page, also once a spreadsheet has saved it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, tzinfo
from functools import cache
from itertools import islice
from operator import itemgetter
from pathlib import Path

from msgspec import Struct

from ruview_actors.household.playback import Change
from ruview_actors.model.text import quoted
from ruview_actors.sensing.wire.home_assistant import is_on
from ruview_actors.settings.sensors import SensorEntry, SensorKind

MAX_BYTES = 1 << 30
MAX_DAYS = 3660
_COLUMNS = ("entity_id", "state", "last_changed")
_TITLE_LINES = 20
_NO_STATE = ("unavailable", "unknown", "")
_NUMERIC_DATE = re.compile(r"(\d{1,4})[./-](\d{1,2})[./-](\d{4}|\d{1,2})\.?")
_MOMENT = re.compile(
    r"(?P<date>.+?)[T, ]+(?P<hour>\d{1,2})(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?P<half>[AP]M)?\s*(?P<offset>Z|UTC|GMT|[+-]\d\d:?\d\d)?"
)
_NAMED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_PRESS_LAG_S = 60


class SensorHistory(Struct):
    changes: list[Change]  # in order of time
    unmatched: list[str]  # entities that are no sensor
    missing: list[str]  # sensors with no row
    has_local_times: bool  # some had no offset, and were read in the home's zone


def read_sensor_history(
    path: Path, sensors: Mapping[str, SensorEntry], zone: tzinfo, day_first: bool | None
) -> SensorHistory:
    """Raises ValueError, naming the line, or OSError."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError("it is over the limit of 1 GiB; export a shorter time, or fewer entities")
    names = {sensor.entity: name for name, sensor in sensors.items()}
    unmatched: set[str] = set()
    clock, changes = _TimeReader(zone, day_first), list[Change]()
    pressed: list[tuple[int, str, str]] = []
    later: list[tuple[int, int, str]] = []  # rows whose dates wait for the order of day and month

    @cache
    def meaning(entity: str, state: str) -> tuple[str | None, bool | None]:
        entity, word = entity.strip().lower(), state.strip().lower()
        if (name := names.get(entity)) is None:
            unmatched.update({entity} - {"", _COLUMNS[0]})
            return None, None
        on = is_on(sensors[name], word.upper() if word[:1].isdigit() else word)
        if on is None and word not in _NO_STATE:
            raise ValueError(f"the state of {entity} is {quoted(state)}, and not on or off")
        return name, on

    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for line, (entity, state, moment) in _rows(file):
            try:
                name, on = meaning(entity, state)
                if name is None:
                    continue
                if (at := clock.read(moment)) is None:
                    later.append((line, len(changes), moment))
            except ValueError as error:
                raise _on_line(line, error) from None
            if on is False and state.strip()[0].isdigit():
                pressed.append((len(changes), name, state))
            changes.append((at or 0, name, on))
    for line, index, moment in later:
        try:
            if (at := clock.read(moment)) is None:
                raise ValueError(
                    f"{quoted(moment)} could have its day or its month first; "
                    "say which with --dates day-first or --dates month-first"
                )
        except ValueError as error:
            raise _on_line(line, error) from None
        changes[index] = (at, *changes[index][1:])
    changes += _presses(changes, pressed)
    found = Counter(map(itemgetter(1), changes))
    changes = _in_order(changes, {n for n in found if sensors[n].kind is SensorKind.FALL})
    if changes and changes[-1][0] - changes[0][0] > MAX_DAYS * 86_400:
        raise ValueError("it spans over the limit of 10 years; is a date wrong?")
    missing = [name for name in sensors if name not in found]
    return SensorHistory(changes, sorted(unmatched), missing, clock.has_local_times)


def _on_line(line: int, error: Exception) -> ValueError:
    return ValueError(f"line {line}: {error}")


def _rows(lines: Iterable[str]) -> Iterator[tuple[int, tuple[str, str, str]]]:
    """Each row's line and three cells, from the header on."""
    lines = iter(lines)
    for skipped, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            header = [re.sub(r"[ -]", "_", cell.strip().lower()) for cell in cells]
            if set(header).issuperset(_COLUMNS):
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                pick = itemgetter(*map(header.index, _COLUMNS))
                try:
                    for row in reader:
                        if len(row) >= len(header):
                            yield skipped + reader.line_num, pick(row)
                        elif row:
                            yield skipped + reader.line_num, pick(row + [""] * len(header))
                except csv.Error as error:
                    raise _on_line(skipped + reader.line_num, error) from None
                return
    raise ValueError(
        "it has no header with entity_id, state and last_changed; download it from "
        "Home Assistant's History page, and save it only as CSV UTF-8"
    )


class _TimeReader:
    def __init__(self, zone: tzinfo, day_first: bool | None) -> None:
        self._zone, self._day_first = zone, day_first
        self.has_local_times = False

    def read(self, text: str) -> float | None:
        """Unix seconds, or None until some date has shown whether the day or month comes first."""
        try:
            moment = datetime.fromisoformat(text) if len(text) > 15 else None
        except ValueError:
            moment = None
        if (moment := moment or self._spelled(text)) is None:
            return None
        if moment.tzinfo is None:
            moment, self.has_local_times = moment.replace(tzinfo=self._zone), True
        if not 1980 <= moment.year < 2200:
            raise ValueError(f"{quoted(text)} is in the year {moment.year}")
        return moment.timestamp()

    def _spelled(self, text: str) -> datetime | None:
        with suppress(ValueError):
            if match := _MOMENT.fullmatch(text.strip().upper()):
                if (day := self._date(match["date"])) is None:
                    return None
                hour, offset = int(match["hour"]), match["offset"] or ""
                hour = hour % 12 + 12 * (match["half"] == "PM") if match["half"] else hour
                offset = "Z" if offset.isalpha() else offset
                return datetime.fromisoformat(f"{day}T{hour:02}{match['rest']}{offset}")
        raise ValueError(
            f"{quoted(text)} is not a date with a time; write it like 2027-01-31T22:00:00Z"
        )

    def _date(self, text: str) -> date | None:
        if not (match := _NUMERIC_DATE.fullmatch(text)):
            return _named_date(text)
        first, second, last = map(int, match.groups())
        if len(match[1]) == 4:
            return date(first, second, last)
        if self._day_first is None and (max(first, second) > 12 or "." in text):
            self._day_first = second <= 12
        if self._day_first is None and first != second:
            return None
        day, month = (first, second) if self._day_first else (second, first)
        return date(last if last > 99 else 2000 + last, month, day)


@cache
def _named_date(text: str) -> date:
    for spelling in _NAMED_DATES:
        with suppress(ValueError):
            return datetime.strptime(" ".join(re.findall(r"\w+", text)), spelling).date()
    raise ValueError


def _presses(changes: list[Change], pressed: list[tuple[int, str, str]]) -> list[Change]:
    """A button's state is the time of its last press, which a restart repeats later."""
    presses: dict[tuple[str, str], Change] = {}
    for index, name, state in pressed:
        at = changes[index][0]
        if abs(at - datetime.fromisoformat(state.strip().upper()).timestamp()) < _PRESS_LAG_S:
            presses.setdefault((name, state), (at, name, True))
    return list(presses.values())


def _in_order(changes: list[Change], fall_sensors: set[str]) -> list[Change]:
    """Rows that share a time keep their order, and a fall sensor that stays on falls once."""
    own = [at for at, name, _ in changes[:1000] if name == changes[0][1]]
    if own and own[0] > own[-1]:  # it has been sorted with the newest first
        changes.reverse()
    changes.sort(key=itemgetter(0))
    fallen: set[str] = set()
    for index, (at, name, on) in enumerate(changes if fall_sensors else ()):
        if name in fall_sensors and on is not None:
            changes[index] = at, name, on and name not in fallen
            (fallen.add if on else fallen.discard)(name)
    return changes
