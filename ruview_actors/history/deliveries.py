"""What each alert rule has yet to send, and what it must remember. Everything here blocks."""

import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec
from msgspec import structs

from ruview_actors.model.events import Event
from ruview_actors.storage.sqlite import transaction


class Delivery(NamedTuple):
    event: Event
    sent_ms: int | None  # the last time


class Deliveries:
    """A row lasts until its event is sent or, for an incident, its acknowledgement is."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def together(self) -> AbstractContextManager[None]:
        return transaction(self._database)

    def waiting(self, route: str, kinds: Iterable[str], limit: int) -> list[Delivery]:
        """Those never sent, oldest first; then the acknowledged; then the newest of the rest."""
        rows = self._database.execute(
            "SELECT seq, body, sent_ms FROM events JOIN deliveries USING (seq) "
            "WHERE route = ? AND kind IN (SELECT value FROM json_each(?)) "
            "ORDER BY CASE WHEN sent_ms IS NULL THEN seq ELSE 1 << 62 END, "
            "acknowledged DESC, seq DESC LIMIT ?",
            (route, msgspec.json.encode(list(kinds)).decode(), limit),
        )
        return [
            Delivery(structs.replace(msgspec.json.decode(body, type=Event), cursor=str(seq)), sent)
            for seq, body, sent in rows
        ]

    def sent(self, route: str, event_id: str, unix_ms: int) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO deliveries SELECT ?, seq, ? FROM events WHERE event_id = ?",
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
        verb = "REPLACE" if replace else "IGNORE"
        self._database.execute(f"INSERT OR {verb} INTO alerting VALUES (?, ?)", (key, value))
