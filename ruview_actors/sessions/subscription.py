"""A subscription made by a tool: a backlog behind a handle, read by long poll, push or callback."""

import math
from collections.abc import Awaitable, Callable, Hashable
from contextlib import nullcontext
from functools import partial
from typing import Any

import trio
from msgspec import Raw, Struct

from ruview_actors.access.authority import Authority
from ruview_actors.model.times import now_ms
from ruview_actors.sessions.fan_out import FanOut, Notification
from ruview_actors.sessions.follower import Ending, Follower, Terms
from ruview_actors.sessions.outlet import log_message
from ruview_actors.sessions.quota import Handles, Quota
from ruview_actors.sessions.registry import Sessions
from ruview_actors.sessions.session import Session
from ruview_actors.settings.config import Limits

FRAME_INTERVAL_S = 0.1
LINGER_S = 60.0
MAX_CALLBACKS = 32
MAX_CALLBACKS_PER_AGENT = 8
_PAGE_BYTES = 36_000


class Page(Struct, kw_only=True):
    subscription_id: str
    events: list[Any]
    next_cursor: int
    dropped: int
    expires_at: int
    ended: Ending | None


class Subscription(Follower):
    def __init__(
        self,
        authority: Authority,
        fan_out: FanOut,
        terms: Terms,
        duration_s: float,
        session: Session,
        *,
        label: str | None = None,
        callback: Callable[["Subscription"], Awaitable[None]] | None = None,
    ) -> None:
        super().__init__(authority, fan_out, terms, duration_s)
        self.id = ""
        self.session = session
        self.backlog = Unread()
        self._label = label
        self._callback = callback
        self._news = trio.lowlevel.ParkingLot()
        self._newest_read = 0
        self._newest_pushed = 0
        self._next_frame_at = -math.inf
        self._held_frame_timer = trio.CancelScope()
        self._lingering = trio.CancelScope()

    async def run(
        self, handles: Handles["Subscription"], *, task_status: trio.TaskStatus[None]
    ) -> None:
        with handles.issued(self.terms.who.agent, self) as self.id:
            try:
                await self.follow(task_status)
            finally:
                self._news.unpark_all()
                self.announce_ending(self.session.outlet, self.id)
            # A fall in the last second must not vanish before the next poll.
            if self.ending is Ending.EXPIRED and self._has_unread_change:
                with self._lingering:
                    await trio.sleep(LINGER_S)

    @property
    def readable(self) -> bool:
        """False from the moment it ends, although its task goes a turn later."""
        lingers = self.ending is Ending.EXPIRED and not self._lingering.cancel_called
        return not self.session.closed and (self.ending is None or lingers)

    def cancel(self) -> None:
        self.end()
        self._lingering.cancel()

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            if self._callback:
                nursery.start_soon(self._call_back, self._callback)
            while True:
                with trio.CancelScope() as self._held_frame_timer:
                    await trio.sleep_forever()
                self._push(recheck=True)

    async def _call_back(self, callback: Callable[["Subscription"], Awaitable[None]]) -> None:
        with self.session.held():  # its client has no reason to call again
            await callback(self)

    def deliver(self, event: Notification) -> None:
        if self.ending or (self._label and event.label and event.label != self._label):
            return
        self.backlog.append(event)
        if self._news:
            self._news.unpark_all()
        if self.session.outlet:
            if event.is_frame and trio.current_time() < self._next_frame_at:
                self._held_frame_timer.deadline = self._next_frame_at
            else:
                self._push(recheck=self._newest_pushed < self.backlog.last_cursor - 1)

    def on_suspension(self, suspended: bool) -> None:
        if suspended:
            self._news.unpark_all()
        else:
            resumed = {"type": "resumed", "timestamp_ms": now_ms()}
            self.deliver(Notification(self.terms.node_id, lambda: resumed))

    async def wait_for_news(self, cursor: int) -> None:
        """Return when something follows `cursor`, or the subscription is suspended or over."""
        if self.backlog.last_cursor <= cursor and not self.ending:
            await self._news.park()
        else:
            await trio.lowlevel.checkpoint()

    def page(self, cursor: int) -> Page:
        """What follows `cursor` and the policy still allows."""
        events, budget, next_cursor = [], _PAGE_BYTES, cursor
        for event_cursor, event in self.backlog.after(cursor):
            if self.allows(event.node_id) and len(event.json) < _PAGE_BYTES:
                if (budget := budget - len(event.json) - 1) < 0:
                    break
                events.append(Raw(event.json))
            next_cursor = event_cursor
        self._newest_read = max(self._newest_read, next_cursor)
        if self.ending and cursor >= self.backlog.last_change:
            self._lingering.cancel()
        return Page(
            subscription_id=self.id,
            events=events,
            next_cursor=next_cursor,
            dropped=next_cursor - cursor - len(events),
            expires_at=self.expires_at,
            ended=self.ending if next_cursor == self.backlog.last_cursor else None,
        )

    @property
    def _has_unread_change(self) -> bool:
        return self._newest_read < self.backlog.last_change

    def _push(self, *, recheck: bool) -> None:
        outlet = self.session.outlet
        for cursor, event in self.backlog.after(self._newest_pushed):
            if outlet is None or event.level < outlet.min_level:
                continue
            if recheck and not self.allows(event.node_id):
                continue
            message = log_message(event.level, self.id, Raw(event.json), cursor)
            if event.is_frame:
                self._next_frame_at = trio.current_time() + FRAME_INTERVAL_S
                outlet.push_unnumbered(message)
            else:
                outlet.push(message, partial(self.terms.allows, self._authority, event.node_id))
        self._newest_pushed = self.backlog.last_cursor


