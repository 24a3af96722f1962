"""One rule's record of what it has sent: in the history file, and in memory until that takes it."""

import contextlib
from collections.abc import Callable, Collection

import trio

from ruview_actors.alerts.routes import Route
from ruview_actors.history.backlog import MAX_INCIDENTS
from ruview_actors.history.deliveries import Delivery
from ruview_actors.history.store import Store
from ruview_actors.history.writer import HistoryWriter, Role
from ruview_actors.model.events import Event
from ruview_actors.model.times import now_ms
from ruview_actors.storage.database import Unavailable

IN_HAND = 100
# The file may know a change already, as at each start, so it is given this long to say so.
_PATIENCE_WITH_CHANGES_S = 2.0


class Ledger:
    """It outlives a restart of the rule's actor."""

    def __init__(self, route: Route, writer: HistoryWriter) -> None:
        self.route, self._writer = route, writer
        self._unnoted: dict[str, int | None] = {}  # by event id: when sent, or None if finished
        self._unsaved: dict[str, str] = {}
        self._failing_since: float | None = None

    @property
    def speaks_for_the_home(self) -> bool:
        return not self._writer.is_cut_off and self._writer.role is not Role.STANDING_BY

    async def waiting(self, kinds: Collection[str], *, hurry: bool) -> list[Delivery]:
        """With `hurry`, an incident that nobody has heard of does not wait for a locked file."""
        found = {event.event_id: Delivery(event, None) for event in self._unstored(kinds)}
        await self.flush()
        unnoted = dict(self._unnoted)  # another lane may flush it during the read
        if not hurry or found.keys() <= unnoted.keys():
            # Those in the file are the older, and it has the last word on any that is both.
            known = {delivery.event.event_id: delivery for delivery in await self._stored(kinds)}
            found = known | found | known
        return [
            Delivery(event, unnoted.get(key, sent_ms))
            for key, (event, sent_ms) in found.items()
            if unnoted.get(key, 0) is not None
        ]

    async def _stored(self, kinds: Collection[str]) -> list[Delivery]:
        """Failing that, the open incidents as last seen, which must still be told and repeated."""
        writer, key = self._writer, self.route.key
        if not writer.is_cut_off:
            with contextlib.suppress(Unavailable):  # the writer reports it
                return await writer.database.use(
                    lambda s: s.deliveries.waiting(key, kinds, IN_HAND)
                )
        return [each for each in writer.view.sent.get(key, ()) if each.event.kind in kinds]

    def _unstored(self, kinds: Collection[str]) -> list[Event]:
        """Better an alert that the file may never hold than none."""
        if not self._writer.problem:
            self._failing_since = None
            return []
        backlog, now = self._writer.backlog, trio.current_time()
        if self._failing_since is None:
            self._failing_since = now
        closed = backlog.acknowledged_incidents()
        events = backlog.unstored_incidents() + [e for e in closed if e.event_id in self._unnoted]
        if now - self._failing_since >= _PATIENCE_WITH_CHANGES_S:
            written_ms = self._writer.view.coverage.written_ms if self._writer.is_cut_off else 0
            changes = backlog.unstored_changes()[-10 * IN_HAND :]
            events += [each for each in changes if each.timestamp_ms > written_ms]
        return [event for event in events if event.kind in kinds and self.route.wants(event)][
            -IN_HAND:
        ]

    async def sent(self, *events: Event) -> None:
        """They stay in the ledger, to be repeated and then cleared."""
        await self._mark({event.event_id: now_ms() for event in events})

    def note_no_answer(self) -> None:
        """Another machine may have a way there, and so should have duty."""
        self._writer.unreached_at = trio.current_time()

    async def finish(self, event: Event) -> None:
        await self._mark({event.event_id: None})

    async def recall(self, key: str) -> str | None:
        """Raises Unavailable."""
        if key in self._unsaved:
            return self._unsaved[key]
        return await self._writer.database.use(lambda store: store.deliveries.recall(key))

    async def remember(self, key: str, value: str) -> None:
        self._unsaved[key] = value
        await self.flush()

    async def _mark(self, marks: dict[str, int | None]) -> None:
        self._unnoted |= marks
        while len(self._unnoted) > MAX_INCIDENTS:
            del self._unnoted[next(iter(self._unnoted))]
        await self.flush()

    async def flush(self) -> None:
        """Not while the writer has a problem: the events may not be in the file yet."""
        marks, values = dict(self._unnoted), dict(self._unsaved)
        if self._writer.problem or not (marks or values):
            return
        with contextlib.suppress(Unavailable):
            await self._writer.database.use(_writing(self.route.key, marks, values))
            self._unnoted = {k: v for k, v in self._unnoted.items() if marks.get(k, 0) != v}
            self._unsaved = dict(self._unsaved.items() - values.items())


def _writing(
    route: str, marks: dict[str, int | None], values: dict[str, str]
) -> Callable[[Store], None]:
    def write(store: Store) -> None:
        with store.deliveries.together():
            for event_id, sent_ms in marks.items():
                if sent_ms is None:
                    store.deliveries.finish(route, event_id)
                else:
                    store.deliveries.sent(route, event_id, sent_ms)
            for key, value in values.items():
                store.deliveries.remember(key, value)

    return write
