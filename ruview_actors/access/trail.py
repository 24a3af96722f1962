"""The audit file: hash-chained rows in SQLite. Everything here blocks."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from ruview_actors.storage.sqlite import StorageError, open_database, transaction

OWNER = "(owner)"  # not a valid agent name, so no agent can write as the owner
_APPLICATION_ID = 0x52564155  # "RVAU"
_MIGRATIONS = (
    """
    CREATE TABLE audit (
        id INTEGER PRIMARY KEY, timestamp_ms INTEGER NOT NULL, agent_id TEXT NOT NULL,
        tool TEXT NOT NULL, node_id TEXT, allowed INTEGER NOT NULL, reason TEXT NOT NULL,
        count INTEGER NOT NULL, hash BLOB NOT NULL);
    CREATE INDEX audit_by_time ON audit (timestamp_ms);
    CREATE INDEX audit_by_agent ON audit (agent_id, timestamp_ms);
    -- Both ends of the chain, so that cutting rows off either one shows.
    CREATE TABLE chain (
        pruned_id INTEGER NOT NULL, pruned_hash BLOB NOT NULL,
        head_id INTEGER NOT NULL, head_hash BLOB NOT NULL);
    INSERT INTO chain VALUES (0, x'', 0, x'')
    """,
)
_COLUMNS = "id, timestamp_ms, agent_id, tool, node_id, allowed, reason, count"
_PRUNE_BATCH = 20_000


class Entry(Struct, gc=False):
    timestamp_ms: int
    agent_id: str
    tool: str
    node_id: str | None
    allowed: bool
    reason: str
    count: int = 1
    id: int = 0  # set when it is read back


class Tampered(StorageError):
    """The chain does not hold; the text names the first row that shows it."""


class Trail:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path, _APPLICATION_ID, _MIGRATIONS)

    def close(self) -> None:
        self._database.close()

    def append(self, entries: Iterable[Entry]) -> None:
        with transaction(self._database):
            _, _, last_id, last_hash = self._ends()

            def rows() -> Iterator[tuple[object, ...]]:
                nonlocal last_id, last_hash
                for e in entries:
                    last_id += 1
                    row = (last_id, e.timestamp_ms, e.agent_id, e.tool, e.node_id)
                    row += (int(e.allowed), e.reason, e.count)  # type: ignore[assignment]
                    last_hash = _link(last_hash, row)
                    yield *row, last_hash

            self._database.executemany("INSERT INTO audit VALUES (?,?,?,?,?,?,?,?,?)", rows())
            self._database.execute("UPDATE chain SET head_id=?, head_hash=?", (last_id, last_hash))

    def newest(
        self, *, agent: str | None, since_ms: int, before_id: int | None, limit: int
    ) -> list[Entry]:
        """One page, newest first. Give the last id as `before_id` for the next."""
        conditions = ["timestamp_ms >= :since"]
        if agent is not None:
            conditions.append("agent_id = :agent")
        if before_id is not None:
            cursor_time = "(SELECT timestamp_ms FROM audit WHERE id = :before)"
            conditions.append(f"(timestamp_ms, id) < ({cursor_time}, :before)")
        rows = self._database.execute(
            f"SELECT {_COLUMNS} FROM audit WHERE {' AND '.join(conditions)} "
            "ORDER BY timestamp_ms DESC, id DESC LIMIT :limit",
            {"since": since_ms, "agent": agent, "before": before_id, "limit": limit},
        )
        return [
            Entry(time, who, tool, node, bool(allowed), reason, count, row_id)
            for row_id, time, who, tool, node, allowed, reason, count in rows
        ]

    def prune(self, before_ms: int) -> bool:
        """Drop a batch of old rows from the start of the chain. True if more may remain."""
        with transaction(self._database):
            last = None
            oldest = "SELECT id, timestamp_ms, hash FROM audit ORDER BY id LIMIT ?"
            for row_id, time, digest in self._database.execute(oldest, (_PRUNE_BATCH,)):
                if time >= before_ms:
                    break
                last = (row_id, digest)
            if last is None:
                return False
            self._database.execute("DELETE FROM audit WHERE id <= ?", last[:1])
            self._database.execute("UPDATE chain SET pruned_id=?, pruned_hash=?", last)
            return True

    def verify(self) -> Iterator[tuple[int, bytes]]:
        """Yield each row's id and hash as it is checked. Raises Tampered."""
        self._database.execute("BEGIN")  # one snapshot, while servers keep appending
        with self._database:
            last_id, last_hash, head_id, head_hash = self._ends()
            rows = self._database.execute(f"SELECT {_COLUMNS}, hash FROM audit ORDER BY id")
            for *row, stored in rows:
                last_id += 1
                if row[0] != last_id:
                    raise Tampered(f"row {last_id} is missing")
                last_hash = _link(last_hash, row)
                if stored != last_hash:
                    raise Tampered(f"row {last_id} was changed")
                yield last_id, last_hash
            if (last_id, last_hash) != (head_id, head_hash):
                raise Tampered(f"the trail ends at row {last_id}, but was written to row {head_id}")

    def row_count(self) -> int:
        pruned_id, _, head_id, _ = self._ends()
        return head_id - pruned_id

    def _ends(self) -> tuple[int, bytes, int, bytes]:
        if (ends := self._database.execute("SELECT * FROM chain").fetchone()) is None:
            raise Tampered("the record of the chain's ends is missing")
        pruned_id, pruned_hash, head_id, head_hash = ends
        return pruned_id, pruned_hash, head_id, head_hash


def _link(previous: bytes, row: object) -> bytes:
    return hashlib.sha256(previous + msgspec.json.encode(row)).digest()
