"""Blocking work, one piece at a time and off the loop, on a disk that may hang."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import trio

T = TypeVar("T")


class Hung(Exception):
    """Work has outlasted its deadline. It may yet take effect."""


class Crowded(Exception):
    """No turn came in time, so the work was not begun."""


class Worker:
    """A thread cannot be stopped, so while one hangs, all further work fails at once."""

    def __init__(self, deadline_s: float) -> None:
        self._deadline_s = deadline_s
        self._turn = trio.Lock()
        self._latest: Future[Any] | None = None

    async def run(self, work: Callable[[], T], *, within_s: float = 30) -> T:
        """`within_s` bounds the wait for a turn. Raises Crowded and Hung.

        Cancellation too waits for work that has begun, up to its deadline.
        """
        with trio.move_on_after(within_s) as waiting:
            await self._turn.acquire()
        if waiting.cancelled_caught:
            raise Crowded
        try:
            if self._latest and not self._latest.done():
                raise Hung
            return await self._see_through(work)
        finally:
            self._turn.release()

    async def _see_through(self, work: Callable[[], T]) -> T:
        outcome: Future[T] = Future()
        self._latest, ended = outcome, threading.Event()
        give_up_at = time.monotonic() + self._deadline_s

        def perform() -> None:
            try:
                if outcome.set_running_or_notify_cancel():
                    outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                ended.set()

        try:
            with trio.move_on_after(self._deadline_s):
                # Its own limiter, so that threads that hang elsewhere cannot keep it waiting.
                limiter = trio.CapacityLimiter(1)
                await trio.to_thread.run_sync(perform, abandon_on_cancel=True, limiter=limiter)
        except trio.Cancelled:
            outcome.cancel()
            raise
        finally:
            # Trio's clock counts a suspend as well, which is no fault of the disk.
            if not outcome.done():
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(ended.wait, give_up_at - time.monotonic())
        if outcome.cancel() or not outcome.done():
            raise Hung
        if isinstance(outcome.exception(), trio.Cancelled):  # the work saw the deadline pass
            raise Hung
        try:
            return outcome.result()
        finally:
            outcome = Future()  # or an error's traceback would be in a cycle, with all its frames
