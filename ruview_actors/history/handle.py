"""One connection to the history file, used from the loop."""

import sqlite3
from collections.abc import Callable
from typing import TypeVar

import trio

from ruview_actors.history.store import FAULTS, Store
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.sqlite import Reopening

T = TypeVar("T")


class Unavailable(Exception):
    """The file cannot be used. The text says why, holds no path, and is safe for any caller."""


class Handle:
    """Opens the file when it is first needed, and again if it was replaced or found damaged."""

    def __init__(self, settings: Settings) -> None:
        self._turn = trio.CapacityLimiter(1)
        self._store = Reopening(settings.home.history_file, lambda: Store(settings))

    async def use(self, work: Callable[[Store], T]) -> T:
        """Run `work` in a thread. Once it has begun, cancellation waits for its result."""
        return await trio.to_thread.run_sync(self._use, work, limiter=self._turn)

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(self._store.close, limiter=self._turn)

    def _use(self, work: Callable[[Store], T]) -> T:
        try:
            return work(self._store.current())
        except FAULTS as error:
            # On a full disk an open connection can still read, and a new one may not.
            if not isinstance(error, sqlite3.OperationalError):
                self._store.close()
            cause = error.__cause__ or error
            reason = cause.strerror if isinstance(cause, OSError) else None
            raise Unavailable(f"history.db cannot be used ({reason or cause})") from error
