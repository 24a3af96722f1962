"""What each alert rule has yet to send, and what it must remember. Everything here blocks."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec
from msgspec import structs

from ruview_actors.model.events import INCIDENTS, Event
from ruview_actors.storage.sql import Connection


class Delivery(NamedTuple):
    event: Event
    sent_ms: int | None  # the last time


Sent = dict[str, list[Delivery]]  # by route


class Deliveries:
    """A row lasts until its event is sent or, for an incident, its acknowledgement is."""

    def __init__(self, database: Connection) -> None:
        self._database = database

    def together(self) -> AbstractContextManager[None]:
        return self._database.transaction()

    def waiting(self, route: str, kinds: Collection[str], limit: int) -> list[Delivery]:
        """Those never sent; then the acknowledged; then the rest. Of incidents the newest comes
        first, so that no number of stuck ones can hide it, and of other events the oldest.
        """
        query = (
            "SELECT seq, body, sent_ms FROM deliveries JOIN events USING (seq) "
            "WHERE route = ? AND +kind IN (SELECT value FROM json_each(?)) AND {} "
            f"deliveries.seq {'DESC' if set(kinds) & set(INCIDENTS) else 'ASC'} LIMIT ?"
        )
        values = route, msgspec.json.encode(list(kinds)).decode()
        # Apart, so that each alert of a long backlog does not sort all of it.
        rows = self._database.execute(query.format("sent_ms IS NULL ORDER BY"), (*values, limit))
        sent_before = query.format("sent_ms IS NOT NULL ORDER BY acknowledged = 0,")
        if len(rows) < limit:
            rows += self._database.execute(sent_before, (*values, limit - len(rows)))
        return [
            Delivery(structs.replace(msgspec.json.decode(body, type=Event), cursor=str(seq)), sent)
            for seq, body, sent in rows
        ]

    def of(self, newest_first: Sequence[Event]) -> Sent:
        """Those of the first 100 of these stored events."""
        events, found = {int(each.cursor or 0): each for each in newest_first[:100]}, Sent()
        query = "SELECT route, seq, sent_ms FROM deliveries WHERE seq >= ?"
        for route, seq, sent_ms in self._database.execute(query, (min(events),)) if events else ():
            if seq in events:
                found.setdefault(route, []).append(Delivery(events[seq], sent_ms))
        return found

    def sent(self, route: str, event_id: str, unix_ms: int) -> None:
        self._database.execute(
            "INSERT INTO deliveries SELECT ?, seq, ? FROM events WHERE event_id = ? "
            "ON CONFLICT (route, seq) DO UPDATE SET sent_ms = excluded.sent_ms",
            (route, unix_ms, event_id),
        )

    def finish(self, route: str, event_id: str) -> None:
        self._database.execute(
            "DELETE FROM deliveries WHERE route = ? "
            "AND seq IN (SELECT seq FROM events WHERE event_id = ?)",
            (route, event_id),
        )

    def recall(self, key: str) -> str | None:
        row = self._database.execute("SELECT value FROM alerting WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def remember(self, key: str, value: str, *, replace: bool = True) -> None:
        then = "UPDATE SET value = excluded.value" if replace else "NOTHING"
        query = f"INSERT INTO alerting VALUES (?, ?) ON CONFLICT (key) DO {then}"
        self._database.execute(query, (key, value))
