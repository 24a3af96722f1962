"""What a room's minutes add up to."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import trio
from msgspec import UNSET, Struct, UnsetType

from ruview_actors.history import series
from ruview_actors.history.journal import Tally
from ruview_actors.history.minutes import WIDTH, Figure
from ruview_actors.history.period import Period
from ruview_actors.history.rooms import Room
from ruview_actors.settings.recording import EventKind

_WHOLE = series.marker(lambda seconds: seconds >= 60)
_SHORT = series.marker(lambda seconds: seconds < 60)
_NONE = series.marker(lambda seconds: seconds == 0)
_UNKNOWN = b"\0"
_MARK_OR_UNKNOWN = _UNKNOWN + series.MARK * 255
_BLANK_OR_UNKNOWN = _UNKNOWN + series.BLANK * 255


class Gap(Struct, gc=False):
    """Whole minutes in which `no_data_s` seconds are missing."""

    start: str
    end: str
    no_data_s: int
    reason: Literal["not_recording", "sensors_silent"]  # of most of it


class Stillness(Struct, gc=False):
    start: str
    duration_s: int


class RateRange(Struct, gc=False):
    """Of the means of single minutes."""

    min: int
    mean: float
    max: int
    minutes: int


class RoomSummary(Struct, kw_only=True):
    room: str
    node_count: int
    occupied_s: int
    empty_s: int
    no_data_s: int
    partial_s: int | UnsetType = UNSET  # some of its nodes had no data, while others had
    moving_s: int
    visits: int
    longest_stillness: Stillness | None
    breathing_rate_bpm: RateRange | UnsetType | None = UNSET  # absent if withheld
    heartrate_bpm: RateRange | UnsetType | None = UNSET
    gap_count: int
    gaps: list[Gap]  # the longest
    # Shares of each part of the summary's `series_edges`, rounded up.
    occupied_pct: list[int]
    moving_pct: list[int]
    no_data_pct: list[int]


class Rates:
    def __init__(self) -> None:
        self._least, self._greatest, self._total, self._minutes = 255, 0, 0, 0

    def add(self, means: bytes) -> None:
        if means := means.translate(None, _UNKNOWN):
            least, greatest = series.value_range(means)
            self._least, self._greatest = min(self._least, least), max(self._greatest, greatest)
            self._total += series.total(means)
            self._minutes += len(means)

    def range(self) -> RateRange | None:
        if not self._minutes:
            return None
        mean = round(self._total / self._minutes, 1)
        return RateRange(self._least, mean, self._greatest, self._minutes)


class RoomMinutes:
    """Each minute's largest figures among a room's nodes.

    It works on the loop, yielding between steps: a thread would hold the GIL for longer.
    """

    _SECONDS = (Figure.KNOWN, Figure.OCCUPIED, Figure.MOVING, Figure.STILL)

    def __init__(self, room: Room, period: Period) -> None:
        self._room = room
        self._period = period
        self._seconds: dict[Figure, bytes] = {}
        self._known_by_all = b""
        self._rates: dict[Figure, Rates] = {}

    async def add(self, minutes: bytes, rates: Sequence[Figure]) -> None:
        own = {figure: minutes[figure::WIDTH] for figure in self._SECONDS}
        if not self._seconds:
            self._seconds, self._known_by_all = own, own[Figure.KNOWN]
        else:
            self._known_by_all = series.smaller(self._known_by_all, own[Figure.KNOWN])
            for figure, seconds in own.items():
                await trio.lowlevel.checkpoint()
                self._seconds[figure] = series.larger(self._seconds[figure], seconds)
        for figure in rates:
            await trio.lowlevel.checkpoint()
            self._rates.setdefault(figure, Rates()).add(minutes[figure::WIDTH])

    async def summarise(
        self, edges: Sequence[int], recording: bytes, tallies: Sequence[Tally], most_gaps: int
    ) -> RoomSummary:
        period, known = self._period, self._seconds[Figure.KNOWN]
        spans = [period.seconds(first, end) for first, end in pairwise(edges)]
        # A reading counts for its whole second before that second is over, hence the limits.
        known_s = await self._parts(known, edges, spans)
        occupied_s = await self._parts(self._seconds[Figure.OCCUPIED], edges, known_s)
        moving_s = await self._parts(self._seconds[Figure.MOVING], edges, occupied_s)
        visits = max(self._runs_of_occupancy(), _stays(self._room, tallies))
        await trio.lowlevel.checkpoint()
        stillness = self._longest_stillness()
        await trio.lowlevel.checkpoint()
        gap_count, gaps = self._gaps(recording, most_gaps)
        rates = {figure: rates.range() for figure, rates in self._rates.items()}
        several = len(self._room.nodes) > 1
        return RoomSummary(
            room=self._room.name,
            node_count=len(self._room.nodes),
            occupied_s=sum(occupied_s),
            empty_s=sum(known_s) - sum(occupied_s),
            no_data_s=sum(spans) - sum(known_s),
            partial_s=series.total(known) - series.total(self._known_by_all) if several else UNSET,
            moving_s=sum(moving_s),
            visits=visits,
            longest_stillness=stillness,
            breathing_rate_bpm=rates.get(Figure.BREATHING, UNSET),
            heartrate_bpm=rates.get(Figure.HEART_RATE, UNSET),
            gap_count=gap_count,
            gaps=gaps,
            occupied_pct=_shares(occupied_s, spans),
            moving_pct=_shares(moving_s, spans),
            no_data_pct=_shares([a - b for a, b in zip(spans, known_s, strict=True)], spans),
        )

    async def _parts(self, seconds: bytes, edges: Sequence[int], limits: list[int]) -> list[int]:
        await trio.lowlevel.checkpoint()
        return [
            min(limit, series.total(self._period.cut(seconds, first, end)))
            for (first, end), limit in zip(pairwise(edges), limits, strict=True)
        ]

    def _runs_of_occupancy(self) -> int:
        """Only a minute that every node saw empty ends a visit, so a gap does not."""
        occupied = self._seconds[Figure.OCCUPIED].translate(_MARK_OR_UNKNOWN)
        seen = series.merged(occupied, self._known_by_all.translate(_BLANK_OR_UNKNOWN))
        return (series.BLANK + seen.translate(None, _UNKNOWN)).count(series.BLANK + series.MARK)

    def _longest_stillness(self) -> Stillness | None:
        """Whole minutes that were occupied and watched throughout, so a gap ends it."""
        seconds = self._seconds
        marks = series.masked(
            seconds[Figure.OCCUPIED].translate(_WHOLE),
            seconds[Figure.STILL].translate(_WHOLE),
            seconds[Figure.MOVING].translate(_NONE),
        )
        if (run := series.longest_run(marks)) is None:
            return None
        first, end = run
        return Stillness(self._period.time(self._period.kept + first), (end - first) * 60)

    def _gaps(self, recording: bytes, most: int) -> tuple[int, list[Gap]]:
        period, known = self._period, self._seconds[Figure.KNOWN]
        marks = known.translate(_SHORT)
        if known and known[-1] >= period.seconds(period.end - 1, period.end):
            marks = marks[:-1] + series.BLANK
        lead = period.kept - period.first
        # The minutes before any data join the gap that follows them, if there is one.
        rest = marks.lstrip(series.MARK) if lead else marks
        start = period.end - len(rest)
        runs = [(period.first, start)] if lead else []
        lengths = series.run_lengths(rest)
        count = len(runs) + len(lengths)
        runs += [(start + a, start + b) for a, b in series.find_runs(rest, lengths[:most])]
        runs.sort(key=lambda run: run[0] - run[1])
        return count, [self._gap(first, end, recording) for first, end in runs[:most]]

    def _gap(self, first: int, end: int, recording: bytes) -> Gap:
        period = self._period
        span = period.seconds(first, end)
        missing = span - series.total(period.cut(self._seconds[Figure.KNOWN], first, end))
        unrecorded = span - series.total(period.cut(recording, first, end))
        return Gap(
            period.time(first),
            period.time(end),
            missing,
            "not_recording" if 2 * unrecorded >= missing else "sensors_silent",
        )


def _stays(room: Room, tallies: Sequence[Tally]) -> int:
    """By the room's own events, which also tell apart two visits within a minute or two."""
    own = {tally.kind: tally for tally in tallies if tally.subject.nodes == room.nodes}
    arrived, left = own.get(EventKind.ARRIVED), own.get(EventKind.LEFT)
    was_under_way = left and not (arrived and arrived.first_ms <= left.first_ms)
    return (arrived.count if arrived else 0) + bool(was_under_way)


def _shares(parts: Sequence[int], spans: Sequence[int]) -> list[int]:
    return [-(-100 * part // span) for part, span in zip(parts, spans, strict=True)]
