"""The vector file: checksummed rows in SQLite. Every method blocks.

hnswlib's own files are not used, because a damaged one crashes the process or loads silently.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import astuple

from ruview_actors.storage.sqlite import StorageError, open_database, scrub, transaction
from ruview_actors.vectors.entry import Entry

_APPLICATION_ID = int.from_bytes(b"RVvc")
_MIGRATIONS = (
    """
    CREATE TABLE poses (
        serial INTEGER PRIMARY KEY AUTOINCREMENT,
        vector_id TEXT NOT NULL UNIQUE,
        node_id TEXT NOT NULL,
        origin TEXT NOT NULL,
        simulator INTEGER NOT NULL,
        person INTEGER NOT NULL,
        timestamp_ms INTEGER NOT NULL,
        embedding BLOB NOT NULL,
        checksum INTEGER NOT NULL
    );
    CREATE INDEX eviction_order ON poses (simulator DESC, serial) WHERE origin != 'supplied';
    CREATE TABLE totals (
        poses INTEGER NOT NULL, supplied INTEGER NOT NULL, purges INTEGER NOT NULL
    );
    INSERT INTO totals VALUES (0, 0, 0);
    CREATE TRIGGER count_in AFTER INSERT ON poses BEGIN
        UPDATE totals SET poses = poses + 1, supplied = supplied + (new.origin = 'supplied');
    END;
    CREATE TRIGGER count_out AFTER DELETE ON poses BEGIN
        UPDATE totals SET poses = poses - 1, supplied = supplied - (old.origin = 'supplied');
    END
    """,
)
_FIELDS = "node_id, origin, simulator, person, timestamp_ms, embedding, checksum"
_STEPS_BETWEEN_CHECKS = 100_000


class VectorFile:
    """Several processes may have it open. Raises StorageError for whatever goes wrong."""

    def __init__(self, path: Path, check_cancelled: Callable[[], None] | None = None) -> None:
        self.path = path
        with self._reporting():
            self._database = open_database(path, _APPLICATION_ID, _MIGRATIONS)
            try:
                self._database.set_progress_handler(check_cancelled, _STEPS_BETWEEN_CHECKS)
                self._verify()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._database.close()

    def purges(self) -> int:
        """How often rows were purged. When it changes, what was read before is void."""
        with self._reporting():
            return int(self._database.execute("SELECT purges FROM totals").fetchone()[0])

    def read(self, after: int, limit: int) -> tuple[list[Entry], int]:
        """Rows in the order of writing, and the serial to continue after."""
        query = f"SELECT serial, {_FIELDS} FROM poses WHERE serial > ? ORDER BY serial LIMIT ?"
        entries = []
        serial = after
        with self._reporting():
            # Row by row: each step releases the GIL, so the loop never waits long for it.
            for row in self._database.execute(query, (after, limit)):
                serial, node_id, origin, simulator, person, timestamp_ms, embedding, checksum = row
                entry = Entry(node_id, origin, simulator == 1, person, timestamp_ms, embedding)
                if not isinstance(embedding, bytes) or _checksum(entry) != checksum:
                    raise self._damaged(f"row {serial} fails its checksum")
                entries.append(entry)
        return entries, serial

    def write(self, entries: Sequence[Entry], capacity: int) -> list[bool]:
        """Commit to disk, evicting as `Collection` does. Says which entries found room."""
        with self._reporting(), transaction(self._database):
            kept = [self._insert(entry, capacity) for entry in entries]
            self._database.execute(
                "DELETE FROM poses WHERE serial IN (SELECT serial FROM poses"
                " WHERE origin != 'supplied' ORDER BY simulator DESC, serial"
                " LIMIT max(0, (SELECT poses FROM totals) - ?))",
                (capacity,),
            )
        return kept

    def delete(self, node_id: str | None, before_ms: int | None) -> int:
        with self._reporting(), transaction(self._database):
            removed = self._database.execute(
                "DELETE FROM poses WHERE (:node IS NULL OR node_id = :node)"
                " AND (:before IS NULL OR timestamp_ms < :before)",
                {"node": node_id, "before": before_ms},
            ).rowcount
            if removed:
                self._database.execute("UPDATE totals SET purges = purges + 1")
        return removed

    def scrub(self) -> None:
        with self._reporting():
            is_clean = scrub(self._database)
        if not is_clean:
            raise StorageError(f"another program is reading {self.path}; close it and purge again")

    def _insert(self, entry: Entry, capacity: int) -> bool:
        execute, vector_id = self._database.execute, entry.vector_id
        if entry.supplied:
            # Written anew, so that other processes read its new time.
            known = execute("DELETE FROM poses WHERE vector_id = ?", (vector_id,)).rowcount
            if not known and execute("SELECT supplied FROM totals").fetchone()[0] >= capacity:
                return False
        execute(
            f"INSERT OR IGNORE INTO poses (vector_id, {_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (vector_id, *astuple(entry), _checksum(entry)),
        )
        return True

    def _verify(self) -> None:
        if self._database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise self._damaged("it fails SQLite's integrity check")
        agreement = "SELECT poses = (SELECT count(*) FROM poses) FROM totals"
        if self._database.execute(agreement).fetchall() != [(1,)]:
            raise self._damaged("rows are missing")

    def _damaged(self, how: str) -> StorageError:
        return StorageError(f"{self.path} is damaged: {how}")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise self._damaged("its table definitions are garbled") from None
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"cannot use {self.path}: {error}") from error


def _checksum(entry: Entry) -> int:
    labels = f"{entry.node_id} {entry.origin} {entry.simulator} {entry.person} {entry.timestamp_ms}"
    return zlib.crc32(entry.embedding, zlib.crc32(labels.encode()))
