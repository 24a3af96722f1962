"""The recorder as the rest of the program sees it."""

from collections.abc import Callable
from typing import TypeVar

import trio

from ruview_actors.access.policy import Policy
from ruview_actors.alerts.actor import Alerter
from ruview_actors.alerts.routes import routes_of
from ruview_actors.history.backlog import Backlog
from ruview_actors.history.clock import local_time
from ruview_actors.history.handle import Handle, Unavailable
from ruview_actors.history.rooms import Occupancy, Room, rooms_of
from ruview_actors.history.status import Recording, RoomStatus, as_left, is_current, last_break
from ruview_actors.history.store import Store, Watch
from ruview_actors.history.watcher import Watcher
from ruview_actors.history.writer import HistoryWriter
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import BURST_GAP_MS, Event, Granted, Subject
from ruview_actors.model.times import now_ms
from ruview_actors.sensing.cache import Cache
from ruview_actors.settings.recording import EventKind
from ruview_actors.settings.resolved import Settings
from supervisors import Child, Context, Supervisor

T = TypeVar("T")

PATIENCE_S = 10.0
_GRACE_S = 2.0


class Recorder:
    """Its state outlives its actors. Raises SetupError for a bad alert rule."""

    def __init__(self, settings: Settings, cache: Cache, policy: Policy) -> None:
        routes = routes_of(settings)
        self._layout, self._cache = settings.layout, cache
        self._rooms: tuple[int, list[Room]] = (-1, [])  # and the number of nodes at the time
        self._backlog = Backlog()
        self.watcher = Watcher(settings, cache, policy, self._backlog)
        self.keeper = HistoryWriter(settings, self.watcher, self._backlog, routes)
        self._alerters = [Alerter(r, self.keeper, self.watcher, self._backlog) for r in routes]
        # Questions have their own connection, so that a long one never delays a fall.
        self._reader = Handle(settings)

    def child(self) -> Supervisor:
        children = [Child("reader", self._own_reader), self.keeper.child(), self.watcher.child()]
        children += [alerter.child() for alerter in self._alerters]
        return Supervisor("recorder", children, max_restarts=10)

    def real_nodes(self) -> list[str]:
        return [node.node_id for node in self._cache.nodes.values() if not node.simulator]

    def rooms(self) -> list[Room]:
        # The cache forgets no node, so their number tells when there are new ones.
        if self._rooms[0] != len(self._cache.nodes):
            self._rooms = (len(self._cache.nodes), rooms_of(self._layout, self.real_nodes()))
        return self._rooms[1]

    def room_status(self, room: Room, now: float) -> RoomStatus:
        observer = self.watcher.observer
        tracks = observer.tracks_of(room) if observer else []
        state, change = observer.state_of(room, now) if observer else (Occupancy.UNKNOWN, None)
        since_ms, exact = None, False
        if observer and change:
            since_ms, exact = self.watcher.clock.ms(change.at), change.seen
            if not exact and observer.is_starting(change.at) and (stay := self._stay(room, state)):
                since_ms, exact = stay.timestamp_ms, not stay.after_gap
        counts = [t.n_persons for t in tracks if t.holds(now) and t.n_persons is not None]
        live = {track.node_id for track in tracks if track.latest.is_fresh(now)}
        return RoomStatus(
            room=room.name,
            state=state,
            since_ms=since_ms,
            since=None if since_ms is None else local_time(since_ms, self.keeper.zone),
            since_exact=exact,
            n_persons={Occupancy.EMPTY: 0, Occupancy.OCCUPIED: max(counts, default=None)}.get(
                state
            ),
            node_ids=room.nodes,
            silent_node_ids=[node_id for node_id in room.nodes if node_id not in live],
        )

    def _stay(self, room: Room, state: Occupancy) -> Event | None:
        """How this state began, if another process saw that and has been recording since."""
        stay = self.keeper.stays.get(Subject(room.nodes))
        kind = EventKind.ARRIVED if state is Occupancy.OCCUPIED else EventKind.LEFT
        since_ms = self.keeper.view.watch.since_ms
        return stay if stay and stay.kind is kind and stay.timestamp_ms >= since_ms else None

    def recording(self) -> Recording:
        keeper, watch = self.keeper, self.keeper.view.watch
        if keeper.problem:
            return Recording(by="nobody", since_ms=None, note=None, problem=keeper.problem)
        if not keeper.leading:
            # The other process may be starting, or resuming, at the same moment as this one.
            observer = self.watcher.observer
            if observer and trio.current_time() - observer.started_at < _GRACE_S:
                watch = watch if is_current(watch) else Watch(watch.written_ms, now_ms(), now_ms())
            return as_left(watch)
        if keeper.is_behind() and (progress := self.watcher.progress):
            watch = watch.continued_by(progress)
        note = last_break(watch)
        return Recording(by="this_process", since_ms=watch.since_ms, note=note, problem=None)

    def alert_problems(self) -> list[str]:
        return [f"{each.route.name}: {each.problem}" for each in self._alerters if each.problem]

    def open_falls(self) -> list[Event]:
        """Oldest first. While recording fails, they include those known only to this process."""
        view = self.keeper.view
        if not self.recording().problem:
            return list(view.open_falls)
        stored = {fall.node_id: fall.timestamp_ms for fall in view.open_falls}
        unstored = [
            fall
            for fall in self._backlog.unstored_falls()
            if self.keeper.leading
            or fall.timestamp_ms
            > max(view.watch.written_ms, stored.get(fall.node_id, 0) + BURST_GAP_MS)
        ]
        return [*view.open_falls, *(fall.dated(self.keeper.zone) for fall in unstored)]

    async def wait_for_news(self, cursor: int) -> None:
        """Return once any process has stored an event past `cursor`, or recording fails."""
        while self.keeper.view.last_cursor <= cursor and not self.keeper.problem:
            await self.keeper.next_change().wait()

    async def catch_up(self) -> None:
        """Store the history that this process has gathered, if it is the one recording."""
        if self.keeper.leading and not self.keeper.problem:
            self.watcher.flush_unless_recent()
            with trio.move_on_after(PATIENCE_S):
                while self.keeper.is_behind():
                    await self.keeper.next_change().wait()

    async def use(self, work: Callable[[Store], T]) -> T:
        """Run `work` on the history file, in a thread. Raises Refusal."""
        try:
            with trio.move_on_after(PATIENCE_S):
                return await self._reader.use(work)
        except Unavailable as error:
            raise storage_refusal(str(error)) from None
        message = "Too many questions are waiting for history.db. Try again."
        raise Refusal(Code.LIMIT_EXCEEDED, message, retry_after_ms=1000)

    async def acknowledge(
        self, event_id: str, granted: Granted, who: str, note: str
    ) -> Event | None:
        event = await self.use(
            lambda store: store.journal.acknowledge(event_id, granted, who, note)
        )
        if event is None and self.keeper.problem:  # it may be a fall that waits in memory
            raise storage_refusal(self.keeper.problem)
        try:
            await self.keeper.refresh()
        except Unavailable as error:
            raise storage_refusal(str(error)) from None
        return event

    async def _own_reader(self, context: Context[None]) -> None:
        try:
            context.started()
            await trio.sleep_forever()
        finally:
            await self._reader.aclose()


def storage_refusal(problem: str) -> Refusal:
    return Refusal(
        Code.STORAGE_UNAVAILABLE,
        f"Events and history are unavailable: {problem}. Live reads still work, and home.status "
        "lists falls that could not be stored. The owner can run `ruview-actors doctor`.",
    )
