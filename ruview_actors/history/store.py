"""The history file, which several processes share. Everything here blocks."""

import heapq
import time
from collections.abc import Callable, Iterable

from msgspec import Struct, structs

from ruview_actors.history import minutes
from ruview_actors.history.backlog import Batch
from ruview_actors.history.deliveries import Deliveries
from ruview_actors.history.journal import Journal, Pause
from ruview_actors.household.memory import Erasure, Recollection, Saved, erased, node_key
from ruview_actors.household.reports import Checkpoint
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.times import DAY_MS, MINUTE_MS, now_ms, to_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.sqlite import StorageError, open_database, scrub, transaction

_APPLICATION_ID = 0x52564849  # "RVHI"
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
    UPDATE events SET body = json_set(body, '$.node_ids', json_extract(subject, '$.nodes'))
        WHERE json_extract(subject, '$.nodes') NOT NULL;
    UPDATE events SET body = json_set(
            body, '$.server', coalesce(json_extract(subject, '$.server'), ''))
        WHERE json_extract(subject, '$.nodes') IS NULL
    """,
    """
    CREATE TABLE alerting (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    DELETE FROM deliveries
        WHERE sent_ms NOT NULL AND seq IN (SELECT seq FROM events WHERE acknowledged)
    """,
)
_PURGE_MEMORY_MS = 3_600_000
_SEAMLESS_MS = 1_000

Erasures = dict[tuple[int, int], Erasure]  # by row and time


class Coverage(Struct, frozen=True):
    """What the recording process leaves for the others to read."""

    previous_ms: int = 0  # when the stretch before this one ended; 0 if there was none
    since_ms: int = 0  # recording has had no break since
    written_ms: int = 0  # history is stored up to here
    hearing: bool = True  # whether any node reaches it
    wanted_ms: int = 0  # when a process that does hear nodes last asked to take over
    last_pause: Pause | None = None  # from the journal

    def continued_by(self, checkpoint: Checkpoint) -> "Coverage":
        progress = Coverage(
            0, to_ms(checkpoint.since_at), to_ms(checkpoint.until_at), checkpoint.hearing
        )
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
            hearing=progress.hearing,
        )


class Store:
    def __init__(self, settings: Settings) -> None:
        self.zone = settings.time_zone
        self._layout = settings.layout
        self._retention_ms = int(settings.config.history.retention_days * DAY_MS)
        self._database = open_database(settings.home.history_file, _APPLICATION_ID, _MIGRATIONS)
        self.journal = Journal(self._database, self.zone)
        self.deliveries = Deliveries(self._database)

    def close(self) -> None:
        self._database.close()

    def version(self) -> tuple[int, int]:
        """Differs after any write, by this connection or another."""
        (theirs,) = self._database.execute("PRAGMA data_version").fetchone()
        return theirs, self._database.total_changes

    def coverage(self) -> Coverage:
        if (row := self._database.execute("SELECT * FROM watch").fetchone()) is None:
            raise StorageError("its record of who is recording is missing")
        pauses = self.journal.pauses(1)
        return structs.replace(Coverage(*row), last_pause=pauses[-1] if pauses else None)

    def ask_to_take_over(self) -> None:
        self._database.execute("UPDATE watch SET wanted_ms = ?", (now_ms(),))

    def write(
        self, batch: Batch, routes: Callable[[Event], Iterable[str]], applied: Erasures
    ) -> None:
        """All or nothing. `applied` are the erasures that the household already knows of."""
        with transaction(self._database):
            erasures = self.erasures()
            purges = [each for each in erasures.values() if not each.forget]

            def purged_ms(*node_ids: str) -> int:
                return max(
                    (p.before_ms for p in purges if p.node_id in (None, *node_ids)), default=0
                )

            changes = ((event, True) for event in batch.changes)
            for event, is_new in heapq.merge(changes, batch.incidents, key=_when):
                if event.timestamp_ms >= purged_ms(*event.node_ids):
                    self.journal.add(event, routes(event), is_new=is_new)
            for piece in batch.slices:
                minutes.add(self._database, piece.after(purged_ms(piece.node_id)))
            if erasures.keys() <= applied.keys():
                self._save(batch.saved)
            if batch.progress:
                self._advance(batch.progress)

    def _advance(self, progress: Checkpoint) -> None:
        merged = self.coverage().continued_by(progress)
        self._database.execute("DELETE FROM watch")
        self._database.execute(
            "INSERT INTO watch VALUES (?, ?, ?, ?, ?)", structs.astuple(merged)[:5]
        )

    def recollection(self) -> Recollection:
        return Recollection(self._saved(), self.journal.topics_on())

    def erasures(self) -> Erasures:
        """The last hour's, oldest first."""
        rows = self._database.execute(
            "SELECT rowid, purged_ms, node_id, before_ms, forget FROM purges"
        )
        return {
            (row, at): Erasure(node, before, bool(forget)) for row, at, node, before, forget in rows
        }

    def forget(self, node_id: str) -> bool:
        """Stop expecting a node. Its history stays. False if it is not remembered."""
        with transaction(self._database):
            if known := node_key(node_id) in self._saved():
                self._erase(Erasure(node_id, now_ms(), forget=True))
        return known

    def _saved(self) -> Saved:
        return dict(self._database.execute("SELECT key, record FROM household"))

    def _save(self, saved: Saved) -> None:
        self._database.executemany("INSERT OR REPLACE INTO household VALUES (?, ?)", saved.items())

    def _erase(self, erasure: Erasure) -> None:
        """From the saved household now, and from running ones when they next look."""
        kept = erased(self._saved(), self._layout, erasure, time.time())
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
        return None if day is None else max(int(day) * minutes.MINUTES_A_DAY, expiry)

    def minutes_of(self, node_id: str, first: int, end: int) -> bytes:
        return minutes.read(self._database, node_id, first, end)

    def expire(self) -> None:
        """Apply the retention period. An open incident outlives it."""
        now = now_ms()
        with transaction(self._database):
            self.journal.erase(None, now - self._retention_ms, keep_open=True)
            minutes.erase(self._database, None, (now - self._retention_ms) // MINUTE_MS)
            self._database.execute(
                "DELETE FROM purges WHERE purged_ms NOT BETWEEN ? AND ?",
                (now - _PURGE_MEMORY_MS, now),
            )

    def purge(self, node_id: str | None, before_ms: int | None) -> tuple[int, int]:
        """Return how many events and node-days were erased. `scrub` must follow."""
        now = now_ms()
        # With no time given, what a wrong clock dated in the future goes too.
        end_ms = 2**62 if before_ms is None else before_ms
        with transaction(self._database):
            events = self.journal.erase(node_id, end_ms, keep_open=False)
            days = minutes.erase(self._database, node_id, -(-end_ms // MINUTE_MS))
            self._erase(Erasure(node_id, min(end_ms, now)))
            if node_id is None:
                self._database.execute(
                    "UPDATE watch SET previous_ms = 0, "
                    "since_ms = min(max(since_ms, ?1), written_ms) WHERE previous_ms < ?1",
                    (min(end_ms, now),),
                )
        return events, days

    def scrub(self) -> None:
        if not scrub(self._database):
            raise StorageError("another program is reading it; close that and purge again")


def _when(pending: tuple[Event, bool]) -> tuple[int, bool]:
    """A fall comes before the primitive that it turns on."""
    return pending[0].timestamp_ms, pending[0].kind is EventKind.PRIMITIVE
