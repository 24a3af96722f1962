"""The actor that writes the history file, or stands by while another process does.

Every process has a household. The one that holds the lock stores what its household gives; the
others keep their last minutes in memory, so that whoever takes over can store what a killed
process had not.
"""

import logging
import math
from enum import Enum, auto
from functools import partial
from typing import Protocol

import trio
from filelock import Timeout
from msgspec import Struct, structs

from ruview_actors.history.backlog import Backlog
from ruview_actors.history.counting import SecondCounter
from ruview_actors.history.journal import OpenIncidents
from ruview_actors.history.status import recording_lock
from ruview_actors.history.store import Coverage, Erasures, Store
from ruview_actors.household.actor import Household
from ruview_actors.household.memory import Recollection
from ruview_actors.model.events import Event
from ruview_actors.model.times import now_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import Database, Unavailable
from supervisors import Child, Context

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.25
EXPIRY_INTERVAL_S = 3600.0
_START_PATIENCE_S = 0.5
_HANDOVER_S = 2.0
_REPLAY_MARGIN_S = 60.0


class Role(Enum):
    UNDECIDED = auto()  # the lock has not been tried, or cannot be
    STANDING_BY = auto()  # another process holds it
    TAKING_OVER = auto()  # this one does, and has yet to read what the last left
    LEADING = auto()


class FileView(Struct, frozen=True):
    """The part of the file that is read without waiting."""

    version: tuple[int, int] | None = None
    coverage: Coverage = Coverage()
    open_incidents: OpenIncidents = OpenIncidents()
    last_cursor: int = 0
    erasures: Erasures = {}


class Routing(Protocol):
    """Which alert rules want an event, by the keys of their deliveries."""

    @property
    def fall_keys(self) -> list[str]: ...

    def keys_for(self, event: Event) -> list[str]: ...


class HistoryWriter:
    """What the actor publishes: `role`, `problem` and `view`. All else is made in its run."""

    def __init__(
        self, settings: Settings, household: Household, backlog: Backlog, routing: Routing
    ) -> None:
        self.settings, self.household, self.backlog, self.routing = (
            settings,
            household,
            backlog,
            routing,
        )
        self.database = Database(settings.home.history_file, partial(Store, settings))
        self.role = Role.UNDECIDED
        self.problem: str | None = "history.db is being opened"
        self.view = FileView()
        self.applied: Erasures | None = None  # None until the file has first been read
        self._changed = trio.Event()

    def child(self) -> Child:
        return Child("writer", self._run)

    def next_change(self) -> trio.Event:
        """Is set when the view, the problem or the role next changes."""
        return self._changed

    def announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def refresh(self) -> None:
        view = await self.database.use(partial(_look, known=self.view))
        if view.version != self.view.version:
            self.view = view
            self.announce()

    async def _run(self, context: Context[None]) -> None:
        shift = _Shift(self)
        try:
            async with trio.open_nursery() as nursery:
                ready = trio.Event()
                nursery.start_soon(shift.keep, ready)
                # A locked or slow disk must not keep live reads from starting.
                with trio.move_on_after(_START_PATIENCE_S):
                    await ready.wait()
                context.started()
        finally:
            with trio.CancelScope(shield=True):
                try:
                    if self.role is Role.LEADING:
                        await shift.round()
                finally:
                    await shift.step_down(Role.UNDECIDED)
                    self.problem = "the part that records is restarting"
                    self.view = structs.replace(self.view, version=None)
                    self.announce()
                    await self.database.aclose()


