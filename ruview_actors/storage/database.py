"""The one way to run SQL off the loop."""

import math
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import msgspec
import trio

from ruview_actors.model.database_url import Place
from ruview_actors.storage.reserve import with_room
from ruview_actors.storage.sql import NO_CONNECTION, ServerError, StorageError, Unconfirmed
from ruview_actors.storage.sqlite import is_watched
from ruview_actors.storage.worker import Crowded, Hung, Worker

T = TypeVar("T")

# What a file that is damaged, locked, full or out of reach can raise.
FAULTS = (StorageError, sqlite3.Error, OSError, msgspec.DecodeError, UnicodeDecodeError)


class _Closable(Protocol):
    def close(self) -> None: ...


Opened = TypeVar("Opened", bound=_Closable)


class Unavailable(Exception):
    """The store cannot be used. The text says why, holds no path, and is safe for any caller."""

    def __init__(self, place: Place, reason: str) -> None:
        super().__init__(f"{place.name} cannot be used ({reason})")
        self.reason = reason


class Busy(Unavailable):
    """Earlier work on the same connection took up the whole deadline."""


class Stuck(Unavailable):
    """Work has outlasted the deadline, and may yet take effect."""


class Database(Generic[Opened]):
    """One connection, opened when it is first needed and again if it was replaced or damaged."""

    def __init__(
        self, place: Place, open_file: Callable[[], Opened], *, deadline_s: float = 60
    ) -> None:
        self._place = place
        self._open_file = open_file
        self._worker = Worker(deadline_s)
        self._opened: Opened | None = None
        self._inode: int | None = None
        self._lost_at = -math.inf

    async def use(
        self, work: Callable[[Opened], T], *, within_s: float = 30, vital: bool = False
    ) -> T:
        """Run `work` in a thread, after waiting up to `within_s` for a turn. Raises Unavailable.

        On a full disk, `vital` work draws on the reserve, for which it may be repeated.
        """
        try:
            using = partial(self._use, work, vital, time.monotonic())
            return await self._worker.run(using, within_s=within_s)
        except Crowded:
            raise Busy(self._place, "too much is waiting for it") from None
        except Hung:
            silent = "the disk" if isinstance(self._place, Path) else "it"
            raise Stuck(self._place, f"{silent} does not answer, or it is locked") from None

    async def aclose(self) -> None:
        """The next `use` opens it again."""
        with trio.CancelScope(shield=True), suppress(Crowded, Hung):
            await self._worker.run(self._close)

    def _use(self, work: Callable[[Opened], T], vital: bool, asked_at: float) -> T:
        is_watched.set(True)
        if asked_at < self._lost_at:  # or each in the queue would wait out a timeout of its own
            raise Unavailable(self._place, NO_CONNECTION)
        try:
            if vital and isinstance(self._place, Path):
                return with_room(self._place.parent, lambda: work(self._current()))
            return work(self._current())
        except ServerError as error:
            if error.reason == NO_CONNECTION:
                self._lost_at = time.monotonic()
            kind = Stuck if isinstance(error, Unconfirmed) else Unavailable
            raise kind(self._place, error.reason) from error
        except FAULTS as error:
            # On a full disk an open connection can still read, and a new one may not.
            if not isinstance(error, sqlite3.OperationalError):
                self._close()
            cause = error.__cause__ or error
            reason = cause.strerror if isinstance(cause, OSError) else None
            raise Unavailable(self._place, reason or str(cause)) from error

    def _current(self) -> Opened:
        # SQLite would go on writing to a deleted file, where nobody could read the rows.
        if self._opened is None or self._inode != self._present_inode():
            self._close()
            self._opened = self._open_file()
            self._inode = self._present_inode()
        return self._opened

    def _present_inode(self) -> int | None:
        place = self._place
        return place.stat().st_ino if isinstance(place, Path) and place.exists() else None

    def _close(self) -> None:
        is_watched.set(True)
        if self._opened is not None:
            self._opened.close()
            self._opened = None
