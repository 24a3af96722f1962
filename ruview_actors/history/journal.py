"""The stored events and their deliveries. Everything here blocks.

Adding is idempotent, so that a retry, or a process that takes over and stores its last minutes,
makes no second event.
"""

from collections.abc import Iterable, Sequence
from datetime import tzinfo
from itertools import zip_longest

import msgspec
from msgspec import UNSET, Struct, structs

from ruview_actors.duty.calendar import Correction
from ruview_actors.household.falls import BURST_GAP_S
from ruview_actors.model.events import INCIDENTS, PAUSE, Event, EventKind, Subject
from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.times import now_ms
from ruview_actors.storage.sql import Connection

# Two processes stamp the same packet at most this far apart.
_SKEW_MS = 2_000
_LATE_MS = 300_000
_BURST_MS = BURST_GAP_S * 1000
_OPEN_KEPT = 50  # for each subject; more than an answer has room for
_INCIDENT = f"kind IN {tuple(kind.value for kind in INCIDENTS)}"
_OPEN = f"{_INCIDENT} AND acknowledged = 0"
# Hops along the index, so it costs one step for each subject and none for each event.
_SUBJECTS = """
    WITH RECURSIVE found (subject) AS (
        SELECT min(subject) FROM events UNION ALL
        SELECT (SELECT min(subject) FROM events WHERE subject > found.subject)
        FROM found WHERE subject IS NOT NULL)
    SELECT group_concat(subject, ',') FROM found"""
_AMONG = "IN (SELECT value FROM json_each(:subjects))"


class Selection(Struct, frozen=True, kw_only=True):
    granted: NodeFilter = ALL_NODES
    nodes: NodeFilter = ALL_NODES  # events that concern any of these
    kind: EventKind | None = None
    open_only: bool = False
    since_ms: int = 0
    until_ms: int = 2**62


class EventCount(Struct, frozen=True, array_like=True):
    subject: Subject
    kind: EventKind
    count: int
    first_ms: int


class OpenIncidents(Struct, frozen=True):
    """The newest of each subject, so that no node's incidents can crowd out another's."""

    counts: Sequence[tuple[Subject, int]] = ()
    newest_first: Sequence[Event] = ()


class Pause(Struct, frozen=True):
    event: Event  # the one that began it
    ended_ms: int | None  # None: no end is stored

    def overlap_ms(self, since_ms: int, until_ms: int) -> int:
        end_ms = self.ended_ms or self.event.until_ms or until_ms
        return max(0, min(end_ms, until_ms) - max(self.event.timestamp_ms, since_ms))


class FallMatching(Struct, frozen=True):
    """What bears on whether a fall that seems new is one that is stored."""

    after_cursor: int = 0  # up to it, times are those of another setting of the clock
    stall_ms: tuple[int, int] = (0, 0)  # a fall dated at its start may be from any time in it


PLAINLY = FallMatching()


