"""One node followed through time: its stay, and the seconds that history will count."""

import math

from msgspec import Struct

from ruview_actors.history.clock import Clock
from ruview_actors.history.minutes import Figure, Slice
from ruview_actors.model.readings import Presence, Rate


class Runs:
    """A growing set of whole Unix seconds. No second is counted twice."""

    __slots__ = ("_closed", "_end", "_start")

    def __init__(self) -> None:
        self._closed: list[tuple[int, int]] = []
        self._start = self._end = 0

    def cover(self, start: int, end: int) -> None:
        if end > self._end and end > start:
            if start > self._end:
                self._close(start)
            self._end = end

    def take(self) -> list[tuple[int, int]]:
        """The runs that were not taken before."""
        self._close(self._end)
        taken, self._closed = self._closed, []
        return taken

    def _close(self, next_start: int) -> None:
        if self._end > self._start:
            self._closed.append((self._start, self._end))
        self._start = next_start


class Means:
    """The mean of a rate in each minute."""

    __slots__ = ("_count", "_minute", "_total", "_untaken")

    def __init__(self) -> None:
        self._untaken: dict[int, float] = {}
        self._minute = self._count = 0
        self._total = 0.0

    def add(self, minute: int, bpm: float) -> None:
        if minute != self._minute:
            self._minute, self._count, self._total = minute, 0, 0.0
        self._count += 1
        self._total += bpm
        self._untaken[minute] = self._total / self._count

    def take(self) -> dict[int, float]:
        taken, self._untaken = self._untaken, {}
        return taken


class Change(Struct, frozen=True, gc=False):
    at: float
    seen: bool  # False: it was already so when the data began, or came back


class Track:
    def __init__(self, node_id: str, first: Presence, clock: Clock, hold_s: float) -> None:
        self.node_id = node_id
        self._clock = clock
        self._hold_s = hold_s
        self.latest = first
        self._unbroken_since = first.at
        self.present_at = -math.inf  # the last reading that sensed someone
        self.n_persons: int | None = None  # in that reading
        self.arrival = self.departure = Change(first.at, seen=False)
        self.restart_counting()
        self.observe(first)

    def restart_counting(self) -> None:
        self._known, self._occupied, self._moving, self._still = Runs(), Runs(), Runs(), Runs()
        self._means = {Figure.BREATHING: Means(), Figure.HEART_RATE: Means()}
        self._counted_to = self._clock.second(self.latest.at)

    def holds(self, now: float) -> bool:
        """Whether someone was sensed so recently that they are taken to be there still."""
        if self.latest.present and self.latest.is_fresh(now):
            return True
        return now - self.present_at < self._hold_s

    def observe(self, presence: Presence) -> None:
        previous, at = self.latest, presence.at
        second = self._clock.second(at)
        unbroken = previous.is_fresh(at)
        if second != self._counted_to:
            self._count_until(at)
        if not unbroken:
            self._unbroken_since = at
        if presence.present:
            if not self.holds(at):
                self.arrival = Change(at, seen=unbroken and presence is not previous)
            elif not previous.present:
                # The sensor flickered: the seconds in between were occupied after all.
                start = max(self.present_at, self._unbroken_since)
                self._occupied.cover(self._clock.second(start), second)
            self.present_at, self.n_persons = at, presence.n_persons
            # Even a reading that lasts less than a second counts for one.
            self._occupied.cover(second, second + 1)
            if presence.motion:
                self._moving.cover(second, second + 1)
        elif previous.present or at - previous.at > max(self._hold_s, previous.fresh_for_s):
            self.departure = Change(at, seen=unbroken)
        self.latest, self._counted_to = presence, second

    def observe_rate(self, figure: Figure, rate: Rate | None) -> None:
        if rate and rate.bpm and rate.bpm > 0 and self.latest.present:
            self._means[figure].add(self._clock.second(rate.at) // 60, rate.bpm)

    def take(self, now: float) -> Slice:
        """Everything counted since the last call."""
        self._count_until(now)
        runs = {
            Figure.KNOWN: self._known.take(),
            Figure.OCCUPIED: self._occupied.take(),
            Figure.MOVING: self._moving.take(),
            Figure.STILL: self._still.take(),
        }
        means = {figure: taken for figure, of in self._means.items() if (taken := of.take())}
        return Slice(self.node_id, self._clock.ms(now), runs, means)

    def _count_until(self, now: float) -> None:
        """The latest reading holds for as long as a live read would call it fresh."""
        latest = self.latest
        start = self._counted_to
        end = self._clock.second(min(now, latest.at + latest.fresh_for_s))
        self._known.cover(start, end)
        if latest.present:
            self._occupied.cover(start, end)
            if latest.motion:
                self._moving.cover(start, end)
        if latest.motion is False:
            self._still.cover(start, end)
