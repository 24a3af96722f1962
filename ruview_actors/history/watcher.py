"""The actor that feeds the observer: cache writes, a tick each second, and the owner's pause."""

import logging
from collections import deque
from contextlib import ExitStack
from typing import cast

import trio

from ruview_actors.access.policy import Policy
from ruview_actors.history.backlog import MAX_FALLS, Backlog
from ruview_actors.history.clock import Clock
from ruview_actors.history.observer import Observer
from ruview_actors.history.store import Watch
from ruview_actors.model.readings import Node, Reading, Upstream
from ruview_actors.model.times import now_ms
from ruview_actors.sensing.cache import Cache, Listener
from ruview_actors.settings.resolved import Settings
from supervisors import Child, Context

logger = logging.getLogger(__name__)

TICK_S = 1.0
FLUSH_INTERVAL_S = 15.0


class Watcher:
    def __init__(self, settings: Settings, cache: Cache, policy: Policy, backlog: Backlog) -> None:
        self._settings = settings
        self._cache = cache
        self._policy = policy
        self._backlog = backlog
        self.clock = Clock()
        self.observer: Observer | None = None  # None while the policy suspends recording
        self.progress: Watch | None = None  # how far the history in the backlog reaches
        self._listening: ExitStack | None = None
        self._held: deque[tuple[str, Reading]] = deque(maxlen=MAX_FALLS)
        self._flushed_at = 0.0

    def child(self) -> Child:
        return Child("watcher", self._run)

    def flush(self) -> None:
        """Move the history gathered so far into the backlog."""
        if observer := self.observer:
            now = self._flushed_at = trio.current_time()
            observer.tick(now)
            self._backlog.add_slices(observer.take_slices(now))
            since_ms, written_ms = self.clock.ms(observer.started_at), self.clock.ms(now)
            hearing = observer.has_live_nodes(now) or observer.is_starting(now)
            self.progress = Watch(0, since_ms, written_ms, hearing)
            self._backlog.urgent.set()

    def flush_unless_recent(self) -> None:
        if self.clock.second(trio.current_time()) != self.clock.second(self._flushed_at):
            self.flush()

    async def _run(self, context: Context[None]) -> None:
        if self._listening is None:
            self._listen()
        try:
            context.started()
            while True:
                await trio.sleep(TICK_S)
                self._tick(trio.current_time())
        finally:
            self.flush()

    def _listen(self) -> None:
        """For good, not for one run: a fall must be heard while this actor restarts."""
        self.clock.set(trio.current_time(), now_ms())
        stack = self._listening = ExitStack()
        stack.enter_context(self._cache.listening(Node, cast(Listener, self._node_changed)))
        stack.enter_context(self._cache.listening(Upstream, cast(Listener, self._link_changed)))
        # The policy actor tells its listeners of loads alone, so its restart suspends nothing.
        stack.enter_context(self._policy.listening(self._policy_changed))
        self._policy_changed()

    def _tick(self, now: float) -> None:
        if self.clock.has_jumped(now, now_ms()):
            self.flush()
            self.clock.set(now, now_ms())
            if self.observer:
                self.observer.clock_jumped(now)
        elif now - self._flushed_at >= FLUSH_INTERVAL_S:
            self.flush()
        elif self.observer:
            self.observer.tick(now)

    def _node_changed(self, old: Node | None, new: Node) -> None:
        if observer := self.observer:
            observer.node_changed(old, new, trio.current_time())
        elif not (self._policy.rules.paused or new.simulator):
            self._hold_fall(old, new)

    def _hold_fall(self, old: Node | None, new: Node) -> None:
        """A file that was broken at start may or may not pause, so a fall waits for its mending."""
        if new.last_fall and (old is None or new.last_fall is not old.last_fall):
            if not self._held:
                logger.error("an event is held back, with its alerts, until policy.json is mended")
            self._held.append((new.node_id, new.last_fall))

    def _link_changed(self, _: Upstream | None, link: Upstream) -> None:
        if self.observer:
            self.observer.link_changed(link, trio.current_time())

    def _policy_changed(self) -> None:
        rules = self._policy.rules
        if rules.paused:
            self._held.clear()
        if rules.suspended:
            self.flush()
            self.observer = None
        elif self.observer is None:
            self._resume(trio.current_time())

    def _resume(self, now: float) -> None:
        observer = self.observer = Observer(self._settings, self.clock, now, self._backlog.add)
        while self._held:
            observer.flagged(*self._held.popleft())
        for node in self._cache.nodes.values():
            observer.expect(node)
        for link in self._cache.upstreams.values():
            observer.link_changed(link, now)
        self.flush()
