"""The one way to run SQL off the loop."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import msgspec
import trio

from ruview_actors.storage.reserve import with_room
from ruview_actors.storage.sqlite import StorageError
from ruview_actors.storage.worker import Crowded, Hung, Worker

T = TypeVar("T")

# What a file that is damaged, locked, full or out of reach can raise.
FAULTS = (StorageError, sqlite3.Error, OSError, msgspec.DecodeError, UnicodeDecodeError)


class _Closable(Protocol):
    def close(self) -> None: ...


Opened = TypeVar("Opened", bound=_Closable)


class Unavailable(Exception):
    """The file cannot be used. The text says why, holds no path, and is safe for any caller."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path.name} cannot be used ({reason})")
        self.reason = reason


class Busy(Unavailable):
    """Earlier work on the same connection took up the whole deadline."""


class Stuck(Unavailable):
    """Work has outlasted the deadline, and may yet take effect."""


class Database(Generic[Opened]):
    """One connection, opened when it is first needed and again if it was replaced or damaged."""

    def __init__(
        self, path: Path, open_file: Callable[[], Opened], *, deadline_s: float = 60
    ) -> None:
        self._path = path
        self._open_file = open_file
        self._worker = Worker(deadline_s)
        self._opened: Opened | None = None
        self._inode = 0

    async def use(
        self, work: Callable[[Opened], T], *, within_s: float = 30, vital: bool = False
    ) -> T:
        """Run `work` in a thread, after waiting up to `within_s` for a turn. Raises Unavailable.

        On a full disk, `vital` work draws on the reserve, for which it may be repeated.
        """
        try:
            return await self._worker.run(partial(self._use, work, vital), within_s=within_s)
        except Crowded:
            raise Busy(self._path, "too much is waiting for it") from None
        except Hung:
            raise Stuck(self._path, "the disk does not answer, or it is locked") from None

    async def aclose(self) -> None:
        """The next `use` opens it again."""
        with trio.CancelScope(shield=True), suppress(Crowded, Hung):
            await self._worker.run(self._close)

    def _use(self, work: Callable[[Opened], T], vital: bool) -> T:
        try:
            if vital:
                return with_room(self._path.parent, lambda: work(self._current()))
            return work(self._current())
        except FAULTS as error:
            # On a full disk an open connection can still read, and a new one may not.
            if not isinstance(error, sqlite3.OperationalError):
                self._close()
            cause = error.__cause__ or error
            reason = cause.strerror if isinstance(cause, OSError) else None
            raise Unavailable(self._path, reason or str(cause)) from error

    def _current(self) -> Opened:
        # SQLite would go on writing to a deleted file, where nobody could read the rows.
        path = self._path
        if self._opened is None or not path.exists() or path.stat().st_ino != self._inode:
            self._close()
            self._opened = self._open_file()
            self._inode = path.stat().st_ino
        return self._opened

    def _close(self) -> None:
        if self._opened is not None:
            self._opened.close()
            self._opened = None
