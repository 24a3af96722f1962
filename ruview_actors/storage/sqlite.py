"""Opens the project's SQLite files: private, versioned and shareable between processes."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

BUSY_TIMEOUT_S = 5.0


class StorageError(Exception):
    """The file is damaged, foreign, newer or out of reach. It was left as it is."""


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
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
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
    with database:
        yield


def scrub(database: sqlite3.Connection) -> bool:
    """Rewrite the file and empty its log, which both keep copies of erased rows.

    False if another program's reading kept the log from being emptied.
    """
    database.execute("VACUUM")
    busy, _, _ = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not busy
