"""The actor that keeps the history file, or stands by while another process does.

Every process observes. The one that holds the lock stores what it sees; the others keep their
last minutes in memory, so that whoever takes over can store what a killed process had not.
"""

import heapq
import logging
import math
from collections.abc import Sequence
from datetime import UTC, tzinfo
from functools import partial

import trio
from filelock import Timeout
from msgspec import Struct

from ruview_actors.alerts.routes import Route
from ruview_actors.history.backlog import Backlog
from ruview_actors.history.clock import home_zone
from ruview_actors.history.handle import Handle, Unavailable
from ruview_actors.history.journal import Selection
from ruview_actors.history.status import recording_lock
from ruview_actors.history.store import Store, Watch
from ruview_actors.history.watcher import Watcher
from ruview_actors.model.events import Event, Subject
from ruview_actors.model.times import now_ms
from ruview_actors.settings.resolved import Settings
from supervisors import Child, Context

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.25
EXPIRY_INTERVAL_S = 3600.0
MAX_OPEN_FALLS = 1_000
_START_PATIENCE_S = 0.5
_HANDOVER_S = 2.0
_REPLAY_MARGIN_S = 60.0


class View(Struct, frozen=True):
    """The part of the file that is read without waiting."""

    version: tuple[int, int] | None = None
    watch: Watch = Watch()
    open_falls: Sequence[Event] = ()
    last_cursor: int = 0


class HistoryWriter:
    def __init__(
        self, settings: Settings, watcher: Watcher, backlog: Backlog, routes: Sequence[Route]
    ) -> None:
        self._settings = settings
        self._watcher = watcher
        self._backlog = backlog
        self._routes = routes
        self._lock = recording_lock(settings.home)
        self.handle = Handle(settings)
        self.zone: tzinfo = UTC  # the home's, once this has started
        self.view = View()
        self.stays: dict[Subject, Event] = {}  # as another process had them when this one began
        self.problem: str | None = "history.db is being opened"
        self.leading = False
        self.standing_by = False  # another process holds the lock
        self._changed = trio.Event()
        self._taken_over = False
        self._written: Watch | None = None
        self._expire_at = self._bid_at = -math.inf

    def child(self) -> Child:
        return Child("keeper", self._run)

    def next_change(self) -> trio.Event:
        """Is set when the view, the problem or the role next changes."""
        return self._changed

    def is_behind(self) -> bool:
        return self.leading and not self.problem and self._written is not self._watcher.progress

    async def refresh(self) -> None:
        view = await self.handle.use(partial(_look, known=self.view))
        if view.version != self.view.version:
            self.view = view
            self._announce()

    async def _run(self, context: Context[None]) -> None:
        self.zone = await trio.to_thread.run_sync(home_zone, self._settings)
        try:
            async with trio.open_nursery() as nursery:
                ready = trio.Event()
                nursery.start_soon(self._keep, ready)
                # A locked or slow disk must not keep live reads from starting.
                with trio.move_on_after(_START_PATIENCE_S):
                    await ready.wait()
                context.started()
        finally:
            with trio.CancelScope(shield=True):
                if self.leading:
                    await self._round()
                await self._step_down()
                await self.handle.aclose()

    async def _keep(self, ready: trio.Event) -> None:
        while True:
            self._backlog.urgent = trio.Event()
            await self._round()
            ready.set()
            with trio.move_on_after(POLL_INTERVAL_S):
                await self._backlog.urgent.wait()

    async def _round(self) -> None:
        problem = None
        try:
            if not self.leading and trio.current_time() >= self._bid_at:
                await self._bid()
            await (self._lead() if self.leading else self._stand_by())
        except Unavailable as error:
            problem = str(error)
            if problem != self.problem:
                logger.error("nothing is being recorded: %s", error.__cause__)
            self.view = View(None, self.view.watch, self.view.open_falls, self.view.last_cursor)
        if problem or self.problem:
            self.problem = problem
            self._announce()

    async def _bid(self) -> None:
        def acquire() -> None:
            self._settings.home.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)

        try:
            await trio.to_thread.run_sync(acquire)
        except Timeout:
            self.standing_by = True
        except OSError as error:
            self.standing_by = False
            raise Unavailable(f"history.db cannot be locked ({error.strerror})") from error
        else:
            self.leading, self.standing_by, self._taken_over = True, False, False

    async def _step_down(self) -> None:
        if self.leading:
            self.leading, self.standing_by = False, True
            await trio.to_thread.run_sync(self._lock.release)
            self._announce()

    async def _lead(self) -> None:
        if not self._taken_over:
            await self._take_over()
        while self._backlog or self._written is not self._watcher.progress:
            await self._write()
        await self.refresh()
        now = trio.current_time()
        if now >= self._expire_at:
            await self.handle.use(Store.expire)
            self._expire_at = now + EXPIRY_INTERVAL_S
        # A process that reaches no node, as with a wrong address, makes way for one that does.
        is_wanted = abs(now_ms() - self.view.watch.wanted_ms) < _HANDOVER_S * 1000
        if is_wanted and not self._is_hearing():
            await self._step_down()
            self._bid_at = now + _HANDOVER_S

    async def _take_over(self) -> None:
        def prepare(store: Store) -> Watch:
            for route in self._routes:
                if route.wants_falls:
                    store.journal.queue_open_falls(route.key)
            return store.watch()

        stored = await self.handle.use(prepare)
        self._watcher.flush()
        if self._written is None or stored.written_ms != self._written.written_ms:
            self._backlog.drop_history(min(stored.written_ms, now_ms()))
            if observer := self._watcher.observer:
                observer.deny_outages(trio.current_time())
        self._taken_over = True
        self._announce()

    async def _write(self) -> None:
        def routes(event: Event) -> list[str]:
            return [route.key for route in self._routes if route.wants(event)]

        batch = self._backlog.peek()
        progress = self._watcher.progress if self._backlog.fits_a_batch() else None
        observations = heapq.merge(batch.claims, batch.falls, key=lambda o: o.event.timestamp_ms)

        def write(store: Store) -> View:
            store.write(observations, routes, batch.slices, progress)
            return _look(store, self.view)

        self.view = await self.handle.use(write)
        self._backlog.stored(batch)
        self._written = progress or self._written
        self._announce()

    async def _stand_by(self) -> None:
        before = self.view
        await self.refresh()
        watch = self.view.watch
        if not before.watch.written_ms and watch.written_ms:
            self.stays = await self.handle.use(Store.stays)
        if watch.written_ms != before.watch.written_ms:
            margin_s = _REPLAY_MARGIN_S + self._settings.config.history.silent_after_s
            self._backlog.drop_events(min(watch.written_ms, now_ms()) - int(margin_s * 1000))
            self._backlog.drop_history(min(watch.written_ms, now_ms()))
        if not watch.hearing and self._is_hearing():
            await self.handle.use(Store.ask_to_take_over)

    def _is_hearing(self) -> bool:
        observer = self._watcher.observer
        return bool(observer and observer.has_live_nodes(trio.current_time()))

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()


def _look(store: Store, known: View) -> View:
    if (version := store.version()) == known.version:
        return known
    # The cursor comes first, so that whoever waits for a later one misses no event.
    last_cursor = store.journal.last_cursor()
    open_falls = store.journal.page(Selection(open_only=True), None, MAX_OPEN_FALLS)
    return View(version, store.watch(), open_falls, last_cursor)
