"""A monotonic clock that goes on while the machine sleeps."""

import sys
import time

import trio


def waking_clock() -> trio.abc.Clock | None:
    """On Trio's own clock, last night's reading would be fresh for a moment when a laptop wakes.

    None on Windows, where Trio's clock does count sleep.
    """
    if sys.platform == "linux":
        return _Clock(time.CLOCK_BOOTTIME)
    elif sys.platform == "darwin":
        return _Clock(time.CLOCK_MONOTONIC)
    else:
        return None


if sys.platform != "win32":

    class _Clock(trio.abc.Clock):
        def __init__(self, clock_id: int) -> None:
            self._id = clock_id

        def start_clock(self) -> None:
            pass

        def current_time(self) -> float:
            return time.clock_gettime(self._id)

        def deadline_to_sleep_time(self, deadline: float) -> float:
            return deadline - self.current_time()
