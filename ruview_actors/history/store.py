"""The history file, which several processes share. Everything here blocks."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec import Struct, structs

from ruview_actors.history import minutes
from ruview_actors.history.clock import DAY_MS, MINUTE_MS, home_zone
from ruview_actors.history.journal import Journal, Selection
from ruview_actors.history.minutes import Slice
from ruview_actors.model.events import SILENCE, STAY, Event, Observation, Subject
from ruview_actors.model.times import now_ms
from ruview_actors.settings.recording import EventKind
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
)
FAULTS = (StorageError, sqlite3.Error, OSError, msgspec.DecodeError)
_PURGE_MEMORY_MS = 3_600_000
_SEAMLESS_MS = 1_000


class Watch(Struct, frozen=True):
    """What the recording process leaves for the others to read."""

    previous_ms: int = 0  # when the stretch before this one ended; 0 if there was none
    since_ms: int = 0  # recording has had no break since
    written_ms: int = 0  # history is stored up to here
    hearing: bool = True  # whether any node reaches it
    wanted_ms: int = 0  # when a process that does hear nodes last asked to take over

    def continued_by(self, progress: "Watch") -> "Watch":
        previous_ms, since_ms = self.previous_ms, self.since_ms
        if (
            not progress.since_ms - _SEAMLESS_MS
            <= self.written_ms
            <= progress.written_ms + _SEAMLESS_MS
        ):
            previous_ms, since_ms = min(self.written_ms, progress.since_ms), progress.since_ms
        return Watch(previous_ms, since_ms, progress.written_ms, progress.hearing, self.wanted_ms)


class Store:
    def __init__(self, settings: Settings) -> None:
        self.zone = home_zone(settings)
        self._retention_ms = int(settings.config.history.retention_days * DAY_MS)
        self._database = open_database(settings.home.history_file, _APPLICATION_ID, _MIGRATIONS)
        self.journal = Journal(self._database, self.zone)

    def close(self) -> None:
        self._database.close()

    def version(self) -> tuple[int, int]:
        """Differs after any write, by this connection or another."""
        (theirs,) = self._database.execute("PRAGMA data_version").fetchone()
        return theirs, self._database.total_changes

    def watch(self) -> Watch:
        if (row := self._database.execute("SELECT * FROM watch").fetchone()) is None:
            raise StorageError("its record of who is recording is missing")
        return Watch(*row)

    def ask_to_take_over(self) -> None:
        self._database.execute("UPDATE watch SET wanted_ms = ?", (now_ms(),))

    def write(
        self,
        observations: Iterable[Observation],
        routes: Callable[[Event], Iterable[str]],
        slices: Sequence[Slice] = (),
        progress: Watch | None = None,
    ) -> None:
        """All or nothing."""
        with transaction(self._database):
            query = "SELECT node_id, max(before_ms) FROM purges GROUP BY node_id"
            purged = dict(self._database.execute(query))

            def purged_ms(*node_ids: str) -> int:
                return max(int(purged.get(node_id, 0)) for node_id in (None, *node_ids))

            for seen in observations:
                if seen.event.timestamp_ms >= purged_ms(*seen.subject.nodes):
                    self.journal.add(seen, routes(seen.event))
            for piece in slices:
                minutes.add(self._database, piece.after(purged_ms(piece.node_id)))
            if progress:
                self._advance(progress)

    def _advance(self, progress: Watch) -> None:
        merged = self.watch().continued_by(progress)
        self._database.execute("DELETE FROM watch")
        self._database.execute("INSERT INTO watch VALUES (?, ?, ?, ?, ?)", structs.astuple(merged))

    def stays(self) -> dict[Subject, Event]:
        """Each room's last arrival or departure, if none of its nodes has been silent since."""
        latest_of = self.journal.latest_of

        def is_current(stay: Event, subject: Subject) -> bool:
            silences = (latest_of(Subject((node_id,)), SILENCE) for node_id in subject.nodes)
            return all(
                event.kind is EventKind.NODE_BACK and event.timestamp_ms <= stay.timestamp_ms
                for event in filter(None, silences)
            )

        return {
            subject: stay
            for subject in self.journal.subjects(Selection())
            if (stay := latest_of(subject, STAY)) and is_current(stay, subject)
        }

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
        """Apply the retention period. An open fall outlives it."""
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
            fence = (node_id, min(end_ms, now), now)
            self._database.execute("INSERT INTO purges VALUES (?, ?, ?)", fence)
            if node_id is None:
                self._database.execute(
                    "UPDATE watch SET previous_ms = 0, "
                    "since_ms = min(max(since_ms, ?1), written_ms) WHERE previous_ms < ?1",
                    fence[1:2],
                )
        return events, days

    def scrub(self) -> None:
        if not scrub(self._database):
            raise StorageError("another program is reading it; close that and purge again")
