"""The vector store: checksummed rows. Every method blocks.

hnswlib's own files are not used, because a damaged one crashes the process or loads silently.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from msgspec.structs import astuple

from ruview_actors.model.database_url import Place
from ruview_actors.storage.sql import Schema, StorageError, open_store
from ruview_actors.vectors.entry import PoseEntry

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
    /* SQLite only */
    CREATE TRIGGER count_in AFTER INSERT ON poses BEGIN
        UPDATE totals SET poses = poses + 1, supplied = supplied + (new.origin = 'supplied');
    END;
    CREATE TRIGGER count_out AFTER DELETE ON poses BEGIN
        UPDATE totals SET poses = poses - 1, supplied = supplied - (old.origin = 'supplied');
    END
    """,
)
POSES = Schema("ruview_poses", int.from_bytes(b"RVvc"), _MIGRATIONS)
_FIELDS = "node_id, origin, simulator, person, timestamp_ms, embedding, checksum"


class VectorFile:
    """Several processes may have it open. Raises StorageError for whatever goes wrong."""

    def __init__(self, place: Place, check_cancelled: Callable[[], None] | None = None) -> None:
        self.place = place
        with self._reporting():
            self._database = open_store(place, POSES)
            try:
                self._verify(check_cancelled)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._database.close()

    def purges(self) -> int:
        """How often rows were purged. When it changes, what was read before is void."""
        with self._reporting():
            return int(self._database.execute("SELECT purges FROM totals").fetchone()[0])

    def read(self, after: int, limit: int) -> tuple[list[PoseEntry], int]:
        """Rows in the order of writing, and the serial to continue after."""
        query = f"SELECT serial, {_FIELDS} FROM poses WHERE serial > ? ORDER BY serial LIMIT ?"
        entries = []
        serial = after
        with self._reporting():
            for row in self._database.execute(query, (after, limit)):
                serial, node_id, origin, simulator, person, timestamp_ms, embedding, checksum = row
                entry = PoseEntry(node_id, origin, simulator == 1, person, timestamp_ms, embedding)
                if not isinstance(embedding, bytes) or _checksum(entry) != checksum:
                    raise self._damaged(f"row {serial} fails its checksum")
                entries.append(entry)
        return entries, serial

    def write(self, entries: Sequence[PoseEntry], capacity: int, purges: int = -1) -> list[bool]:
        """Commit, evicting as `Collection` does. Says which entries found room.

        Live poses are dropped if there was a purge after `purges` were counted.
        """
        database, kept = self._database, []
        with self._reporting(), database.transaction():
            ((poses, supplied, purged),) = database.execute("SELECT * FROM totals")
            for is_supplied, group in groupby(entries, lambda entry: entry.supplied):
                if not is_supplied:
                    live = list(group)
                    poses += self._insert(live) if purges in (-1, purged) else 0
                    kept += [True] * len(live)
                    continue
                for entry in group:
                    # Written anew, so that other processes read its new time.
                    query = "DELETE FROM poses WHERE vector_id = ?"
                    known = database.execute(query, (entry.vector_id,)).rowcount
                    kept.append(bool(known or supplied < capacity))
                    added = self._insert([entry]) - known if kept[-1] else 0
                    poses, supplied = poses + added, supplied + added
            poses -= database.execute(
                "DELETE FROM poses WHERE serial IN (SELECT serial FROM poses"
                " WHERE origin != 'supplied' ORDER BY simulator DESC, serial LIMIT ?)",
                (max(0, poses - capacity),),
            ).rowcount
            database.execute("UPDATE totals SET poses = ?, supplied = ?", (poses, supplied))
        return kept

    def delete(self, node_id: str | None, before_ms: int | None) -> int:
        with self._reporting(), self._database.transaction():
            removed = self._database.execute(
                "DELETE FROM poses WHERE (:node IS NULL OR node_id = :node)"
                " AND (:before IS NULL OR timestamp_ms < :before)",
                {"node": node_id, "before": before_ms},
            ).rowcount
            # In PostgreSQL the count is the log of purges, also for poses that are only in memory.
            if removed or not isinstance(self.place, Path):
                self._database.execute(
                    "UPDATE totals SET purges = purges + 1, poses = (SELECT count(*) FROM poses),"
                    " supplied = (SELECT count(*) FROM poses WHERE origin = 'supplied')"
                )
        return removed

    def scrub(self) -> None:
        with self._reporting():
            is_clean = self._database.scrub()
        if not is_clean:
            raise StorageError(f"another program is reading {self.place}; close it and purge again")

    def _insert(self, entries: Sequence[PoseEntry]) -> int:
        last = self._database.last_serial()
        added = self._database.executemany(
            f"INSERT INTO poses (serial, vector_id, {_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            [(n, e.vector_id, *astuple(e), _checksum(e)) for n, e in enumerate(entries, last + 1)],
        )
        self._database.note_serial(last + len(entries))
        return added

    def _verify(self, check_cancelled: Callable[[], None] | None) -> None:
        if not self._database.is_sound(check_cancelled):
            raise self._damaged("it fails SQLite's integrity check")
        agreement = "SELECT poses = (SELECT count(*) FROM poses) FROM totals"
        if self._database.execute(agreement) != [(1,)]:
            raise self._damaged("rows are missing")

    def _damaged(self, how: str) -> StorageError:
        return StorageError(f"{self.place} is damaged: {how}")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise self._damaged("its table definitions are garbled") from None
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"cannot use {self.place}: {error}") from error


def _checksum(entry: PoseEntry) -> int:
    labels = f"{entry.node_id} {entry.origin} {entry.simulator} {entry.person} {entry.timestamp_ms}"
    return zlib.crc32(entry.embedding, zlib.crc32(labels.encode()))
