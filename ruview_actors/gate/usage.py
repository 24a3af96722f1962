"""How often each operation ran, and how long it took. Holds no reading and no agent."""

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
