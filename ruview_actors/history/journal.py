"""The stored events and their deliveries. Everything here blocks."""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import tzinfo

import msgspec
from msgspec import UNSET, Struct, structs

from ruview_actors.model.events import (
    BURST_GAP_MS,
    MAX_BURST_MS,
    Event,
    Granted,
    Observation,
    Subject,
)
from ruview_actors.model.times import now_ms
from ruview_actors.settings.recording import EventKind
from ruview_actors.storage.sqlite import transaction

# Two processes stamp the same packet at most this far apart.
_SKEW_MS = 2_000
_OPEN_FALL = "kind = 'fall' AND NOT acknowledged"
# Hops along the index, so it costs one step for each subject and none for each event.
_SUBJECTS = """
    WITH RECURSIVE found (subject) AS (
        SELECT min(subject) FROM events UNION ALL
        SELECT (SELECT min(subject) FROM events WHERE subject > found.subject)
        FROM found WHERE subject NOT NULL)
    SELECT json_group_array(json(subject)) FROM found WHERE subject NOT NULL"""
_AMONG = "IN (SELECT value FROM json_each(:subjects))"


class Selection(Struct, frozen=True, kw_only=True):
    granted: Granted = None
    nodes: frozenset[str] | None = None  # events that concern any of these
    kind: EventKind | None = None
    open_only: bool = False
    since_ms: int = 0
    until_ms: int = 2**62


class Tally(Struct, frozen=True, array_like=True):
    subject: Subject
    kind: EventKind
    count: int
    first_ms: int