CAPACITY = 256


class Unread:
    """Cursors count from 1 with no gaps, so a reader can tell how much it missed."""

    def __init__(self) -> None:
        self._events: dict[Hashable, tuple[int, Notification]] = {}
        self.last_cursor = 0
        self.last_change = 0  # the cursor of the newest event that is not a frame

    def append(self, event: Notification) -> None:
        self.last_cursor += 1
        key: Hashable = self.last_cursor
        if event.is_frame:
            key = event.node_id
            self._events.pop(key, None)
        else:
            self.last_change = self.last_cursor
        self._events[key] = (self.last_cursor, event)
        if len(self._events) > CAPACITY:
            del self._events[next(iter(self._events))]

    def after(self, cursor: int) -> list[tuple[int, Notification]]:
        newer = []
        for entry in reversed(self._events.values()):
            if entry[0] <= cursor:
                break
            newer.append(entry)
        return newer[::-1]


class Subscriptions:
    """Starts subscriptions in their sessions, within the caps, and finds them again."""

    def __init__(
        self, limits: Limits, authority: Authority, fan_out: FanOut, sessions: Sessions
    ) -> None:
        self._authority, self.fan_out, self._sessions = authority, fan_out, sessions
        self.quota = Quota(
            "subscriptions", total=limits.subscriptions, per_agent=limits.subscriptions_per_agent
        )
        self._handles: Handles[Subscription] = Handles("sub", self.quota)
        self._callbacks = Quota("callbacks", total=MAX_CALLBACKS, per_agent=MAX_CALLBACKS_PER_AGENT)

    async def start(
        self,
        terms: Terms,
        duration_s: float,
        session: Session | None,
        label: str | None,
        callback: Callable[[Subscription], Awaitable[None]] | None,
    ) -> Subscription:
        """Raises Refusal at a cap."""
        session = session or self._sessions.of_agent(terms.who)
        subscription = Subscription(
            self._authority,
            self.fan_out,
            terms,
            duration_s,
            session,
            label=label,
            callback=callback,
        )

        async def run(*, task_status: trio.TaskStatus[None]) -> None:
            with self._callbacks.taken(terms.who.agent) if callback else nullcontext():
                await subscription.run(self._handles, task_status=task_status)

        await session.start(run)
        return subscription

    def find(self, agent: str, subscription_id: str) -> Subscription | None:
        return self._handles.find(agent, subscription_id)
