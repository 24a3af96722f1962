"""Each day of the home against what is usual, from the minutes in which its nodes saw movement."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta, tzinfo
from functools import reduce
from operator import or_
from typing import NamedTuple

from msgspec import Struct

from ruview_actors.household import habits
from ruview_actors.household.nights import Night, Traces, find_night
from ruview_actors.model.times import MINUTE_MS, local_time, spoken_duration
from ruview_actors.settings.layout import Layout
from ruview_actors.settings.sensors import SensorKind

HISTORY_DAYS = habits.BASELINE_DAYS + 4  # that a day is judged by
_QUIET = re.compile(rb"\x00{5,}")
_DOOR_LAG = 3  # minutes for which a sensor may stay on behind someone who has gone out
_EVENING_HOUR, _MORNING_HOUR = 18, 6
_NOTABLE_GAP_S = 1800


class Track(NamedTuple):
    """One node's minutes: a byte each, 1 or 0."""

    moved: bytes | bytearray
    watched: bytes | bytearray


class Day(Struct, kw_only=True):
    date: str
    up_at: str | None  # None: not yet, or it could not be told
    to_bed_at: str | None  # that evening, which may be past midnight
    night_bathroom_visits: int | None  # in the night that ended that morning
    out_s: int | None  # None with no door sensor
    active_s: int  # whole minutes with any movement
    no_data_s: int
    unusual: list[str]
    summary: str


class Usual(Struct, kw_only=True):
    """Medians of the last 28 days. Each is null until 7 days have given it."""

    days: int
    up_at: str | None
    to_bed_at: str | None
    night_bathroom_visits: float | None
    out_s: int | None
    active_s: int | None


def judge_days(
    tracks: Mapping[str, Track],
    first: int,
    end: int,
    layout: Layout,
    zone: tzinfo,
    until: date = date.max,
) -> tuple[list[Day], Usual]:
    """`tracks` run from the Unix minute `first` up to `end`. Days begin with the data."""
    diary = _Diary(tracks, first, end, layout, zone)
    begins = [index for track in tracks.values() if (index := track.watched.find(1)) >= 0]
    if not begins:
        return [], diary.usual()
    today, last = (
        datetime.fromtimestamp(m * 60, zone).date() for m in (first + min(begins), end - 1)
    )
    days, night = [], diary.night_before(today)
    while today <= min(last, until):
        following = diary.night_before(today + timedelta(days=1))
        days.append(diary.add(today, night, following))
        today, night = today + timedelta(days=1), following
    return days, diary.usual()


