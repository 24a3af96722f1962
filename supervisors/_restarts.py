"""Whether and when to restart: synchronous rules that are handed the time."""

import enum
import random

import attrs


class Restart(enum.Enum):
    """Which of a child's own exits lead to a restart."""

    PERMANENT = "permanent"  # all
    TRANSIENT = "transient"  # crashes
    TEMPORARY = "temporary"  # none

    def applies(self, *, crashed: bool) -> bool:
        return self is Restart.PERMANENT or (self is Restart.TRANSIENT and crashed)


@attrs.frozen
class Backoff:
    """A delay that doubles with each failure in a row, from `first_s` up to `max_s`."""

    first_s: float = attrs.field(validator=attrs.validators.gt(0))
    max_s: float = attrs.field(validator=attrs.validators.gt(0))

    def delay(self, failures: int) -> float:
        """Counted from 0. Up to half is taken off, so that what fell together rises apart."""
        return min(self.first_s * 2.0 ** min(failures, 64), self.max_s) * random.uniform(0.5, 1)


class Intensity:
    """A sliding window that allows `max_restarts` in any `period` seconds."""

    __slots__ = ("_max_restarts", "_period", "_times")

    def __init__(self, max_restarts: int, period: float) -> None:
        self._max_restarts = max_restarts
        self._period = period
        self._times: list[float] = []

    def allows_restart(self, now: float) -> bool:
        """Count one restart, and say whether it is within the limit."""
        self._times = [time for time in self._times if now - time < self._period]
        self._times.append(now)
        return len(self._times) <= self._max_restarts

    def __str__(self) -> str:
        return f"{self._max_restarts} restarts in {self._period:g} s"


def check_intensity(name: str, max_restarts: int, period: float) -> None:
    if not (max_restarts >= 0 and period > 0):
        raise ValueError(f"{name}: max_restarts must be 0 or more, and period above 0")
