"""All the tuning of memory, which keeps the collector's pauses short and gives back what is free.

A collection takes as long as there are objects to scan. So every few seconds the new ones are
collected, and the survivors are frozen out of later scans. A frozen object still goes when its last
reference does; only a cycle of them stays. Those are collected, in one long pause, when memory has
grown by enough to be worth it, which a steady load never causes.
"""

import atexit
import gc
import sys
from collections.abc import Callable
from time import perf_counter, thread_time

_M_ARENA_MAX = -8  # of glibc's mallopt
_EVERY_S = 3.0
_GROWTH = 1.03  # of the memory in use after the last full collection
_MAX_PAUSED_SHARE = 0.001  # of the time, for full collections


def defer_for_start_up() -> None:
    """Collecting during imports only slows the start, and collecting at exit the end."""
    gc.set_threshold(20_000, 10, 10)
    atexit.register(gc.freeze)


def freeze_start_up() -> None:
    """What start-up made lives for ever, so no collection need scan it."""
    gc.freeze()
    gc.set_threshold(5_000, 10, 10)


def share_one_heap() -> None:
    """Before any thread starts. glibc gives each a heap of its own, whose end no trim frees."""
    if mallopt := _glibc("mallopt"):
        mallopt(_M_ARENA_MAX, 1)


def _glibc(name: str) -> Callable[..., int] | None:
    import ctypes

    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None


async def collect_now_and_then() -> None:
    import trio

    # After one large request, glibc keeps what is freed unless it is asked.
    trim = _glibc("malloc_trim")
    settled_blocks, modules, full_allowed_at = 0, 0, 0.0
    while True:
        await trio.sleep(_EVERY_S)
        if modules != (modules := len(sys.modules)):
            gc.freeze()  # libraries that were imported on first use live for ever too
            settled_blocks = sys.getallocatedblocks()
        began, began_cpu_s = perf_counter(), thread_time()
        is_full = began >= full_allowed_at and sys.getallocatedblocks() > settled_blocks * _GROWTH
        if is_full:
            gc.unfreeze()
        gc.collect()
        gc.freeze()
        if is_full:
            settled_blocks = sys.getallocatedblocks()
            # By CPU, or one freeze of the process in here would put the next off for hours.
            full_allowed_at = began + (thread_time() - began_cpu_s) / _MAX_PAUSED_SHARE
        if trim:
            await trio.to_thread.run_sync(trim, 0)
