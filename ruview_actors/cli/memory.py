"""Keeps a long-running process small, with few and short pauses."""

import ctypes
import gc
import sys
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