class _Shift:
    """One run of the writer."""

    def __init__(self, writer: HistoryWriter) -> None:
        self._writer, self._backlog, self._use = writer, writer.backlog, writer.database.use
        self._history = writer.settings.config.history
        self._counter = SecondCounter(with_rates=self._history.record_vitals)
        self._lock = recording_lock(writer.settings.home)
        self._expire_at = self._bid_at = -math.inf

    async def keep(self, ready: trio.Event) -> None:
        while True:
            self._backlog.urgent = trio.Event()
            await self.round()
            ready.set()
            with trio.move_on_after(POLL_INTERVAL_S):
                await self._backlog.urgent.wait()

    async def round(self) -> None:
        writer, problem = self._writer, None
        self._backlog.count_spans(self._counter)
        try:
            if writer.applied is None:
                await self._recall()
            if not self._lock.is_locked and trio.current_time() >= self._bid_at:
                await self._bid()
            if writer.role is Role.TAKING_OVER:
                await self._take_over()
            await (self._lead() if writer.role is Role.LEADING else self._stand_by())
            self._apply_erasures()
        except Unavailable as error:
            problem = str(error)
            if problem != writer.problem:
                logger.error("nothing is being recorded: %s", error.__cause__ or error)
            writer.view = structs.replace(writer.view, version=None)
        if problem or writer.problem:
            writer.problem = problem
            writer.announce()

    async def step_down(self, role: Role) -> None:
        self._writer.role = role
        if self._lock.is_locked:
            await trio.to_thread.run_sync(self._lock.release)
            self._writer.announce()

    async def _recall(self) -> None:
        await self._bid()  # first, so that an unreadable file still has one process to alert
        erasures, recollection = await self._use(lambda s: (s.erasures(), s.recollection()))
        self._writer.applied = erasures
        self._writer.household.amend(recollection)

    def _apply_erasures(self) -> None:
        writer = self._writer
        for key, erasure in writer.view.erasures.items():
            if key not in (writer.applied or {}):
                self._backlog.drop_saved()
                writer.household.amend(erasure)
        writer.applied = writer.view.erasures

    async def _bid(self) -> None:
        home = self._writer.settings.home

        def acquire() -> None:
            home.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)

        if self._lock.is_locked:
            return
        try:
            await trio.to_thread.run_sync(acquire)
        except Timeout:
            self._writer.role = Role.STANDING_BY
        except OSError as error:
            self._writer.role = Role.UNDECIDED
            raise Unavailable(
                home.history_file, f"it cannot be locked: {error.strerror}"
            ) from error
        else:
            self._writer.role = Role.TAKING_OVER

    async def _take_over(self) -> None:
        writer = self._writer

        def prepare(store: Store) -> tuple[Coverage, Recollection]:
            for key in writer.routing.fall_keys:
                store.journal.queue_open_incidents(key)
            return store.coverage(), store.recollection()

        stored, recollection = await self._use(prepare)
        self._backlog.count_spans(self._counter)
        if stored.written_ms != writer.view.coverage.written_ms:
            self._backlog.drop_history(min(stored.written_ms, now_ms()))
        writer.household.amend(recollection)
        writer.role = Role.LEADING
        writer.announce()

    async def _lead(self) -> None:
        writer = self._writer
        while self._backlog:
            await self._write()
        await writer.refresh()
        now = trio.current_time()
        if now >= self._expire_at:
            await self._use(Store.expire)
            self._expire_at = now + EXPIRY_INTERVAL_S
        # A process that reaches no node, as with a wrong address, makes way for one that does.
        is_wanted = abs(now_ms() - writer.view.coverage.wanted_ms) < _HANDOVER_S * 1000
        if is_wanted and not self._is_hearing():
            await self.step_down(Role.STANDING_BY)
            self._bid_at = now + _HANDOVER_S

    async def _write(self) -> None:
        writer, batch = self._writer, self._backlog.peek()

        def write(store: Store) -> FileView:
            store.write(batch, writer.routing.keys_for, writer.applied or {})
            return _look(store, writer.view)

        writer.view = await self._use(write)
        self._backlog.stored(batch)
        writer.announce()

    async def _stand_by(self) -> None:
        before = self._writer.view.coverage
        await self._writer.refresh()
        coverage = self._writer.view.coverage
        if coverage.written_ms != before.written_ms:
            margin_s = _REPLAY_MARGIN_S + self._history.silent_after_s
            self._backlog.drop_events(min(coverage.written_ms, now_ms()) - int(margin_s * 1000))
            self._backlog.drop_history(min(coverage.written_ms, now_ms()))
        if not coverage.hearing and self._is_hearing():
            await self._use(Store.ask_to_take_over)

    def _is_hearing(self) -> bool:
        nodes = self._writer.household.snapshot(trio.current_time()).nodes
        return any(node.heard and not node.simulator for node in nodes.values())


def _look(store: Store, known: FileView) -> FileView:
    if (version := store.version()) == known.version:
        return known
    # The cursor comes first, so that whoever waits for a later one misses no event.
    last_cursor = store.journal.last_cursor()
    return FileView(
        version, store.coverage(), store.journal.open_incidents(), last_cursor, store.erasures()
    )
