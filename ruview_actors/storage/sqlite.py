"""Opens the project's SQLite files: private, versioned and shareable between processes."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ruview_actors.storage.sql import Connection, Rows, Schema
from ruview_actors.storage.sql import StorageError as StorageError

BUSY_TIMEOUT_S = 5.0
_LOG_BYTES = 1 << 20
_SPARE_BYTES = 1 << 20


class SqliteConnection(Connection):
    def __init__(self, path: Path, schema: Schema) -> None:
        self._database = open_database(path, schema.application_id, schema.migrations)

    def close(self) -> None:
        self._database.close()

    def execute(self, query: str, values: Any = ()) -> Rows:
        rows = Rows(cursor := self._database.execute(query, values))
        rows.rowcount = cursor.rowcount
        return rows

    def executemany(self, query: str, rows: Iterable[Any]) -> None:
        self._database.executemany(query, rows)

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._database)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.execute("BEGIN")
        with self._database:
            yield

    def version(self) -> tuple[int, int]:
        return self.execute("PRAGMA data_version")[0][0], self._database.total_changes

    def tables(self) -> list[str]:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        return [name for (name,) in self.execute(query)]

    def last_serial(self) -> int:
        return max((seq for (seq,) in self.execute("SELECT seq FROM sqlite_sequence")), default=0)

    def note_serial(self, serial: int) -> None:
        pass

    def used_bytes(self) -> int:
        return used_bytes(self._database)

    def shrink(self) -> None:
        shrink(self._database)

    def scrub(self) -> bool:
        return scrub(self._database)

    def checkpoint(self) -> None:
        checkpoint(self._database)


def open_database(path: Path, application_id: int, migrations: Sequence[str]) -> sqlite3.Connection:
    """Open `path`, creating or upgrading it. Blocks, so call it in a thread.

    `migrations[n]` is the SQL script that takes format n to n + 1. The connection is in
    autocommit mode and may move between threads, one at a time.
    """
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Switching a new file to WAL ignores the busy timeout, so first openers take turns.
        with FileLock(f"{path}.lock", timeout=BUSY_TIMEOUT_S, mode=0o600):
            if not path.exists():
                path.touch(mode=0o600)
            database = sqlite3.connect(
                path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )
            try:
                _prepare(database, application_id, migrations)
            except BaseException:
                database.close()
                raise
    except (OSError, sqlite3.Error, Timeout, StorageError) as error:
        raise StorageError(f"cannot open {path}: {error}") from error
    return database


def _prepare(database: sqlite3.Connection, application_id: int, migrations: Sequence[str]) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (owner,) = database.execute("PRAGMA application_id").fetchone()
    if owner != application_id and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StorageError("it holds some other kind of data")
    if version > len(migrations):
        raise StorageError(
            f"its format {version} is newer than this release; upgrade ruview-actors"
        )
    if not version:
        database.execute("PRAGMA auto_vacuum = FULL")  # the file shrinks as rows go
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    database.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
    database.execute("PRAGMA wal_autocheckpoint = 0")  # see `checkpoint`
    database.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
    database.execute("PRAGMA secure_delete = ON")
    for number, script in enumerate(migrations[version:], start=version + 1):
        database.executescript(
            f"BEGIN IMMEDIATE; {script}; PRAGMA application_id = {application_id};"
            f"PRAGMA user_version = {number}; COMMIT;"
        )


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock at once, so that what is read inside stays true until the commit."""
    database.execute("BEGIN IMMEDIATE")
    try:
        with database:
            yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            checkpoint(database)  # so that the next attempt can use the log's space again
        raise
    with suppress(OSError):
        if Path(f"{_path_of(database)}-wal").stat().st_size > _LOG_BYTES:
            checkpoint(database)


def checkpoint(database: sqlite3.Connection) -> None:
    """Copy the log into the file, if that can be done now.

    Before SQLite 3.51.3, a checkpoint that overlaps another connection's commit can corrupt the
    file (sqlite.org/wal.html#walresetbug). So only whoever holds the write lock makes one.
    """
    with suppress(sqlite3.Error), closing(sqlite3.connect(_path_of(database))) as other:
        other.execute("PRAGMA fullfsync = ON")
        database.execute("BEGIN IMMEDIATE")
        try:
            other.execute("PRAGMA wal_checkpoint(PASSIVE)")
        finally:
            database.rollback()


def _path_of(database: sqlite3.Connection) -> str:
    return str(database.execute("PRAGMA database_list").fetchone()[2])


def used_bytes(database: sqlite3.Connection) -> int:
    (used,) = database.execute(
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    ).fetchone()
    return int(used)


def shrink(database: sqlite3.Connection) -> None:
    """Give the space of erased rows back to the disk."""
    (spare,) = database.execute(
        "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    ).fetchone()
    if spare > _SPARE_BYTES:  # only in a file of 0.1.0, which must be rewritten once
        with suppress(sqlite3.OperationalError):
            database.execute("PRAGMA auto_vacuum = FULL")
            database.execute("VACUUM")
    checkpoint(database)


def scrub(database: sqlite3.Connection) -> bool:
    """Rewrite the file and empty its log, which both keep copies of erased rows.

    False if another program's reading kept the log from being emptied.
    """
    checkpoint(database)  # on a full disk, the log's space is needed again
    database.execute("VACUUM")
    busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not busy
