"""Fits a process for running for months: its clock, its memory and its pauses."""

import ctypes
import gc
import sys
import time
from time import perf_counter

import trio

COLLECT_EVERY_S = 30.0
_MAX_PAUSED_SHARE = 0.001


def freeze_start_up() -> None:
    """What start-up made lives for ever, so no collection need scan it."""
    gc.freeze()


async def collect_now_and_then() -> None:
    """Python starts a full collection by counting new objects, of which serving leaves too few."""
    pause_s, modules = 0.0, len(sys.modules)
    while True:
        await trio.sleep(max(COLLECT_EVERY_S, pause_s / _MAX_PAUSED_SHARE))
        began = perf_counter()
        gc.collect()
        pause_s = perf_counter() - began
        if modules != (modules := len(sys.modules)):
            gc.freeze()  # libraries that were imported on first use live for ever too
        # After one large request, glibc keeps what is freed unless it is asked.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            await trio.to_thread.run_sync(trim, 0)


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
