"""The actor that writes the history file, or stands by while another process does.

Every process has a household. The one on duty stores all that its household gives. The others store
only their falls, which they alone may have heard, and keep their last minutes in memory, so that
whoever takes over can store what a killed or frozen process had not.
"""

import logging
import math
from collections import deque
from enum import Enum, auto
from functools import partial
from typing import Protocol

import trio
from msgspec import Struct, structs

from ruview_actors.duty.calendar import Correction
from ruview_actors.duty.claim_table import ClaimTable
from ruview_actors.duty.claims import ClaimFiles, Deposed
from ruview_actors.duty.clock import MAX_CORRECTIONS, Clock
from ruview_actors.duty.handover import Rank
from ruview_actors.duty.lease import Handled, Lease
from ruview_actors.history.backlog import Backlog, Batch
from ruview_actors.history.counting import SecondCounter
from ruview_actors.history.deliveries import Sent
from ruview_actors.history.journal import FallMatching, OpenIncidents
from ruview_actors.history.status import outage
from ruview_actors.history.store import Coverage, Erasures, Store
from ruview_actors.history.unstored_alerts import UnstoredAlerts, is_among
from ruview_actors.household.actor import Household
from ruview_actors.household.memory import IMPORTED_KEY, Expiry, Recollection
from ruview_actors.model.events import Event
from ruview_actors.model.times import now_ms, to_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import Database, Stuck, Unavailable
from ruview_actors.storage.file_notices import IDLE_POLL_S
from ruview_actors.storage.reserve import set_aside
from supervisors import Child, Context

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.25
EXPIRY_INTERVAL_S = 3600.0
_START_PATIENCE_S = 0.5
DEADLINE_S = 4.0  # after which an incident is alerted without being stored
_REPLAY_MARGIN_S = 60.0
_HEAD_START_MS = 1000  # for the process on duty, which stores a fall in order with the rest
_UNFIT_AFTER_S = 10.0
_UNREACHED_FOR_S = 60.0


class Role(Enum):
    STANDING_BY = auto()  # it does not hold the lease, and sends nothing
    TAKING_OVER = auto()  # it does, and has yet to read what the last holder left
    LEADING = auto()


class FileView(Struct, frozen=True):
    """The part of the file that is read without waiting."""

    version: tuple[int, int] | None = None
    coverage: Coverage = Coverage()
    open_incidents: OpenIncidents = OpenIncidents()
    last_cursor: int = 0
    erasures: Erasures = {}
    has_import: bool = False
    sent: Sent = {}  # of the open incidents


class Routing(Protocol):
    """Which alert rules want an event, by the keys of their deliveries."""

    @property
    def incident_keys(self) -> list[str]: ...

    def keys_for(self, event: Event) -> list[str]: ...


class HistoryWriter:
    """What the actor publishes: `role`, `problem` and `view`. All else is made in its run."""

    def __init__(
        self,
        settings: Settings,
        household: Household,
        backlog: Backlog,
        routing: Routing,
        clock: Clock,
    ) -> None:
        self.settings, self.household, self.backlog = settings, household, backlog
        self.routing, self.clock = routing, clock
        place = settings.home.history
        self.database = Database(place, partial(Store, settings), deadline_s=DEADLINE_S)
        url, folder = settings.home.data_url, settings.home.data_dir
        board = ClaimTable(url, lambda: routing.incident_keys) if url else ClaimFiles(folder)
        self.lease = Lease(board, self._standing, self._wake)
        self.serves = False  # `serve` outranks the others
        self.unreached_at = -math.inf  # when an incident last got no answer from its destination
        self.led_term = 0  # of the lease, once it has taken over in it
        self.unconfirmed: _Write | None = None  # one that outlasted its deadline
        self.dating = _Dating()  # outlives a run, or a restart would leave wrong dates
        self._untold, self._stored_at, self._heard_at = UnstoredAlerts(), math.inf, -math.inf
        self.problem: str | None = f"{place.name} is being opened"
        self.view = FileView()
        self.applied: Erasures | None = None  # None until the file has first been read
        self._changed = trio.Event()

    def child(self) -> Child:
        return Child("writer", self._run)

    @property
    def role(self) -> Role:
        if not self.lease.is_held:
            return Role.STANDING_BY
        return Role.LEADING if self.led_term == self.lease.term else Role.TAKING_OVER

    @property
    def is_cut_off(self) -> bool:
        """A file that cannot be written may yet be read. Asking a server would only take time."""
        return bool(self.problem and self.settings.home.data_url)

    def reconfigure(self) -> None:
        """The alert rules have changed, and a new one must hear of what is open."""
        self.led_term = 0
        self._wake()

    def note_incidents(self) -> None:
        marks, backlog = self.lease.handled_elsewhere, self.backlog
        backlog.told_elsewhere = {
            each.event_id for each in backlog.open_incidents() if is_among(each, marks)
        }
        now = trio.current_time()
        self._untold.note(backlog.unstored_incidents(), now, on_duty=self.lease.is_held)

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

    def look_again(self) -> None:
        self.backlog.urgent.set()

    def _wake(self) -> None:
        self.look_again()
        self.announce()

    def _standing(self) -> tuple[Rank, Handled]:
        now = trio.current_time()
        self.note_incidents()
        if not self.problem or now < self._stored_at:
            self._stored_at = now
        nodes = self.household.snapshot(now).nodes.values()
        if any(node.heard and not node.simulator for node in nodes):
            self._heard_at = now
        rank = Rank(
            # It starts after the writer, and a restart takes moments.
            follows=self.household.running or self.applied is None,
            has_untold=bool(self.problem) and self._untold.needs_duty(now),
            stores=now - self._stored_at < _UNFIT_AFTER_S,
            hears=now - self._heard_at < _UNFIT_AFTER_S,
            serves=self.serves,
            reaches=not self.settings.home.data_url or now - self.unreached_at > _UNREACHED_FOR_S,
        )
        return rank, self._untold.handled

    async def _run(self, context: Context[None]) -> None:
        shift = _WriterRun(self)
        try:
            async with trio.open_nursery() as nursery:
                ready = trio.Event()

                async def begin() -> None:
                    await nursery.start(self.lease.keep)
                    await shift.keep(ready)

                nursery.start_soon(begin)
                # A locked or slow disk must not keep live reads from starting.
                with trio.move_on_after(_START_PATIENCE_S):
                    await ready.wait()
                context.started()
        finally:
            with trio.CancelScope(shield=True):
                try:
                    await shift.round(is_last=True)
                finally:
                    await self.lease.give_up()
                    self.problem = "the part that records is restarting"
                    self.view = structs.replace(self.view, version=None)
                    self.announce()
                    await self.database.aclose()