class Journal:
    def __init__(self, database: Connection, zone: tzinfo) -> None:
        self._database = database
        self._zone = zone

    def add(
        self,
        event: Event,
        routes: Iterable[str],
        *,
        is_new: bool = True,
        matching: FallMatching = PLAINLY,
    ) -> None:
        """Store what is news in `event`, and queue it for `routes`. Needs a transaction.

        Later word on an incident is not `is_new`, and so cannot bring it back after a purge.
        """
        if event.is_incident:
            is_fall = event.kind is EventKind.FALL
            if (
                self._amend_fall(event, is_new, matching)
                if is_fall
                else self._amend_incident(event)
            ):
                return
            if not is_new:
                return
        elif event.kind != "drill" and self._is_known(event):
            return
        # Cursors follow the clock, so they tell nothing of how many events a caller cannot see.
        seq = max(self.last_cursor() + 1, now_ms())
        taken = "SELECT 1 FROM events WHERE event_id = ?"
        if self._database.execute(taken, (event.event_id,)).fetchone():
            # Ids come from the time, which a wrong clock can repeat.
            event = structs.replace(event, event_id=f"{event.event_id}{seq:x}")
        self._database.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(seq, event.event_id, event.kind, _text(event.subject), event.topic, event.is_on),
                *(event.timestamp_ms, event.acknowledged, _text(event)),
            ),
        )
        self._database.note_serial(seq)
        self._database.executemany(
            "INSERT INTO deliveries VALUES (?, ?, NULL)", [(route, seq) for route in routes]
        )

    def _is_known(self, event: Event) -> bool:
        row = self._database.execute(
            "SELECT body FROM events WHERE subject = ? AND topic = ? ORDER BY seq DESC LIMIT 1",
            (_text(event.subject), event.topic),
        ).fetchone()
        if row is None:
            return not event.is_on
        last = msgspec.json.decode(row[0], type=Event)
        if event.is_on and (last.until_ms, last.keep_falls) != (event.until_ms, event.keep_falls):
            is_same = False  # a switch was set again, on other terms
        else:
            is_same = last.is_on == event.is_on
        # A stored time in the future means that the clock was set back, not that this is old.
        return is_same or event.timestamp_ms < last.timestamp_ms <= now_ms()

    def _amend_fall(self, fall: Event, is_new: bool, matching: FallMatching) -> bool:
        """Bring the stored form of `fall` up to date, if there is one, under whatever id."""
        if (row := self._stored_form(fall, is_new, matching)) is None:
            return False
        merged = stored = msgspec.json.decode(row[1], type=Event)
        if (fall.flagged_until_ms or 0) >= (stored.flagged_until_ms or 0) - _SKEW_MS:
            merged = structs.replace(
                stored,
                node_ids=tuple(dict.fromkeys(stored.node_ids + fall.node_ids)),
                flagged_until_ms=fall.flagged_until_ms,
                movement_resumed=fall.movement_resumed,
                movement_resumed_ms=fall.movement_resumed_ms,
            )
        if is_new and stored.movement_resumed is not None:  # a late copy knows less
            merged = structs.replace(stored, node_ids=merged.node_ids)
        if (merged := acknowledged_as(fall, merged)) != stored:
            self._rewrite(row[0], merged)
        return True

    def _stored_form(
        self, fall: Event, is_new: bool, matching: FallMatching
    ) -> tuple[int, str] | None:
        query = "SELECT seq, body FROM events WHERE event_id = ?"
        named: tuple[int, str] | None = self._database.execute(query, (fall.event_id,)).fetchone()
        if named and is_new:  # a late copy, as after a cut in the network, or a clock that repeats
            late_ms = fall.timestamp_ms - msgspec.json.decode(named[1], type=Event).timestamp_ms
            named = named if abs(late_ms) < _LATE_MS and named[0] > matching.after_cursor else None
        if named and named[0] > matching.after_cursor:
            return named
        at_ms, (stalled_ms, woke_ms) = fall.timestamp_ms, matching.stall_ms
        last_ms = woke_ms if abs(at_ms - stalled_ms) < _SKEW_MS else at_ms
        # Processes that hear different nodes of a room see its fall begin at different times.
        rows = self._database.execute(
            "SELECT seq, body FROM events INDEXED BY falls_by_time WHERE kind = 'fall' "
            "AND timestamp_ms BETWEEN ? AND ? AND seq > ? AND instr(body, ?) > 0 ORDER BY seq DESC",
            (
                *(at_ms - _BURST_MS, last_ms + _BURST_MS, is_new * matching.after_cursor),
                f'"room":{_text(fall.room)}',  # within a body's texts, quotes are escaped
            ),
        )
        return rows[0] if rows and fall.room is not None else named

    def _amend_incident(self, incident: Event) -> bool:
        """As for a fall. Two processes may judge one silence a moment apart."""
        row = self._database.execute(
            "SELECT seq, body FROM events WHERE kind = ?1 AND topic = ?2 "
            "AND (event_id = ?3 OR abs(timestamp_ms - ?4) <= ?5)",
            (incident.kind, incident.topic, incident.event_id, incident.timestamp_ms, _SKEW_MS),
        ).fetchone()
        if row:
            merged = acknowledged_as(incident, msgspec.json.decode(row[1], type=Event))
            if incident.movement_resumed:
                moved_ms = incident.movement_resumed_ms
                merged = structs.replace(
                    merged, movement_resumed=True, movement_resumed_ms=moved_ms
                )
            self._rewrite(row[0], merged)
        return row is not None

    def _rewrite(self, seq: int, event: Event) -> None:
        self._database.execute(
            "UPDATE events SET subject = ?, body = ?, acknowledged = ?, timestamp_ms = ? "
            "WHERE seq = ?",
            (_text(event.subject), _text(event), event.acknowledged, event.timestamp_ms, seq),
        )

    def redate(self, correction: Correction, after_cursor: int) -> None:
        """Needs a transaction."""
        rows = self._database.execute("SELECT seq, body FROM events WHERE seq > ?", (after_cursor,))
        for seq, body in rows:
            self._rewrite(seq, correction.applied(msgspec.json.decode(body, type=Event), now_ms()))

    def acknowledge(self, event_id: str, granted: NodeFilter, who: str, note: str) -> Event | None:
        """The first acknowledgement stands. None for an event that is unknown or hidden."""
        with self._database.transaction():
            row = self._database.execute(
                "SELECT seq, subject, body FROM events WHERE event_id = ?",
                (event_id.strip().lower(),),
            ).fetchone()
            if row is None or not msgspec.json.decode(row[1], type=Subject).is_visible(granted):
                return None
            event = msgspec.json.decode(row[2], type=Event)
            if not event.acknowledged:
                event = acknowledged(event, who, note)
                self._rewrite(row[0], event)
        return self._shown(row[0], event, granted)

    def last_cursor(self) -> int:
        return self._database.last_serial()

    def subjects(self, selection: Selection) -> list[Subject]:
        (found,) = self._database.execute(_SUBJECTS).fetchone()
        return [
            subject
            for subject in msgspec.json.decode(f"[{found or ''}]", type=list[Subject])
            if subject.is_visible(selection.granted) and subject.concerns(selection.nodes)
        ]

    def page(self, selection: Selection, after: int | None, limit: int) -> list[Event]:
        """Oldest first: the events that follow a cursor or, with none, the newest."""
        conditions = ["seq > :after", "timestamp_ms >= :since", "timestamp_ms < :until"]
        values: dict[str, object] = {"after": after or 0, "limit": limit, "kind": selection.kind}
        if not (selection.granted.is_all and selection.nodes.is_all):
            conditions.append(f"+subject {_AMONG}")  # the + keeps the scan in cursor order
            values["subjects"] = _listed(self.subjects(selection))
        if selection.kind:
            conditions.append("kind = :kind")
        if selection.open_only:
            conditions.append(_OPEN)
        return self._events(
            f"SELECT seq, body FROM events WHERE {' AND '.join(conditions)} "
            f"ORDER BY seq {'DESC' if after is None else 'ASC'} LIMIT :limit",
            values | {"since": selection.since_ms, "until": selection.until_ms},
            selection.granted,
        )

    def tallies(self, selection: Selection) -> list[EventCount]:
        # One index range for each pair is several times quicker than GROUP BY.
        matching = (
            "FROM events INDEXED BY events_by_time WHERE subject = subjects.value "
            "AND kind = kinds.value AND timestamp_ms >= :since AND timestamp_ms < :until"
        )
        (found,) = self._database.execute(
            "SELECT group_concat('[' || subjects.value || ',\"' || kinds.value || '\",' || "
            f"(SELECT count(*) {matching}) || ',' || (SELECT min(timestamp_ms) {matching}) "
            "|| ']', ',') "
            "FROM json_each(:subjects) AS subjects, json_each(:kinds) AS kinds "
            f"WHERE EXISTS (SELECT 1 {matching})",
            {
                "subjects": _listed(self.subjects(selection)),
                "kinds": _text(list(EventKind)),
                "since": selection.since_ms,
                "until": selection.until_ms,
            },
        ).fetchone()
        return msgspec.json.decode(f"[{found or ''}]", type=list[EventCount])

    def pauses(self, limit: int) -> list[Pause]:
        """The newest, oldest first. One that is set again on other terms counts as two."""
        events = self._events(
            "SELECT seq, body FROM events WHERE subject = :subject AND topic = :topic "
            "ORDER BY seq DESC LIMIT :limit",
            {"subject": _text(Subject(home=True, shared=True)), "topic": PAUSE, "limit": 2 * limit},
            ALL_NODES,
        )
        ends = [later.timestamp_ms for later in events[1:]]
        return [
            Pause(event, end_ms and min(end_ms, event.until_ms or end_ms))
            for event, end_ms in zip_longest(events, ends)
            if event.is_on
        ]

    def topics_on(self) -> list[tuple[Subject, str]]:
        """Those whose last stored event turned them on."""
        rows = self._database.execute(
            f"SELECT subject, topic FROM events WHERE is_on = 1 AND NOT {_INCIDENT} "
            "AND seq IN (SELECT max(seq) FROM events GROUP BY subject, topic)"
        )
        return [(msgspec.json.decode(subject, type=Subject), topic) for subject, topic in rows]

    def open_incidents(self) -> OpenIncidents:
        query = (
            "SELECT seq, body FROM (SELECT seq, body, row_number() OVER "
            f"(PARTITION BY subject ORDER BY seq DESC) AS place FROM events WHERE {_OPEN}) "
            "AS ranked WHERE place <= :most"
        )
        counts = self._database.execute(
            f"SELECT subject, count(*) FROM events WHERE {_OPEN} GROUP BY subject"
        )
        return OpenIncidents(
            [(msgspec.json.decode(subject, type=Subject), count) for subject, count in counts],
            self._events(query, {"most": _OPEN_KEPT}, ALL_NODES)[::-1],
        )

    def queue_open_incidents(self, route: str) -> None:
        """A rule that was added or corrected hears of the incidents that are still open."""
        self._database.execute(
            f"INSERT INTO deliveries (route, seq) SELECT ?, seq FROM events WHERE {_OPEN} "
            "ON CONFLICT DO NOTHING",
            (route,),
        )

    def erase(self, node_id: str | None, before_ms: int, *, keep_open: bool) -> int:
        """Needs a transaction. Returns how many events went."""
        subjects = self.subjects(Selection())
        erased = self._database.execute(
            f"DELETE FROM events WHERE subject {_AMONG} AND timestamp_ms < :before "
            f"AND NOT (:keep_open = 1 AND {_OPEN})",
            {
                "subjects": _listed([s for s in subjects if node_id is None or node_id in s.nodes]),
                "before": before_ms,
                "keep_open": keep_open,
            },
        ).rowcount
        self._database.execute(
            "DELETE FROM deliveries WHERE NOT EXISTS "
            "(SELECT 1 FROM events WHERE events.seq = deliveries.seq)"
        )
        return erased

    def _events(self, query: str, values: dict[str, object], granted: NodeFilter) -> list[Event]:
        # One row for all: each row fetched would have to win the GIL back from the loop.
        (found,) = self._database.execute(
            f"SELECT group_concat('[' || seq || ',' || body || ']', ',') FROM ({query}) AS page",
            values,
        ).fetchone()
        rows = msgspec.json.decode(f"[{found or ''}]", type=list[tuple[int, Event]])
        return [
            self._shown(seq, event, granted) for seq, event in sorted(rows, key=lambda row: row[0])
        ]

    def _shown(self, seq: int, event: Event, granted: NodeFilter = ALL_NODES) -> Event:
        return structs.replace(event.shown(self._zone, granted), cursor=str(seq))


def acknowledged(event: Event, who: str, note: str) -> Event:
    return structs.replace(
        event, acknowledged=True, acknowledged_by=who, acknowledged_ms=now_ms(), note=note or UNSET
    )


def acknowledged_as(other: Event, event: Event) -> Event:
    """`event`, with the acknowledgement of its other form unless it has its own."""
    if event.acknowledged or not other.acknowledged:
        return event
    names = ("acknowledged", "acknowledged_by", "acknowledged_ms", "note")
    return structs.replace(event, **{name: getattr(other, name) for name in names})


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _listed(subjects: Sequence[Subject]) -> str:
    return _text([_text(subject) for subject in subjects])
