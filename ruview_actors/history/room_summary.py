"""What a room's minutes add up to."""

import heapq
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import Literal

import trio
from msgspec import UNSET, Struct, UnsetType

from ruview_actors.history.journal import EventCount, Pause
from ruview_actors.history.minutes import SECONDS, WIDTH, Figure
from ruview_actors.history.period import Period
from ruview_actors.model.events import EventKind
from ruview_actors.settings.layout import Room

# Tables for `bytes.translate`, from a minute's seconds to a flag. A month is 43,200 minutes, and a
# loop over them in Python would be most of a summary's time.
_NONE, _SOME = bytes(s == 0 for s in range(256)), bytes(s > 0 for s in range(256))
_WHOLE, _SHORT = bytes(s == 60 for s in range(256)), bytes(s < 60 for s in range(256))


class Gap(Struct, gc=False):
    """Whole minutes in which `no_data_s` seconds are missing."""

    start: str
    end: str
    no_data_s: int
    reason: Literal["paused", "not_recording", "sensors_silent", "not_granted"]  # of most of it


class Stillness(Struct, gc=False):
    start: str
    duration_s: int


class Visit(Struct, gc=False):
    """Whole minutes, in which the room was occupied for `duration_s` seconds."""

    start: str
    end: str
    duration_s: int


class RateRange(Struct, gc=False):
    """Of the means of single minutes."""

    min: int
    mean: float
    max: int
    minutes: int


class RoomSummary(Struct, kw_only=True):
    room: str
    partial: bool  # it is of only some of the room's nodes
    node_count: int
    occupied_s: int
    empty_s: int  # only time in which every node said nobody
    no_data_s: int
    partial_s: int | UnsetType = UNSET  # some of its nodes had no data, while others had
    moving_s: int
    visits: int
    stays: list[Visit]  # the longest
    longest_stillness: Stillness | None
    breathing_rate_bpm: RateRange | UnsetType | None = UNSET  # absent if withheld
    heartrate_bpm: RateRange | UnsetType | None = UNSET
    gap_count: int
    gaps: list[Gap]  # the longest
    # Shares of each part of the summary's `series_edges`, rounded up.
    occupied_pct: list[int]
    moving_pct: list[int]
    no_data_pct: list[int]


class RateTally:
    def __init__(self) -> None:
        self._least, self._greatest, self._total, self._minutes = 255, 0, 0, 0

    def add(self, means: bytes) -> None:
        if means := means.replace(b"\0", b""):
            values = [value for value in range(256) if value in means]
            self._least, self._greatest = (
                min(self._least, values[0]),
                max(self._greatest, values[-1]),
            )
            self._total += sum(means)
            self._minutes += len(means)

    def range(self) -> RateRange | None:
        if not self._minutes:
            return None
        mean = round(self._total / self._minutes, 1)
        return RateRange(self._least, mean, self._greatest, self._minutes)


