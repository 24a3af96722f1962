"""A store as an SQLite file: private, versioned and shareable between processes."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from ruview_actors.storage.sql import PAGE_ROWS, REWRITE_S, Connection, Rows, Schema, StorageError

T = TypeVar("T")

BUSY_TIMEOUT_S = 5.0
DISK_S = 20.0
_CACHE_KIB = 256  # of each connection; the system caches the file too
_LOG_BYTES = 1 << 20
_SPARE_BYTES = 1 << 20
_STEPS_BETWEEN_CHECKS = 100_000

is_watched = ContextVar("is_watched", default=False)  # whether someone gives up on this thread


class Watcher:
    """Gives a command's work a deadline. A disk that hangs cannot be interrupted, only left."""

    def __init__(self) -> None:
        self._latest: Future[Any] | None = None

    def run(self, work: Callable[[], T], deadline_s: float | None = None) -> T:
        if is_watched.get():
            return work()
        outcome: Future[T] = Future()

        def perform() -> None:
            is_watched.set(True)
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        if self._latest is None or self._latest.done():
            self._latest = outcome
            threading.Thread(target=perform, daemon=True).start()
            with suppress(TimeoutError):
                return outcome.result(deadline_s or DISK_S)
        raise StorageError("the disk does not answer")


class SqliteConnection(Connection):
    def __init__(self, path: Path, schema: Schema) -> None:
        self._path, self._watcher = path, Watcher()
        try:
            self._watcher.run(partial(self._open, schema))
        except (OSError, sqlite3.Error, Timeout, StorageError) as error:
            raise StorageError(f"cannot open {path}: {error}") from error

    def _open(self, schema: Schema) -> None:
        path = self._path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Switching a new file to WAL ignores the busy timeout, so first openers take turns.
        with FileLock(f"{path}.lock", timeout=BUSY_TIMEOUT_S, mode=0o600):
            if not path.exists():
                path.touch(mode=0o600)
            self._database = sqlite3.connect(
                path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )
            try:
                _prepare(self._database, schema)
            except BaseException:
                self._database.close()
                raise

    def close(self) -> None:
        with suppress(StorageError):
            self._watcher.run(self._database.close)

    def execute(self, query: str, values: Any = ()) -> Rows:
        def read() -> Rows:
            rows = Rows(cursor := self._database.execute(query, values))
            rows.rowcount = cursor.rowcount
            return rows

        return self._watcher.run(read)

    def executemany(self, query: str, rows: Iterable[Any]) -> int:
        return self._watcher.run(partial(self._database.executemany, query, rows)).rowcount

    def pages(self, query: str) -> Iterator[list[Any]]:
        cursor = self._watcher.run(partial(self._database.execute, query))
        while page := self._watcher.run(partial(cursor.fetchmany, PAGE_ROWS)):
            yield page

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._begun("BEGIN IMMEDIATE"):
                yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                self.checkpoint()  # so that the next attempt can use the log's space again
            raise
        with suppress(OSError):
            if Path(f"{self._path.resolve()}-wal").stat().st_size > _LOG_BYTES:
                self.checkpoint()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._begun("BEGIN"):
            yield

    @contextmanager
    def _begun(self, begin: str) -> Iterator[None]:
        self.execute(begin)
        try:
            yield
            self._watcher.run(self._database.commit)
        except BaseException:
            with suppress(StorageError, sqlite3.Error):
                self._watcher.run(self._database.rollback)
            raise

    def version(self) -> tuple[int, int]:
        return self.execute("PRAGMA data_version")[0][0], self._database.total_changes

    def tables(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        return [name for (name,) in self.execute(query)]

    def last_serial(self) -> int:
        return max((seq for (seq,) in self.execute("SELECT seq FROM sqlite_sequence")), default=0)

    def note_serial(self, serial: int) -> None:
        if serial > self.last_serial():
            self.execute("DELETE FROM sqlite_sequence")
            self.execute(
                "INSERT INTO sqlite_sequence "
                "SELECT name, ? FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'",
                (serial,),
            )

    def used_bytes(self) -> int:
        ((used,),) = self.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(used)

    def is_sound(self, check_cancelled: Callable[[], None] | None) -> bool:
        self._database.set_progress_handler(check_cancelled, _STEPS_BETWEEN_CHECKS)
        check = partial(self.execute, "PRAGMA integrity_check(1)")
        return self._watcher.run(check, REWRITE_S) == [("ok",)]

    def shrink(self) -> None:
        ((spare,),) = self.execute(
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        )
        if spare > _SPARE_BYTES:  # only in a file of 0.1.0, which must be rewritten once
            with suppress(sqlite3.OperationalError):
                self.execute("PRAGMA auto_vacuum = FULL")
                self.execute("VACUUM")
        self.checkpoint()

    def scrub(self) -> bool:
        """Both the file and its log keep such copies."""

        def rewrite() -> bool:
            self.checkpoint()  # on a full disk, the log's space is needed again
            self.execute("VACUUM")
            ((busy, _, _),) = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return not busy

        return self._watcher.run(rewrite, REWRITE_S)

    def checkpoint(self) -> None:
        self._watcher.run(partial(checkpoint, self._database))


def _prepare(database: sqlite3.Connection, schema: Schema) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (owner,) = database.execute("PRAGMA application_id").fetchone()
    is_foreign = owner != schema.application_id
    if is_foreign and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StorageError("it holds some other kind of data")
    schema.check(version)
    if not version:
        database.execute("PRAGMA auto_vacuum = FULL")  # the file shrinks as rows go
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    database.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
    database.execute("PRAGMA wal_autocheckpoint = 0")  # see `checkpoint`
    database.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
    database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    database.execute("PRAGMA secure_delete = ON")
    for number, script in enumerate(schema.migrations[version:], start=version + 1):
        database.executescript(
            f"BEGIN IMMEDIATE; {script}; PRAGMA application_id = {schema.application_id};"
            f"PRAGMA user_version = {number}; COMMIT;"
        )


def checkpoint(database: sqlite3.Connection) -> None:
    """Copy the log into the file, if that can be done now.

    Before SQLite 3.51.3, a checkpoint that overlaps another connection's commit can corrupt the
    file (sqlite.org/wal.html#walresetbug). So only whoever holds the write lock makes one.
    """
    with suppress(sqlite3.Error):
        _, _, path = database.execute("PRAGMA database_list").fetchone()
        with closing(sqlite3.connect(path)) as other:
            other.execute("PRAGMA fullfsync = ON")
            database.execute("BEGIN IMMEDIATE")
            try:
                other.execute("PRAGMA wal_checkpoint(PASSIVE)")
            finally:
                database.rollback()
