"""Finds a night in the minutes of a home's activity.

Activity outside the bedroom comes in bouts. A pause between two is spent in bed if the bedroom
sensed her last and then went quiet or, as a bedroom may have no sensor, if it is long and in the
small hours, or just after another. A night is a chain of such pauses, with short spells up.
"""

import re
from typing import NamedTuple

Run = tuple[int, int]  # minutes, from and up to

_PAUSE = re.compile(rb"\x00{20,}")
_VISIT = re.compile(rb"\x01(?:\x00{0,10}\x01)*")
_ASLEEP = re.compile(rb"\x01\x00{15}")
_UP_BRIEFLY, _UP_IN_SMALL_HOURS = 20, 120
_LONG_PAUSE = 45
_SHORTEST_NIGHT = 120
_BEDROOM_LAG = 2  # a sensor by the bedroom's door may be the last to go off


class Traces(NamedTuple):
    """One byte a minute, 1 or 0."""

    bedroom: bytes
    elsewhere: bytes  # inside
    bathroom: bytes
    out: bytes
    watched: bytes


class Night(NamedTuple):
    to_bed: int | None
    up: int | None
    bathroom_visits: int | None


NO_NIGHT = Night(None, None, None)


def find_night(traces: Traces, evening: Run, small_hours: Run) -> Night:
    """`evening` runs from one evening to the next. What was not watched is None."""
    chains: list[Run] = []
    for match in _PAUSE.finditer(traces.elsewhere, *evening):
        start, end = pause = match.span()
        deep = _overlap(pause, small_hours)
        in_bed = _ASLEEP.search(traces.bedroom, max(0, start - _BEDROOM_LAG * bool(deep)), end)
        went_back = chains and start - chains[-1][1] <= _UP_BRIEFLY
        if not (in_bed or ((went_back or deep) and end - start >= _LONG_PAUSE)):
            continue
        if 2 * traces.out.count(1, start, end) > end - start:
            continue
        is_deep = chains and small_hours[0] + 60 <= chains[-1][1] and start < small_hours[1]
        if chains and start - chains[-1][1] <= (_UP_IN_SMALL_HOURS if is_deep else _UP_BRIEFLY):
            start = chains.pop()[0]
        chains.append((start, end))
    start, end = max(chains, key=lambda chain: _overlap(chain, small_hours), default=(0, 0))
    if end - start < _SHORTEST_NIGHT or not _overlap((start, end), small_hours):
        return NO_NIGHT

    def is_watched(first: int, last: int, share: float) -> bool:
        return traces.watched.count(1, max(0, first), last) >= (last - first) * share

    went = start > evening[0] and is_watched(start, start + 60, 0.8)
    rose = end < min(evening[1], len(traces.watched)) and is_watched(end - 60, end, 0.8)
    whole = went and rose and is_watched(start, end, 0.9)
    visits = len(_VISIT.findall(traces.bathroom, start, end)) if whole else None
    return Night(start if went else None, end if rose else None, visits)


def _overlap(ours: Run, theirs: Run) -> int:
    return max(0, min(ours[1], theirs[1]) - max(ours[0], theirs[0]))