class _Diary:
    def __init__(
        self, tracks: Mapping[str, Track], first: int, end: int, layout: Layout, zone: tzinfo
    ) -> None:
        self._first, self._length, self._zone = first, end - first, zone
        inside = [node_id for node_id in tracks if layout.senses_presence(node_id)]
        doors = [node_id for node_id in tracks if layout.kinds.get(node_id) is SensorKind.DOOR]

        def of_kind(kind: str) -> list[str]:
            rooms = [room for room in layout.rooms.values() if room.kind == kind]
            return [each for each in inside if any(each in room.nodes for room in rooms)]

        def moved(node_ids: Iterable[str]) -> bytes:
            return self._any(tracks[node_id].moved for node_id in node_ids)

        bedroom, bathroom = of_kind("bedroom"), of_kind("bathroom")
        elsewhere = [node_id for node_id in inside if node_id not in bedroom]
        if not any(1 in tracks[node_id].watched for node_id in elsewhere):
            bedroom, elsewhere = [], inside
        self._active = moved(inside)
        self._door_watched = self._any(tracks[node_id].watched for node_id in doors)
        self._bathroom_watched = self._any(tracks[node_id].watched for node_id in bathroom)
        watched = self._any(tracks[node_id].watched for node_id in inside)
        out = _outings(self._active, moved(doors), watched)
        self._traces = Traces(moved(bedroom), moved(elsewhere), moved(bathroom), out, watched)
        self._series: dict[str, list[float | None]] = {
            name: [] for name in ("up", "bed", "visits", "active", "out")
        }

    def night_before(self, day: date) -> Night:
        evening = self._at(day - timedelta(days=1), _EVENING_HOUR), self._at(day, _EVENING_HOUR)
        night = find_night(self._traces, evening, (self._at(day), self._at(day, _MORNING_HOUR)))
        if night.to_bed and self._bathroom_watched.find(0, night.to_bed, night.up) >= 0:
            unwatched = self._bathroom_watched.count(0, night.to_bed, night.up)
            return night._replace(bathroom_visits=None) if unwatched > 30 else night
        return night

    def add(self, day: date, night: Night, following: Night) -> Day:
        tomorrow = day + timedelta(days=1)
        start, end = self._at(day), self._at(tomorrow)
        elapsed = end - self._at(day, clamp=False)
        active, out = self._active.count(1, start, end), self._traces.out.count(1, start, end)
        no_data_s = (elapsed - self._traces.watched.count(1, start, end)) * 60
        is_whole = no_data_s < 2 * _NOTABLE_GAP_S and end == self._at(tomorrow, clamp=False)
        has_door = self._door_watched.find(1, start, end) >= 0
        up, bed = self._clock(night.up, day), self._clock(following.to_bed, day)
        series = self._series
        series["up"].append(up)
        series["bed"].append(bed)
        series["visits"].append(night.bathroom_visits)
        series["active"].append(active if is_whole else None)
        series["out"].append(out if is_whole and has_door else None)
        unusual = [
            *habits.remarks(habits.VISITS, series["visits"]),
            *habits.remarks(habits.RISING, series["up"]),
            *(habits.remarks(habits.ACTIVITY, series["active"]) if out < 240 else ()),
            *habits.remarks(habits.BEDTIME, series["bed"]),
        ]
        visits = night.bathroom_visits
        facts = [
            visits is not None and f"{visits} visit{'s' * (visits != 1)} to the bathroom at night.",
            "No time of rising is known." if up is None else f"Up at {habits.clock(up)}.",
            out and f"Out for {spoken_duration(out * 60)}.",
            active and f"Active for {spoken_duration(active * 60)}.",
            not active and no_data_s < elapsed * 60 and "No movement was seen.",
            bed is not None and f"To bed at {habits.clock(bed)}.",
            no_data_s >= _NOTABLE_GAP_S and f"Nothing is known of {spoken_duration(no_data_s)}.",
            *(f"Unusual: {remark}" for remark in unusual),
        ]
        return Day(
            date=day.isoformat(),
            up_at=self._time(night.up),
            to_bed_at=self._time(following.to_bed),
            night_bathroom_visits=visits,
            out_s=out * 60 if has_door else None,
            active_s=active * 60,
            no_data_s=no_data_s,
            unusual=unusual,
            summary=" ".join(fact for fact in facts if isinstance(fact, str)),
        )

    def usual(self) -> Usual:
        up, bed, visits, active, out = map(habits.usual, self._series.values())
        whole = self._series["active"][-habits.BASELINE_DAYS :]
        return Usual(
            days=sum(each is not None for each in whole),
            up_at=None if up is None else habits.clock(up),
            to_bed_at=None if bed is None else habits.clock(bed),
            night_bathroom_visits=visits,
            out_s=None if out is None else round(out * 60),
            active_s=None if active is None else round(active * 60),
        )

    def _any(self, tracks: Iterable[bytes | bytearray]) -> bytes:
        return reduce(or_, map(int.from_bytes, tracks), 0).to_bytes(self._length)

    def _at(self, day: date, hour: int = 0, *, clamp: bool = True) -> int:
        """The place in the traces of an hour by the home's clock."""
        moment = datetime(day.year, day.month, day.day, hour, tzinfo=self._zone)
        index = int(moment.timestamp()) // 60 - self._first
        return min(max(0, index), self._length) if clamp else index

    def _clock(self, index: int | None, day: date) -> int | None:
        """Minutes by the clock since `day` began, so that a clock change is no change of habit."""
        if index is None:
            return None
        moment = datetime.fromtimestamp((self._first + index) * 60, self._zone)
        return (moment.date() - day).days * 1440 + moment.hour * 60 + moment.minute

    def _time(self, index: int | None) -> str | None:
        return None if index is None else local_time((self._first + index) * MINUTE_MS, self._zone)


def _outings(active: bytes, door: bytes, watched: bytes) -> bytes:
    """From one movement of the door to another, or to the present, with none inside between."""
    out = bytearray(len(active))
    for match in _QUIET.finditer(active):
        start, end = match.span()
        left = door.find(1, max(0, start - _DOOR_LAG), end)
        if left < 0 or out.find(1, max(0, left - 1), end) >= 0:  # by that one she came in
            continue
        back = end if end == len(active) else door.rfind(1, left, end + 2)
        left, back = max(left, start), min(back, end)
        if back - left >= 5:
            out[left:back] = watched[left:back]
    return bytes(out)
