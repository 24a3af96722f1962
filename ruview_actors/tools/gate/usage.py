"""How much the gate is used: a rate limit for each agent, and timings for each operation."""

from bisect import bisect_left
from collections import defaultdict
from time import perf_counter

BUCKET_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0)


class Tally:
    __slots__ = ("counts", "total_s")

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKET_BOUNDS_S) + 1)  # not cumulative; the last has no bound
        self.total_s = 0.0


class Usage:
    """A long poll's wait is not counted as latency."""

    def __init__(self) -> None:
        self.tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)  # by operation and outcome
        self.restarts: dict[str, int] = defaultdict(int)  # by the tree's top-level branch

    def observe(self, operation: str, outcome: str, began: float) -> None:
        seconds = perf_counter() - began
        tally = self.tallies[operation, outcome]
        tally.counts[bisect_left(BUCKET_BOUNDS_S, seconds)] += 1
        tally.total_s += seconds


class RateLimit:
    """Keeps one number for each agent that has a credential: when its bucket is full again."""

    def __init__(self, calls_per_s: float) -> None:
        self.calls_per_s = calls_per_s
        self._interval = 1 / calls_per_s
        self._burst_s = max(1.0, self._interval)
        self._full_at: dict[str, float] = {}

    def delay(self, agent: str, now: float) -> float:
        """Take one call from the bucket and return 0, or return the seconds until one is there."""
        debt = self._full_at.get(agent, now) - now
        debt = (debt if debt > 0 else 0) + self._interval
        if debt > self._burst_s + self._interval / 100:  # slack for rounding
            return debt - self._burst_s
        self._full_at[agent] = now + debt
        return 0
