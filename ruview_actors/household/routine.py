"""This home's silences, and how long one may last before it is unlike them.

A silence is compared with the last month's that began near the same time of day, or ran through
it. Those that began in another room count for less. The limit lies beyond the longest of them by
more, the more they differ among themselves, so a regular home gets a tight one.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Container, Sequence

from msgspec import Struct

from ruview_actors.model.times import DAY_S, HOUR_S

SHORTEST_S = 1800  # a shorter silence teaches nothing
LEAST_LIMIT_S = 1.5 * HOUR_S
CAUTIOUS_LIMIT_S = 12 * HOUR_S
UNSEEN_OUTING_S = 8 * HOUR_S  # for a silence that begins by a door whose sensor does not work
DAYS_TO_LEARN = 10

_MEMORY_DAYS = 30
_GREATEST_LIMIT_S = 16 * HOUR_S
_GREATEST_OUTING_S = 24 * HOUR_S
_NEAR_S = 1.5 * HOUR_S
_FADE = 3  # seconds of a silence's length, for each second that it began further off
_OTHER_ROOM = 0.7
_OTHER_HOURS = 0.5  # in the same room
_NIGHT_MARGIN = 1.5  # a false alert costs most at night
_LENIENCY_STEP, _MOST_LENIENCY = 0.1, 1.6
_LONGEST = 8
_MARGIN, _SPREAD, _GRACE_S = 1.4, 2.25, 900


class Silence(Struct, array_like=True, gc=False):
    began_at: float
    length_s: int
    clock_s: int  # into the local day, when it began
    node_id: str  # of the sign before it
    out: bool  # a door came between
    alerted: bool = False  # then only that is kept, and not its length


class Limit(Struct, frozen=True, gc=False):
    seconds: float
    usual_s: float | None  # the longest like it; None while the routine is not learnt


class Routine(Struct):
    silences: list[Silence] = []  # oldest first

    @property
    def days(self) -> int:
        return len({silence.began_at // DAY_S for silence in self.silences if not silence.alerted})

    @property
    def leniency(self) -> float:
        """What it alerts on is never learnt, so without this a new habit would alert for ever."""
        repeats = sum(silence.alerted for silence in self.silences) - 1
        return min(1 + _LENIENCY_STEP * max(0, repeats), _MOST_LENIENCY)

    def learn(self, silence: Silence, retention_days: float) -> None:
        """It keeps a number of days, and not of seconds, so that a wrong clock erases little."""
        insort(self.silences, silence, key=_began)
        days = sorted({each.began_at // DAY_S for each in self.silences})
        if old := days[: -1 - int(min(_MEMORY_DAYS, retention_days))]:
            self.forget(lambda each: each.began_at // DAY_S <= old[-1])

    def forget(self, is_gone: Callable[[Silence], bool]) -> bool:
        """Return whether anything was."""
        count = len(self.silences)
        self.silences = [silence for silence in self.silences if not is_gone(silence)]
        return len(self.silences) < count

    def merge(self, other: "Routine") -> None:
        """Take in what another process, or an import, has seen of times that this has not."""
        starts = [silence.began_at for silence in self.silences]

        def is_new(theirs: Silence) -> bool:
            slack_s = -60 if theirs.alerted else 60  # two that only touch are two
            index = bisect_left(starts, theirs.began_at + theirs.length_s - slack_s) - 1
            ended_at = starts[index] + self.silences[index].length_s if index >= 0 else 0
            return ended_at < theirs.began_at + slack_s

        new = filter(is_new, other.silences)
        self.silences = sorted([*self.silences, *new], key=_began)

    def limit(self, clock_s: int, room: Container[str] | None, *, night: bool, out: bool) -> Limit:
        """For a silence that begins at `clock_s` among the nodes `room`, or who knows where."""
        if self.days < DAYS_TO_LEARN:
            return Limit(CAUTIOUS_LIMIT_S, None)
        if out:
            usual_s = max((each.length_s for each in self.silences if each.out), default=0)
            return Limit(min(max(CAUTIOUS_LIMIT_S, usual_s * _MARGIN), _GREATEST_OUTING_S), usual_s)
        inside = [silence for silence in self.silences if not silence.out]
        here = [each.length_s for each in inside if room is None or each.node_id in room]
        longest_here_s = max(here, default=0)
        alike = heapq.nlargest(_LONGEST, [0] * _LONGEST + _lengths(inside, clock_s, room))
        if not night:  # at night, the last room to sense someone is seldom where they sleep
            alike = [min(length_s, longest_here_s) for length_s in alike]
        least_s = alike[-1]
        limit_s = least_s * _MARGIN + (sum(alike) / _LONGEST - least_s) * _SPREAD + _GRACE_S
        if night:
            limit_s = max(limit_s, alike[0] * _NIGHT_MARGIN)
        limit_s = max(limit_s, longest_here_s * _OTHER_HOURS, LEAST_LIMIT_S)
        return Limit(min(limit_s, _GREATEST_LIMIT_S), min(alike[0], limit_s))


def _began(silence: Silence) -> float:
    return silence.began_at


def _lengths(silences: Sequence[Silence], clock_s: int, room: Container[str] | None) -> list[float]:
    """What each says of a silence that begins then and there."""
    lengths = []
    for silence in silences:
        later_s = (clock_s - silence.clock_s) % DAY_S
        off_s = max(0, min(later_s, DAY_S - later_s) - _NEAR_S)
        weight = 1 if room is None or silence.node_id in room else _OTHER_ROOM
        length_s = silence.length_s * weight
        lengths.append(max(length_s - off_s * _FADE, length_s - later_s))
    return lengths
