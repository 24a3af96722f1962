"""The audit store: hash-chained rows. Everything here blocks.

A decision gets its row at once. Its repeats are counted beside that row until they are sealed, as
one row of their own, so a steady caller adds a few rows an hour.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from ruview_actors.model.database_url import Place
from ruview_actors.model.times import CLOCK_IS_SET_MS, DAY_MS, now_ms
from ruview_actors.storage.sql import Schema, StorageError, open_store

OWNER = "(owner)"  # not a valid agent name, so no agent can write as the owner
STRANGER = "(unknown)"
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
    """
    DROP INDEX audit_by_time;
    DROP INDEX audit_by_agent;
    CREATE INDEX audit_by_agent ON audit (agent_id);
    CREATE TABLE repeats (
        id INTEGER PRIMARY KEY, timestamp_ms INTEGER NOT NULL, agent_id TEXT NOT NULL,
        tool TEXT NOT NULL, node_id TEXT, allowed INTEGER NOT NULL, reason TEXT NOT NULL,
        count INTEGER NOT NULL)
    """,
)
AUDIT = Schema("ruview_audit", int.from_bytes(b"RVAU"), _MIGRATIONS)
_COLUMNS = "id, timestamp_ms, agent_id, tool, node_id, allowed, reason, count"
_PRUNE_BATCH = 1000
_ROW_BYTES = 160  # with its index, at the most that is usual
_SERVER_ROW_BYTES = 240  # in PostgreSQL, whose erased rows wait for autovacuum
_DENIED_NODES = 32  # named for one agent between two seals
SEVERAL = "(several)"


class AuditEntry(Struct, gc=False):
    timestamp_ms: int
    agent_id: str
    tool: str
    node_id: str | None
    allowed: bool
    reason: str
    count: int = 1
    id: int = 0  # set when it is read back

    @property
    def key(self) -> "Key":
        return self.agent_id, self.tool, self.node_id, self.reason


Key = tuple[str, str, str | None, str]


class Tampered(StorageError):
    """The chain does not hold; the text names the first row that shows it."""


class Trail:
    def __init__(self, place: Place) -> None:
        self._database = open_store(place, AUDIT)
        self._row_bytes = _ROW_BYTES if isinstance(place, Path) else _SERVER_ROW_BYTES
        self._open: dict[Key, int] = {}  # the rows beside which repeats are counted
        self._rows: dict[str, int] = {}  # of each agent
        self._has_pruned = False
        self._denied: Counter[str] = Counter()

    def close(self) -> None:
        self._database.close()

    def append(self, entries: Iterable[AuditEntry]) -> None:
        with self._database.transaction():
            self._chain(list(entries))

    def count(self, entries: Iterable[AuditEntry], max_bytes: int) -> None:
        """Append those that are new since the last seal, and count the others as repeats."""
        with self._database.transaction():
            owners, fresh, repeats = [], dict[Key, AuditEntry](), []
            for entry in entries:
                if entry.agent_id == OWNER:
                    owners.append(entry)
                elif (entry := self._within_share(entry, max_bytes)).key in self._open:
                    repeats.append((self._open[entry.key], *structs.astuple(entry)[:-1]))
                elif earlier := fresh.get(entry.key):
                    earlier.count += entry.count
                else:
                    fresh[entry.key] = structs.replace(entry)
                    self._rows[entry.agent_id] += 1
                    self._denied[entry.agent_id] += not entry.allowed
            self._database.executemany(
                "INSERT INTO repeats VALUES (?,?,?,?,?,?,?,?) ON CONFLICT (id) DO UPDATE "
                "SET count = repeats.count + excluded.count, timestamp_ms = excluded.timestamp_ms",
                repeats,
            )
            self._chain(owners)
            opened = self._chain(list(fresh.values()))
        self._open |= opened

    def seal(self) -> None:
        """Move the repeats into the chain, each dated by its last."""
        with self._database.transaction():
            rows = self._database.execute(f"DELETE FROM repeats RETURNING {_COLUMNS}")
            opened = self._chain([_entry(row) for row in sorted(rows)])
        self._open, self._rows = opened, {}
        self._denied = Counter(row[2] for row in rows if not row[5])

    def _within_share(self, entry: AuditEntry, max_bytes: int) -> AuditEntry:
        """An agent that floods the trail is told of in less detail, and pushes nobody out."""
        if (agent := entry.agent_id) not in self._rows:
            query = "SELECT count(*) FROM audit WHERE agent_id = ?"
            (self._rows[agent],) = self._database.execute(query, (agent,)).fetchone()
        share = self._rows[agent] * self._row_bytes / max_bytes
        if share > 0.5:
            reason = "granted" if entry.allowed else "denied"
            return structs.replace(entry, tool=SEVERAL, node_id=SEVERAL, reason=reason)
        is_probing = not entry.allowed and self._denied[agent] >= _DENIED_NODES
        if entry.node_id and (share > 0.25 or (is_probing and entry.key not in self._open)):
            return structs.replace(entry, node_id=SEVERAL)
        return entry

    def _chain(self, entries: list[AuditEntry]) -> dict[Key, int]:
        if not entries:
            return {}
        _, _, last_id, last_hash = self._ends()
        ids, rows = {}, []
        for e in entries:
            ids[e.key] = last_id = last_id + 1
            row = (last_id, e.timestamp_ms, e.agent_id, e.tool, e.node_id, int(e.allowed), e.reason)
            last_hash = _link(last_hash, (*row, e.count))
            rows.append((*row, e.count, last_hash))
        self._database.executemany("INSERT INTO audit VALUES (?,?,?,?,?,?,?,?,?)", rows)
        self._database.execute("UPDATE chain SET head_id=?, head_hash=?", (last_id, last_hash))
        return ids

    def newest(
        self, *, agent: str | None, since_ms: int, before_id: int | None, limit: int
    ) -> list[AuditEntry]:
        """One page, the last written first. Give the last id as `before_id` for the next."""
        conditions = ["coalesce(r.timestamp_ms, a.timestamp_ms) >= :since"]
        if agent is not None:
            conditions.append("a.agent_id = :agent")
        if before_id is not None:
            conditions.append("a.id < :before")
        rows = self._database.execute(
            "SELECT a.id, a.timestamp_ms, a.agent_id, a.tool, a.node_id, a.allowed, a.reason, "
            "a.count + coalesce(r.count, 0) FROM audit AS a LEFT JOIN repeats AS r USING (id) "
            f"WHERE {' AND '.join(conditions)} ORDER BY a.id DESC LIMIT :limit",
            {"since": since_ms, "agent": agent, "before": before_id, "limit": limit},
        )
        return list(map(_entry, rows))

    def prune(self, before_ms: int, max_bytes: int) -> bool:
        """Drop a batch of rows from the start of the chain. True if more may remain."""
        with self._database.transaction():
            used = self._database.used_bytes() or self.row_count() * self._row_bytes
            last, excess = None, (used - max_bytes) // self._row_bytes
            believable = range(CLOCK_IS_SET_MS, now_ms() + DAY_MS)
            for place, (row_id, time, digest) in enumerate(self._oldest()):
                # What a wrong clock dated goes with the rows that follow it.
                if place < excess or (time in believable and time < before_ms):
                    last = (row_id, digest)
                elif time in believable:
                    break
                if last and place >= _PRUNE_BATCH:
                    break
            if last:
                self._database.execute("DELETE FROM audit WHERE id <= ?", last[:1])
                self._database.execute("UPDATE chain SET pruned_id=?, pruned_hash=?", last)
        if last:
            self._open, self._rows = {k: i for k, i in self._open.items() if i > last[0]}, {}
            self._database.checkpoint()  # on a full disk, the next batch needs the log's space
        elif self._has_pruned:
            self._database.shrink()
        self._has_pruned = last is not None
        return last is not None

    def _oldest(self) -> Iterator[tuple[int, int, bytes]]:
        query = "SELECT id, timestamp_ms, hash FROM audit WHERE id > ? ORDER BY id LIMIT ?"
        after, limit = 0, 1  # the first row mostly settles it
        while page := self._database.execute(query, (after, limit)):
            yield from page
            after, limit = page[-1][0], _PRUNE_BATCH

    def verify(self) -> Iterator[tuple[int, bytes]]:
        """Yield each row's id and hash as it is checked. Raises Tampered."""
        with self._database.snapshot():
            last_id, last_hash, head_id, head_hash = self._ends()
            pages = self._database.pages(f"SELECT {_COLUMNS}, hash FROM audit ORDER BY id")
            for *row, stored in chain.from_iterable(pages):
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


def _entry(row: tuple[Any, ...]) -> AuditEntry:
    row_id, time, who, tool, node, allowed, reason, count = row
    return AuditEntry(time, who, tool, node, bool(allowed), reason, count, row_id)


def _link(previous: bytes, row: object) -> bytes:
    return hashlib.sha256(previous + msgspec.json.encode(row)).digest()