class RoomMinutes:
    """A room's minutes, one byte of seconds each, from those of its nodes.

    As for the household, a minute is occupied by any node's word and empty only by all of theirs.
    It works on the loop, yielding between steps: a thread would hold the GIL for longer.
    """

    def __init__(
        self, room: Room, period: Period, pauses: Sequence[Pause], *, partial: bool, withheld: bool
    ) -> None:
        """`withheld`: the room has other nodes, which the caller may not hear of."""
        self._room, self._period, self._pauses = room, period, pauses
        self._partial, self._withheld = partial, withheld
        self._seconds: dict[Figure, bytes] = {}  # the largest among its nodes
        self._known_by_all = b""
        self._rates: dict[Figure, RateTally] = {}

    async def add(self, minutes: bytes, rates: Sequence[Figure]) -> None:
        own = {figure: minutes[figure::WIDTH] for figure in SECONDS}
        if not self._seconds:
            known = own[Figure.KNOWN]
            self._seconds, self._known_by_all = own, bytes(len(known)) if self._withheld else known
        else:
            self._known_by_all = _smaller(self._known_by_all, own[Figure.KNOWN])
            for figure, seconds in own.items():
                await trio.lowlevel.checkpoint()
                self._seconds[figure] = _larger(self._seconds[figure], seconds)
        for figure in rates:
            await trio.lowlevel.checkpoint()
            self._rates.setdefault(figure, RateTally()).add(minutes[figure::WIDTH])

    async def summarise(
        self, edges: Sequence[int], recording: bytes, tallies: Sequence[EventCount], most_gaps: int
    ) -> RoomSummary:
        period, occupied = self._period, self._seconds[Figure.OCCUPIED]
        known = known_by_any = self._seconds[Figure.KNOWN]
        if known != self._known_by_all:
            known = _larger(self._known_by_all, _smaller(occupied, known))
        spans = [period.seconds(first, end) for first, end in pairwise(edges)]
        # A reading counts for its whole second before that second is over, hence the limits.
        known_s = await self._parts(known, edges, spans)
        occupied_s = await self._parts(occupied, edges, known_s)
        moving_s = await self._parts(self._seconds[Figure.MOVING], edges, occupied_s)
        visits = max(self._runs_of_occupancy(), _stays(self._room, tallies))
        await trio.lowlevel.checkpoint()
        stillness = self._longest_stillness()
        await trio.lowlevel.checkpoint()
        gap_count, gaps = self._gaps(known, recording, most_gaps)
        await trio.lowlevel.checkpoint()
        stays = self._longest_stays(most_gaps)
        rates = {figure: rates.range() for figure, rates in self._rates.items()}
        several = len(self._room.nodes) > 1
        return RoomSummary(
            room=self._room.name,
            partial=self._partial,
            node_count=len(self._room.nodes),
            occupied_s=sum(occupied_s),
            empty_s=sum(known_s) - sum(occupied_s),
            no_data_s=sum(spans) - sum(known_s),
            partial_s=sum(known_by_any) - sum(self._known_by_all) if several else UNSET,
            moving_s=sum(moving_s),
            visits=visits,
            stays=stays,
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
            min(limit, sum(self._period.cut(seconds, first, end)))
            for (first, end), limit in zip(pairwise(edges), limits, strict=True)
        ]

    def _runs_of_occupancy(self) -> int:
        """Only a minute that every node saw empty ends a visit, so a gap does not."""
        known = self._seconds[Figure.KNOWN] if self._withheld else self._known_by_all
        occupied = self._seconds[Figure.OCCUPIED]
        empty = _all_of(occupied.translate(_NONE), known.translate(_SOME))
        # As text: a letter for an occupied minute, a space for an empty one, nothing for others.
        letters = int.from_bytes(occupied.translate(_SOME)) + ord(" ") * int.from_bytes(empty)
        return len(letters.to_bytes(len(occupied)).translate(None, b"\0").split())

    def _longest_stays(self, most: int) -> list[Visit]:
        occupied, period = self._seconds[Figure.OCCUPIED], self._period
        _, runs = _long_runs(occupied.translate(_SOME), most)
        return [
            Visit(period.time(period.kept + a), period.time(period.kept + b), sum(occupied[a:b]))
            for a, b in heapq.nlargest(most, runs, key=lambda run: (run[1] - run[0], run[0]))
        ]

    def _longest_stillness(self) -> Stillness | None:
        """Whole minutes that were occupied and watched throughout, so a gap ends it."""
        tests = ((Figure.OCCUPIED, _WHOLE), (Figure.STILL, _WHOLE), (Figure.MOVING, _NONE))
        still = _all_of(*(self._seconds[figure].translate(test) for figure, test in tests))
        count, runs = _long_runs(still, 1)
        if not count:
            return None
        first, end = runs[0]
        return Stillness(self._period.time(self._period.kept + first), (end - first) * 60)

    def _gaps(self, known: bytes, recording: bytes, most: int) -> tuple[int, list[Gap]]:
        """How many there are, and the longest. Of those that are as long, the latest."""
        period = self._period
        lacking = bytearray(known.translate(_SHORT))
        if known:
            lacking[-1] = known[-1] < period.seconds(period.end - 1, period.end)
        count, runs = _long_runs(bytes(lacking), most + 1)
        runs = [(period.kept + first, period.kept + end) for first, end in runs]
        if period.kept > period.first:
            # The minutes before any data join the gap that follows them, if there is one.
            end = period.end - len(lacking.lstrip(b"\1"))
            runs = [(period.first, end), *(run for run in runs if run[0] > end)]
            count += end == period.kept
        longest = heapq.nlargest(most, runs, key=lambda run: (run[1] - run[0], run[0]))
        return count, [self._gap(first, end, known, recording) for first, end in longest]

    def _gap(self, first: int, end: int, known: bytes, recording: bytes) -> Gap:
        period = self._period
        span = period.seconds(first, end)
        missing = span - sum(period.cut(known, first, end))
        unrecorded = span - sum(period.cut(recording, first, end))
        gap = Gap(period.time(first), period.time(end), missing, "sensors_silent")
        if 2 * unrecorded >= missing:
            paused = paused_s(self._pauses, period, first, end)
            gap.reason = "paused" if 2 * paused >= unrecorded else "not_recording"
        elif self._withheld:
            gap.reason = "not_granted"
        return gap


def paused_s(pauses: Sequence[Pause], period: Period, first: int, end: int) -> int:
    since_ms, until_ms = period.unix_ms(first), period.unix_ms(end)
    return round(sum(pause.overlap_ms(since_ms, until_ms) for pause in pauses) / 1000)


def _larger(ours: bytes, theirs: bytes) -> bytes:
    return bytes([a if a > b else b for a, b in zip(ours, theirs, strict=True)])


def _smaller(ours: bytes, theirs: bytes) -> bytes:
    return bytes([a if a < b else b for a, b in zip(ours, theirs, strict=True)])


def _all_of(*flags: bytes) -> bytes:
    """For each minute, whether it is flagged in all of them."""
    return reduce(int.__and__, map(int.from_bytes, flags)).to_bytes(len(flags[0]))


def _long_runs(flags: bytes, most: int) -> tuple[int, list[tuple[int, int]]]:
    """How many runs of true flags there are, and in order where the longest start and end.

    Those that tie with the last of `most` are included. Python never loops over the others.
    """
    lengths = sorted(map(len, flags.replace(b"\0", b" ").split()))
    shortest, padded = b"\1" * min(lengths[-most:], default=1), flags + b"\0"
    runs, end = [], 0
    while (first := padded.find(shortest, end)) >= 0:
        runs.append((first, end := padded.index(0, first)))
    return len(lengths), runs


def _stays(room: Room, tallies: Sequence[EventCount]) -> int:
    """By the room's own events, which also tell apart two visits within a minute or two."""
    own = {tally.kind: tally for tally in tallies if tally.subject.nodes == room.nodes}
    arrived, left = own.get(EventKind.ARRIVED), own.get(EventKind.LEFT)
    was_under_way = left and not (arrived and arrived.first_ms <= left.first_ms)
    return (arrived.count if arrived else 0) + bool(was_under_way)


def _shares(parts: Sequence[int], spans: Sequence[int]) -> list[int]:
    return [-(-100 * part // span) for part, span in zip(parts, spans, strict=True)]
