"""History as the rest of the program sees it."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from ruview_actors.duty.clock import Clock
from ruview_actors.history.backlog import Backlog
from ruview_actors.history.journal import acknowledged
from ruview_actors.history.status import RecordingStatus, as_left, is_current, last_break
from ruview_actors.history.store import Coverage, Store
from ruview_actors.history.writer import HistoryWriter, Role, Routing
from ruview_actors.household.actor import Household
from ruview_actors.household.reports import Checkpoint
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import Event
from ruview_actors.model.nodes import NodeFilter
from ruview_actors.model.times import now_ms, to_ms
from ruview_actors.sensing.tree import RESTART_BACKOFF
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import Busy, Database, Unavailable
from supervisors import Child, Context, Supervisor

T = TypeVar("T")

PATIENCE_S = 10.0
_GRACE_S = 2.0


class History:
    def __init__(
        self,
        settings: Settings,
        household: Household,
        backlog: Backlog,
        routing: Routing,
        clock: Clock,
    ) -> None:
        self._settings, self._household, self._backlog = settings, household, backlog
        self.writer = HistoryWriter(settings, household, backlog, routing, clock)
        # Questions have their own connection, so that a long one never delays a fall.
        self._reader = Database(
            settings.home.history, partial(Store, settings), deadline_s=PATIENCE_S
        )
        self._acknowledging = trio.Lock()
        self._askers: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()

    def child(self) -> Supervisor:
        children = [Child("reader", self._own_reader), self.writer.child()]
        return Supervisor("history", children, max_restarts=10, backoff=RESTART_BACKOFF)

    def recording(self) -> RecordingStatus:
        writer, coverage, progress = self.writer, self.writer.view.coverage, self._backlog.progress
        problem = writer.problem
        if not (problem or self._household.running):
            problem = "the part that follows the home is restarting"
        if problem:
            return RecordingStatus(by="nobody", since_ms=None, note=None, problem=problem)
        began_at = self._household.watching_since_at
        if writer.role is not Role.LEADING:
            # The other process may be starting, or resuming, at the same moment as this one.
            if time.time() - began_at < _GRACE_S and not is_current(coverage):
                coverage = Coverage(coverage.written_ms, now_ms(), now_ms())
            return as_left(coverage)
        coverage = coverage.continued_by(progress) if progress else coverage
        if coverage.written_ms < to_ms(began_at):  # its first checkpoint is on the way
            coverage = coverage.continued_by(Checkpoint(began_at, began_at, began_at, True))
        note = last_break(coverage)
        return RecordingStatus(
            by="this_process", since_ms=coverage.since_ms, note=note, problem=None
        )

    def unwatched_since_ms(self) -> int | None:
        """When the gap before this start began, or a pause in it ended. None if not known."""
        view, began_ms = self.writer.view, to_ms(self._household.watching_since_at)
        coverage, pause = view.coverage, view.coverage.last_pause
        since_ms = coverage.previous_ms if coverage.since_ms >= began_ms else coverage.written_ms
        if view.version is None or not since_ms:
            return None
        if pause and not pause.event.keep_falls:
            return max(since_ms, pause.ended_ms or pause.event.until_ms or began_ms)
        return since_ms

    def open_incidents(self, granted: NodeFilter) -> tuple[Iterator[Event], int]:
        """The newest first, and how many there are. They include those not yet stored."""
        view, zone = self.writer.view, self._settings.time_zone
        unstored = self._backlog.open_incidents()
        if unstored:
            stored = {event.event_id for event in view.open_incidents.newest_first}
            # Another process has stored, and someone may have acknowledged, the older ones.
            after_ms = view.coverage.written_ms if self.writer.role is Role.STANDING_BY else -1
            is_kept = self.writer.role is Role.STANDING_BY and not self.recording().problem
            unstored = [
                event
                for event in reversed(unstored)
                if not is_kept
                and event.event_id not in stored
                and event.timestamp_ms > after_ms
                and event.subject.is_visible(granted)
            ]
        count = sum(n for subject, n in view.open_incidents.counts if subject.is_visible(granted))
        incidents = (
            event.shown(zone, granted)
            for event in chain(unstored, view.open_incidents.newest_first)
            if event.subject.is_visible(granted)
        )
        return incidents, count + len(unstored)

    async def wait_for_news(self, cursor: int) -> None:
        """Return once any process has stored an event past `cursor`, or recording fails."""
        while self.writer.view.last_cursor <= cursor and not self.writer.problem:
            await self.writer.next_change().wait()

    async def catch_up(self, *, with_minutes: bool = False) -> None:
        """Store what the household already knows, if this process is the one recording."""
        writer, backlog = self.writer, self._backlog
        if writer.role is not Role.LEADING:
            return
        if with_minutes and writer.view.coverage.written_ms // 1000 != now_ms() // 1000:
            await self._household.checkpoint()

        def is_behind() -> bool:
            if with_minutes:
                return bool(backlog or backlog.has_checkpoint)
            # Later word on falls can keep coming for as long as they are flagged.
            return backlog.has_news or (backlog.has_events and backlog.writes < enough_writes)

        enough_writes = backlog.writes + 2  # the one under way, and the next
        with trio.move_on_after(PATIENCE_S):
            while is_behind() and writer.role is Role.LEADING and not writer.problem:
                backlog.urgent.set()
                await writer.next_change().wait()

    async def use(self, work: Callable[[Store], T], agent: str = "") -> T:
        """Run `work` on the history file, in a thread. Raises Refusal.

        Agents take turns, so that one's many questions do not hold up another's.
        """
        queue = self._askers.setdefault(agent, trio.Lock())
        with trio.move_on_after(PATIENCE_S) as waiting:
            await queue.acquire()
        if waiting.cancelled_caught:
            raise _crowded()
        try:
            return await self._reader.use(work, within_s=PATIENCE_S)
        except Busy:
            raise _crowded() from None
        except Unavailable as error:
            raise storage_refusal(str(error)) from None
        finally:
            queue.release()

    async def acknowledge(
        self, event_id: str, granted: NodeFilter, who: str, note: str
    ) -> Event | None:
        """On the writer's connection, where no question is ahead of it."""
        writer = self.writer
        await self.catch_up()
        for incident in self._backlog.open_incidents() if writer.problem else ():
            if incident.event_id == event_id.strip().lower():
                if not incident.subject.is_visible(granted):
                    break
                self._backlog.acknowledge(incident := acknowledged(incident, who, note))
                writer.announce()
                return incident.shown(self._settings.time_zone, granted)
        try:
            async with self._acknowledging:  # one at a time, so that no fall waits behind them
                event = await writer.database.use(
                    lambda store: store.journal.acknowledge(event_id, granted, who, note),
                    vital=True,
                )
                await writer.refresh()
        except Unavailable as error:
            raise storage_refusal(str(error)) from None
        if event is None and writer.problem:  # it may wait in another process's memory
            raise storage_refusal(writer.problem)
        return event

    async def _own_reader(self, context: Context[None]) -> None:
        try:
            context.started()
            await trio.sleep_forever()
        finally:
            await self._reader.aclose()


def _crowded() -> Refusal:
    message = "Too many questions are waiting for the history. Try again."
    return Refusal(Code.LIMIT_EXCEEDED, message, retry_after_ms=1000)


def storage_refusal(problem: str) -> Refusal:
    return Refusal(
        Code.STORAGE_UNAVAILABLE,
        f"Events and history are unavailable: {problem}. Live reads still work, and home.status "
        "lists incidents that could not be stored. The owner can run `ruview-actors doctor`.",
    )
