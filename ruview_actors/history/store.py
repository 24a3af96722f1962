"""The history store, which several processes share. Everything here blocks."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct, structs

from ruview_actors.duty.calendar import Correction
from ruview_actors.history import minutes
from ruview_actors.history.backlog import Batch, is_erased
from ruview_actors.history.deliveries import Deliveries
from ruview_actors.history.journal import PLAINLY, FallMatching, Journal, Pause
from ruview_actors.household.memory import (
    IMPORTED_KEY,
    Erasure,
    Recollection,
    Saved,
    erased,
    node_key,
    with_import,
)
from ruview_actors.household.reports import Checkpoint
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.hours import MINUTES_A_DAY
from ruview_actors.model.times import DAY_MS, MINUTE_MS, now_ms, to_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.reserve import with_room
from ruview_actors.storage.sql import Connection, Schema, StorageError, Unconfirmed, open_store

_MIGRATIONS = (
    """
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, event_id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
        subject TEXT NOT NULL, topic TEXT NOT NULL, is_on INTEGER NOT NULL,
        timestamp_ms INTEGER NOT NULL, acknowledged INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE INDEX events_by_kind ON events (kind);
    CREATE INDEX events_by_topic ON events (subject, topic);
    CREATE INDEX events_by_time ON events (subject, kind, timestamp_ms);
    CREATE TABLE deliveries (
        route TEXT, seq INTEGER, sent_ms INTEGER, PRIMARY KEY (route, seq)) WITHOUT ROWID;
    CREATE TABLE days (
        node_id TEXT NOT NULL, day INTEGER NOT NULL, minutes BLOB NOT NULL, UNIQUE (node_id, day));
    -- Keeps a running server from writing back what it still had in memory.
    CREATE TABLE purges (node_id TEXT, before_ms INTEGER NOT NULL, purged_ms INTEGER NOT NULL);
    CREATE TABLE watch (
        previous_ms INTEGER NOT NULL, since_ms INTEGER NOT NULL, written_ms INTEGER NOT NULL,
        hearing INTEGER NOT NULL, wanted_ms INTEGER NOT NULL);
    INSERT INTO watch VALUES (0, 0, 0, 1, 0)
    """,
    """
    CREATE TABLE household (key TEXT PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
    ALTER TABLE purges ADD COLUMN forget INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX falls_by_time ON events (timestamp_ms) WHERE kind = 'fall';
    /* SQLite only */
    UPDATE events SET body = json_set(body, '$.node_ids', json_extract(subject, '$.nodes'))
        WHERE json_extract(subject, '$.nodes') NOT NULL;
    UPDATE events SET body = json_set(
            body, '$.server', coalesce(json_extract(subject, '$.server'), ''))
        WHERE json_extract(subject, '$.nodes') IS NULL
    """,
    """
    CREATE TABLE alerting (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    /* SQLite only */
    DELETE FROM deliveries
        WHERE sent_ms NOT NULL AND seq IN (SELECT seq FROM events WHERE acknowledged)
    """,
)
HISTORY = Schema("ruview_history", int.from_bytes(b"RVHI"), _MIGRATIONS)
_PURGE_MEMORY_MS = 3_600_000
_SEAMLESS_MS = 1_000

Erasures = dict[tuple[object, ...], Erasure]  # by their rows


class Coverage(Struct, frozen=True):
    """What the recording process leaves for the others to read."""

    previous_ms: int = 0  # when the stretch before this one ended; 0 if there was none
    since_ms: int = 0  # recording has had no break since
    written_ms: int = 0  # history is stored up to here
    last_pause: Pause | None = None  # from the journal

    def continued_by(self, checkpoint: Checkpoint) -> "Coverage":
        progress = Coverage(0, to_ms(checkpoint.since_at), to_ms(checkpoint.until_at))
        previous_ms, since_ms = self.previous_ms, self.since_ms
        if (
            not progress.since_ms - _SEAMLESS_MS
            <= self.written_ms
            <= progress.written_ms + _SEAMLESS_MS
        ):
            previous_ms, since_ms = min(self.written_ms, progress.since_ms), progress.since_ms
        return structs.replace(
            self,
            previous_ms=previous_ms,
            since_ms=since_ms,
            written_ms=progress.written_ms,
        )


class Store:
    def __init__(self, settings: Settings) -> None:
        self.zone = settings.time_zone
        self._settings = settings
        self._retention_ms = int(settings.config.history.retention_days * DAY_MS)
        opening = partial(open_store, settings.home.history, HISTORY)
        self._database = with_room(settings.home.data_dir, opening)  # even reading needs a new file
        self._unconfirmed: list[minutes.Slice] = []
        self.journal = Journal(self._database, self.zone)
        self.deliveries = Deliveries(self._database)

    def close(self) -> None:
        self._database.close()

    def version(self) -> tuple[int, int]:
        """Differs after any write, by this connection or another."""
        return self._database.version()

    def coverage(self) -> Coverage:
        query = "SELECT previous_ms, since_ms, written_ms FROM watch"
        if (row := self._database.execute(query).fetchone()) is None:
            raise StorageError("its record of who is recording is missing")
        pauses = self.journal.pauses(1)
        return structs.replace(Coverage(*row), last_pause=pauses[-1] if pauses else None)

    def write(
        self,
        batch: Batch,
        routes: Callable[[Event], Iterable[str]],
        applied: Erasures,
        matching: FallMatching = PLAINLY,
        fence: Callable[[Connection], None] | None = None,
    ) -> None:
        """All or nothing. `applied` are the erasures that the household already knows of."""
        with self._noting_doubt(batch), self._database.transaction():
            if fence:
                fence(self._database)
            erasures, now = self.erasures(), now_ms()
            # An event that was given after a purge was applied is later, whatever its date.
            news = [each for key, each in erasures.items() if key not in applied]
            changes = ((event, True) for event in batch.changes)
            for event, is_new in heapq.merge(changes, batch.incidents, key=_when):
                if not any(each.before_ms <= now and is_erased(event, each) for each in news):
                    self.journal.add(event, routes(event), is_new=is_new, matching=matching)
            purges = [each for each in erasures.values() if not each.forget]
            for piece in () if batch.slices == self._unconfirmed else batch.slices:
                ends = (p.before_ms for p in purges if p.node_id in (None, piece.node_id))
                purged_ms = max((end_ms for end_ms in ends if end_ms <= now), default=0)
                minutes.add(self._database, piece.after(purged_ms))
            if erasures.keys() <= applied.keys():
                self._save(batch.saved)
            if batch.progress:
                self._advance(batch.progress)

    @contextmanager
    def _noting_doubt(self, batch: Batch) -> Iterator[None]:
        """Seconds that may have been added are not added again: a gap is truer than a double."""
        try:
            yield
        except Unconfirmed:
            self._unconfirmed = batch.slices
            raise

    def add_import(self, slices: Iterable[minutes.Slice], routine: bytes | None) -> None:
        with self._database.transaction():
            for piece in slices:
                minutes.add(self._database, piece)
            if routine:
                self._save(with_import(self._saved(), routine))

    def has_import(self) -> bool:
        """Whether a routine waits for the household."""
        query = "SELECT 1 FROM household WHERE key = ? AND length(record) > 0"
        return self._database.execute(query, (IMPORTED_KEY,)).fetchone() is not None

    def _advance(self, progress: Checkpoint) -> None:
        merged = self.coverage().continued_by(progress)
        self._database.execute(
            "UPDATE watch SET previous_ms = ?, since_ms = ?, written_ms = ?",
            (merged.previous_ms, merged.since_ms, merged.written_ms),
        )

    def redate(self, correction: Correction, after_cursor: int) -> None:
        with self._database.transaction():
            self.journal.redate(correction, after_cursor)
            first, end = correction.first_ms // MINUTE_MS, correction.last_ms // MINUTE_MS + 1
            minutes.move(self._database, first, end, round(correction.by_ms / MINUTE_MS))

    def recollection(self) -> Recollection:
        return Recollection(self._saved(), self.journal.topics_on())

    def erasures(self) -> Erasures:
        """The last hour's, oldest first."""
        query = "SELECT node_id, before_ms, forget, purged_ms FROM purges ORDER BY purged_ms"
        return {row: Erasure(row[0], row[1], bool(row[2])) for row in self._database.execute(query)}

    def forget(self, node_id: str) -> bool:
        """Stop expecting a node. Its history stays. False if it is not remembered."""
        with self._database.transaction():
            if known := node_key(node_id) in self._saved():
                self._erase(Erasure(node_id, now_ms(), forget=True))
        return known

    def _saved(self) -> Saved:
        return dict(self._database.execute("SELECT key, record FROM household"))

    def _save(self, saved: Saved) -> None:
        self._database.executemany(
            "INSERT INTO household VALUES (?, ?) "
            "ON CONFLICT (key) DO UPDATE SET record = excluded.record",
            saved.items(),
        )

    def _erase(self, erasure: Erasure) -> None:
        """From the saved household now, and from running ones when they next look."""
        kept = erased(self._saved(), self._settings.layout, erasure, time.time())
        self._database.execute("DELETE FROM household")
        self._save(kept)
        row = (erasure.node_id, erasure.before_ms, now_ms(), erasure.forget)
        self._database.execute("INSERT INTO purges VALUES (?, ?, ?, ?)", row)

    def node_ids(self) -> list[str]:
        """The nodes that have history."""
        query = "SELECT DISTINCT node_id FROM days WHERE node_id != ?"
        return [node_id for (node_id,) in self._database.execute(query, (minutes.RECORDER,))]

    def first_minute(self) -> int | None:
        """No history that is still to be kept precedes this Unix minute."""
        (day,) = self._database.execute("SELECT min(day) FROM days").fetchone()
        expiry = (now_ms() - self._retention_ms) // MINUTE_MS
        return None if day is None else max(int(day) * MINUTES_A_DAY, expiry)

    def minutes_of(self, node_id: str, first: int, end: int) -> bytes:
        return minutes.read(self._database, node_id, first, end)

    def expire(self, proved_ms: int) -> None:
        """Apply the retention period. An open incident outlives it."""
        now, before_ms = now_ms(), proved_ms - self._retention_ms
        self._in_steps(None, before_ms, keep_open=True)
        with self._database.transaction():
            self._database.execute(
                "DELETE FROM purges WHERE purged_ms NOT BETWEEN ? AND ?",
                (now - _PURGE_MEMORY_MS, now),
            )

        self._database.shrink()

    def _in_steps(self, node_id: str | None, end_ms: int, *, keep_open: bool) -> tuple[int, int]:
        """Erase a day at a time, since on a full disk only a little can be logged."""
        events = days = 0
        (first,) = self._database.execute("SELECT min(day) FROM days").fetchone()
        starts = self._database.execute(
            "SELECT day * ?1 FROM days WHERE day > ?2 UNION "
            "SELECT timestamp_ms / ?1 * ?1 FROM events ORDER BY 1",
            (DAY_MS, first),
        )

        def erase(until_ms: int) -> tuple[int, int]:
            minute = until_ms // MINUTE_MS if keep_open else -(-until_ms // MINUTE_MS)
            with self._database.transaction():
                count = self.journal.erase(node_id, until_ms, keep_open=keep_open)
                return count, minutes.erase(self._database, node_id, minute)

        for until_ms in (*(start for (start,) in starts if start < end_ms), end_ms):
            counts = with_room(self._settings.home.data_dir, partial(erase, until_ms))
            events, days = events + counts[0], days + counts[1]
        return events, days

    def purge(self, node_id: str | None, before_ms: int | None) -> tuple[int, int]:
        """Return how many events and node-days were erased. `scrub` must follow."""
        now = now_ms()
        # With no time given, what a wrong clock dated in the future goes too.
        end_ms = 2**62 if before_ms is None else before_ms
        events, days = self._in_steps(node_id, end_ms, keep_open=False)
        finish = partial(self._finish_purge, node_id, end_ms, min(end_ms, now))
        with_room(self._settings.home.data_dir, finish)
        return events, days

    def _finish_purge(self, node_id: str | None, end_ms: int, before_ms: int) -> None:
        """Tell running processes, and erase what they wrote meanwhile."""
        with self._database.transaction():
            self.journal.erase(node_id, end_ms, keep_open=False)
            minutes.erase(self._database, node_id, -(-end_ms // MINUTE_MS))
            self._erase(Erasure(node_id, before_ms))
            if node_id is None:
                known = self.coverage()
                self._database.execute(
                    "UPDATE watch SET previous_ms = 0, since_ms = ? WHERE previous_ms < ?",
                    (min(max(known.since_ms, before_ms), known.written_ms), before_ms),
                )

    def scrub(self) -> None:
        if not with_room(self._settings.home.data_dir, self._database.scrub):
            raise StorageError("another program is reading it; close that and purge again")


def _when(pending: tuple[Event, bool]) -> tuple[int, bool]:
    """A fall comes before the primitive that it turns on."""
    return pending[0].timestamp_ms, pending[0].kind is EventKind.PRIMITIVE