class Journal:
    def __init__(self, database: sqlite3.Connection, zone: tzinfo) -> None:
        self._database = database
        self._zone = zone

    def add(self, seen: Observation, routes: Iterable[str]) -> None:
        """Store what is new in `seen`, and queue it for `routes`. Needs a transaction."""
        event, subject = seen.event, _text(seen.subject)
        if event.kind is EventKind.FALL:
            if self._extend_fall(event, subject) or not seen.on:
                return
        elif self._is_known(seen):
            return
        # Cursors follow the clock, so they tell nothing of how many events a caller cannot see.
        seq = max(self.last_cursor() + 1, now_ms())
        self._database.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?)",
            (
                *(seq, event.event_id, event.kind, subject, seen.topic, seen.on),
                *(event.timestamp_ms, _text(event)),
            ),
        )
        self._database.executemany(
            "INSERT INTO deliveries VALUES (?, ?, NULL)", [(route, seq) for route in routes]
        )

    def _is_known(self, claim: Observation) -> bool:
        on, stored_ms = self._database.execute(
            "SELECT is_on, timestamp_ms FROM events WHERE subject = ? AND topic = ? "
            "ORDER BY seq DESC LIMIT 1",
            (_text(claim.subject), claim.topic),
        ).fetchone() or (False, 0)
        # A stored time in the future means that the clock was set back, not that this is old.
        return on == claim.on or claim.event.timestamp_ms < stored_ms <= now_ms()

    def _extend_fall(self, fall: Event, subject: str) -> bool:
        """Merge `fall` into the stored event of the same burst, if there is one."""
        row = self._database.execute(
            "SELECT seq, body FROM events WHERE subject = :subject AND kind = 'fall' "
            "AND timestamp_ms BETWEEN :earliest AND :first + :skew "
            "AND json_extract(body, '$.flagged_until_ms') >= :first - :gap "
            "ORDER BY abs(timestamp_ms - :first) LIMIT 1",
            {
                "subject": subject,
                "earliest": fall.timestamp_ms - MAX_BURST_MS + _SKEW_MS,
                "first": fall.timestamp_ms,
                "skew": _SKEW_MS,
                "gap": BURST_GAP_MS,
            },
        ).fetchone()
        if row is None:
            return False
        stored = msgspec.json.decode(row[1], type=Event)
        if (fall.flagged_until_ms or 0) >= (stored.flagged_until_ms or 0) - _SKEW_MS:
            merged = structs.replace(
                stored,
                flagged_until_ms=fall.flagged_until_ms,
                movement_resumed=fall.movement_resumed,
                movement_resumed_ms=fall.movement_resumed_ms,
            )
            self._rewrite(row[0], merged)
        return True

    def _rewrite(self, seq: int, event: Event) -> None:
        self._database.execute(
            "UPDATE events SET body = ?, acknowledged = ? WHERE seq = ?",
            (_text(event), event.acknowledged, seq),
        )

    def acknowledge(self, event_id: str, granted: Granted, who: str, note: str) -> Event | None:
        """The first acknowledgement stands. None for an event that is unknown or hidden."""
        with transaction(self._database):
            row = self._database.execute(
                "SELECT seq, subject, body FROM events WHERE event_id = ?",
                (event_id.strip().lower(),),
            ).fetchone()
            if row is None or not msgspec.json.decode(row[1], type=Subject).is_visible(granted):
                return None
            event = msgspec.json.decode(row[2], type=Event)
            if not event.acknowledged:
                event = structs.replace(
                    event,
                    acknowledged=True,
                    acknowledged_by=who,
                    acknowledged_ms=now_ms(),
                    note=note or UNSET,
                )
                self._rewrite(row[0], event)
        return self._shown(row[0], event)

    def last_cursor(self) -> int:
        row = self._database.execute("SELECT seq FROM sqlite_sequence").fetchone()
        return int(row[0]) if row else 0

    def subjects(self, selection: Selection) -> list[Subject]:
        (found,) = self._database.execute(_SUBJECTS).fetchone()
        return [
            subject
            for subject in msgspec.json.decode(found, type=list[Subject])
            if subject.is_visible(selection.granted)
            and (selection.nodes is None or subject.concerns(selection.nodes))
        ]

    def page(self, selection: Selection, after: int | None, limit: int) -> list[Event]:
        """Oldest first: the events that follow a cursor or, with none, the newest."""
        conditions = ["seq > :after", "timestamp_ms >= :since", "timestamp_ms < :until"]
        values: dict[str, object] = {"after": after or 0, "limit": limit, "kind": selection.kind}
        if selection.granted is not None or selection.nodes is not None:
            conditions.append(f"+subject {_AMONG}")  # the + keeps the scan in cursor order
            values["subjects"] = _listed(self.subjects(selection))
        if selection.kind:
            conditions.append("kind = :kind")
        if selection.open_only:
            conditions.append(_OPEN_FALL)
        return self._events(
            f"SELECT seq, body FROM events WHERE {' AND '.join(conditions)} "
            f"ORDER BY seq {'DESC' if after is None else 'ASC'} LIMIT :limit",
            values | {"since": selection.since_ms, "until": selection.until_ms},
        )

    def tallies(self, selection: Selection) -> list[Tally]:
        # One index range for each pair is several times quicker than GROUP BY.
        matching = (
            "FROM events INDEXED BY events_by_time WHERE subject = subjects.value "
            "AND kind = kinds.value AND timestamp_ms >= :since AND timestamp_ms < :until"
        )
        (found,) = self._database.execute(
            "SELECT json_group_array(json_array(json(subjects.value), kinds.value, "
            f"(SELECT count(*) {matching}), (SELECT min(timestamp_ms) {matching}))) "
            "FROM json_each(:subjects) AS subjects, json_each(:kinds) AS kinds "
            f"WHERE EXISTS (SELECT 1 {matching})",
            {
                "subjects": _listed(self.subjects(selection)),
                "kinds": _text(list(EventKind)),
                "since": selection.since_ms,
                "until": selection.until_ms,
            },
        ).fetchone()
        return msgspec.json.decode(found, type=list[Tally])

    def latest_of(self, subject: Subject, topic: str) -> Event | None:
        query = (
            "SELECT seq, body FROM events WHERE subject = :subject AND topic = :topic "
            "ORDER BY seq DESC LIMIT 1"
        )
        return next(iter(self._events(query, {"subject": _text(subject), "topic": topic})), None)

    def queue_open_falls(self, route: str) -> None:
        """A rule that was added or corrected hears of the falls that are still open."""
        self._database.execute(
            f"INSERT OR IGNORE INTO deliveries SELECT ?, seq, NULL FROM events WHERE {_OPEN_FALL}",
            (route,),
        )

    def deliveries(self, route: str, *, falls: bool, limit: int) -> list[tuple[Event, int | None]]:
        """What `route` has yet to get or must get again, with the time it was last sent."""
        rows = self._database.execute(
            "SELECT seq, body, sent_ms FROM events JOIN deliveries USING (seq) "
            "WHERE route = ? AND "
            + (
                "kind = 'fall' AND (sent_ms IS NULL OR NOT acknowledged) ORDER BY sent_ms, seq DESC"
                if falls
                else "kind != 'fall' ORDER BY deliveries.seq"
            )
            + " LIMIT ?",
            (route, limit),
        )
        return [
            (self._shown(seq, msgspec.json.decode(body, type=Event)), sent_ms)
            for seq, body, sent_ms in rows
        ]

    def delivered(self, route: str, event_id: str, unix_ms: int) -> None:
        query = "SELECT seq, kind FROM events WHERE event_id = ?"
        for seq, kind in self._database.execute(query, (event_id,)).fetchall():
            # A fall's row stays, to time its repeats.
            keep = kind == EventKind.FALL
            change = "UPDATE deliveries SET sent_ms = :sent" if keep else "DELETE FROM deliveries"
            self._database.execute(
                f"{change} WHERE route = :route AND seq = :seq",
                {"route": route, "seq": seq, "sent": unix_ms},
            )

    def erase(self, node_id: str | None, before_ms: int, *, keep_open: bool) -> int:
        """Needs a transaction. Returns how many events went."""
        subjects = self.subjects(Selection())
        erased = self._database.execute(
            f"DELETE FROM events WHERE subject {_AMONG} AND timestamp_ms < :before "
            f"AND NOT (:keep_open AND {_OPEN_FALL})",
            {
                "subjects": _listed([s for s in subjects if node_id is None or node_id in s.nodes]),
                "before": before_ms,
                "keep_open": keep_open,
            },
        ).rowcount
        self._database.execute("DELETE FROM deliveries WHERE seq NOT IN (SELECT seq FROM events)")
        return erased

    def _events(self, query: str, values: dict[str, object]) -> list[Event]:
        # One row for all: each row fetched would have to win the GIL back from the loop.
        (found,) = self._database.execute(
            f"SELECT json_group_array(json_array(seq, json(body))) FROM ({query})",
            values,
        ).fetchone()
        rows = msgspec.json.decode(found, type=list[tuple[int, Event]])
        return [self._shown(seq, event) for seq, event in sorted(rows, key=lambda row: row[0])]

    def _shown(self, seq: int, event: Event) -> Event:
        return structs.replace(event.dated(self._zone), cursor=str(seq))


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _listed(subjects: Sequence[Subject]) -> str:
    return _text([_text(subject) for subject in subjects])