class _Dating:
    """How far the stored events have followed the settings of the clock."""

    def __init__(self) -> None:
        self.jumps = -1
        self.after_cursor = 0  # later events are dated by the clock as it is set now
        self.corrected: deque[Correction] = deque(maxlen=MAX_CORRECTIONS)


class _Write(Struct):
    batch: Batch
    needs_lease: bool = False
    is_done: bool = False  # set in the thread, so that none is counted twice


class _WriterRun:
    """One run of the writer."""

    def __init__(self, writer: HistoryWriter) -> None:
        self._writer, self._backlog, self._use = writer, writer.backlog, writer.database.use
        self._history = writer.settings.config.history
        self._counter = SecondCounter(with_rates=self._history.record_vitals)
        self._expire_at = -math.inf
        self._queued_cursor, self._has_import = 0, False
        self._written_ms = writer.view.coverage.written_ms
        self._counted_ms = 0  # by another process, until this one has counted past it

    async def keep(self, ready: trio.Event) -> None:
        while True:
            self._backlog.urgent, writes = trio.Event(), self._backlog.writes
            await self.round()
            ready.set()
            writer, backlog = self._writer, self._backlog
            has_work = writer.problem or backlog or backlog.writes != writes
            backlog.is_resting = writer.role is Role.LEADING and not has_work
            with trio.move_on_after(IDLE_POLL_S if backlog.is_resting else POLL_INTERVAL_S):
                await backlog.urgent.wait()

    async def round(self, *, is_last: bool = False) -> None:
        writer, problem = self._writer, None
        writer.note_incidents()
        try:
            if writer.unconfirmed:
                await self._write(writer.unconfirmed)
            self._count()
            if writer.applied is None:
                await self._recall()
            await self._follow_clock()
            if writer.role is Role.TAKING_OVER:
                await self._take_over()
            await (self._lead() if writer.role is Role.LEADING else self._stand_by(is_last))
            self._apply_erasures()
            await self._pass_on_import()
        except Deposed:
            writer.unconfirmed = None
            writer.lease.depose()
        except Unavailable as error:
            problem = str(error)
            if problem != writer.problem:
                logger.error("nothing is being recorded: %s", error.__cause__ or error)
            writer.view = structs.replace(writer.view, version=None)
            writer.note_incidents()
        if problem or writer.problem:
            writer.problem = problem
            if writer.is_cut_off:
                writer.led_term = 0  # another may lead meanwhile
            writer.announce()

    def _count(self) -> None:
        backlog = self._backlog
        backlog.count_spans(self._counter)
        if self._counted_ms:
            backlog.drop_history(self._counted_ms)
            if backlog.progress and to_ms(backlog.progress.until_at) >= self._counted_ms:
                self._counted_ms = 0

    def _note_progress(self, coverage: Coverage) -> None:
        if coverage.written_ms != self._written_ms:
            self._written_ms = coverage.written_ms
            self._counted_ms = min(coverage.written_ms, now_ms())
            self._count()
            margin_s = _REPLAY_MARGIN_S + self._history.silent_after_s
            self._backlog.drop_events(min(self._written_ms, now_ms()) - int(margin_s * 1000))

    async def _recall(self) -> None:
        erasures, recollection = await self._use(lambda s: (s.erasures(), s.recollection()))
        self._writer.applied = erasures
        self._hand_over(recollection)

    def _hand_over(self, recollection: Recollection) -> None:
        is_behind = self._writer.clock.is_behind
        self._writer.household.amend(structs.replace(recollection, clock_is_behind=is_behind))

    async def _pass_on_import(self) -> None:
        had_import, self._has_import = self._has_import, self._writer.view.has_import
        if self._has_import and not had_import:
            saved = (await self._use(Store.recollection)).saved
            self._writer.household.amend(
                Recollection({IMPORTED_KEY: saved.get(IMPORTED_KEY, b"")}, [])
            )

    def _apply_erasures(self) -> None:
        writer = self._writer
        for key, erasure in writer.view.erasures.items():
            if key not in (writer.applied or {}):
                # Whatever the clock said then, it erases nothing that is yet to come.
                erasure = structs.replace(erasure, before_ms=min(erasure.before_ms, now_ms()))
                self._backlog.erase(erasure)
                writer.household.amend(erasure)
        writer.applied = writer.view.erasures

    async def _follow_clock(self) -> None:
        clock, dating = self._writer.clock, self._writer.dating
        clock.check()
        if (jumps := clock.jumps) == dating.jumps:
            return
        corrections = [each for each in clock.corrections if each not in dating.corrected]
        is_on_duty = self._writer.lease.is_held

        def correct(store: Store) -> int:
            for correction in corrections:
                if is_on_duty:
                    store.redate(correction, dating.after_cursor)
                dating.corrected.append(correction)
            return store.journal.last_cursor()

        self._counted_ms = min(self._counted_ms, now_ms())
        cursor, dating.jumps = await self._use(correct), jumps
        if clock.is_behind or not corrections:
            dating.after_cursor = cursor

    async def _take_over(self) -> None:
        writer, term = self._writer, self._writer.lease.term
        stored, recollection = await self._use(lambda s: (s.coverage(), s.recollection()))
        self._note_progress(stored)
        if words := outage(stored, writer.household.watching_since_at):
            logger.warning("%s", words)
        self._hand_over(recollection)
        await self._queue_open_incidents()
        writer.led_term = term
        writer.announce()

    async def _queue_open_incidents(self) -> None:
        """For rules that are new, or that the process which stored an incident did not have."""
        keys = self._writer.routing.incident_keys

        def queue(store: Store) -> int:
            cursor = store.journal.last_cursor()
            for key in keys:
                store.journal.queue_open_incidents(key)
            return cursor

        self._queued_cursor = await self._use(queue, vital=True)

    async def _lead(self) -> None:
        writer = self._writer
        if trio.current_time() >= self._expire_at:
            await self._expire()  # first, since on a full disk it may make room
        while self._backlog and writer.role is Role.LEADING:
            writer.note_incidents()
            await self._write(_Write(self._backlog.peek(), needs_lease=True))
            self._apply_erasures()
        await writer.refresh()
        newest = writer.view.open_incidents.newest_first
        if newest and int(newest[0].cursor or 0) > self._queued_cursor:
            await self._queue_open_incidents()
            await writer.refresh()

    async def _expire(self) -> None:
        settings, proved_ms = self._writer.settings, self._writer.clock.proved_ms()

        def tidy(store: Store) -> None:
            store.expire(proved_ms)
            set_aside(settings.home.data_dir)
            set_aside(settings.home.config_dir)

        self._expire_at = trio.current_time() + EXPIRY_INTERVAL_S
        self._writer.household.amend(Expiry(proved_ms / 1000))
        await self._use(tidy)

    async def _write(self, attempt: _Write) -> None:
        writer, clock = self._writer, self._writer.clock
        matching = FallMatching(
            writer.dating.after_cursor if clock.is_behind else 0, clock.stall_ms
        )
        batch = attempt.batch.corrected(clock.corrections)

        def write(store: Store) -> FileView:
            if not attempt.is_done:
                fence = writer.lease.fence if attempt.needs_lease else None
                store.write(batch, writer.routing.keys_for, writer.applied or {}, matching, fence)
                attempt.is_done = True
            return _look(store, writer.view)

        writer.unconfirmed = attempt
        try:
            writer.view = await self._use(write, vital=any(new for _, new in batch.incidents))
        except Unavailable as error:
            if not (attempt.is_done or isinstance(error, Stuck)):
                writer.unconfirmed = None
            raise
        writer.unconfirmed = None
        self._backlog.stored(attempt.batch)
        if batch.progress:
            self._written_ms = writer.view.coverage.written_ms
        writer.announce()

    async def _stand_by(self, is_last: bool) -> None:
        if (falls := self._backlog.peek_falls(0 if is_last else _HEAD_START_MS)).incidents:
            await self._write(_Write(falls))
        await self._writer.refresh()
        self._note_progress(self._writer.view.coverage)


def _look(store: Store, known: FileView) -> FileView:
    if (version := store.version()) == known.version:
        return known
    # The cursor comes first, so that whoever waits for a later one misses no event.
    last_cursor = store.journal.last_cursor()
    incidents = store.journal.open_incidents()
    return FileView(
        version,
        store.coverage(),
        incidents,
        last_cursor,
        store.erasures(),
        store.has_import(),
        store.deliveries.of(incidents.newest_first),
    )
