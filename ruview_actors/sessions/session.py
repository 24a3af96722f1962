"""A session actor. Whatever its client starts runs in its nursery, and so ends with it."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager

import trio

from ruview_actors.access.rules import Identity
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.sessions.outlet import Outlet


class Session:
    __slots__ = (
        "_by_idleness",
        "_nursery",
        "cancellers",
        "closed",
        "holds",
        "key",
        "last_active",
        "name",
        "outlet",
        "version",
        "who",
    )

    def __init__(
        self, key: Hashable, name: str, who: Identity, by_idleness: OrderedDict["Session", None]
    ) -> None:
        self.key = key  # a secret, unlike `name`
        self.name = name
        self.who = who
        self.version = ""  # of the protocol, once negotiated
        self.outlet: Outlet | None = None
        # How to end each waiting request and resource subscription that the client can name.
        self.cancellers: dict[Hashable, Callable[[], None]] = {}
        self.closed = False
        self.holds = 0
        self.last_active = trio.current_time()
        self._by_idleness = by_idleness
        self._nursery: trio.Nursery | None = None

    def touch(self, now: float) -> None:
        if not self.closed:
            self.last_active = now
            self._by_idleness.move_to_end(self)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the session from expiring or being evicted."""
        self.holds += 1
        try:
            yield
        finally:
            self.holds -= 1
            self.touch(trio.current_time())

    async def start(self, run: Callable[..., Awaitable[object]]) -> None:
        """As `trio.Nursery.start`, in the session's nursery."""
        while self._nursery is None and not self.closed:
            await trio.lowlevel.checkpoint()  # its actor is scheduled, and runs in this turn
        if self._nursery is None or self.closed:
            raise Refusal(Code.LIMIT_EXCEEDED, "The session has just ended. Try again.")
        await self._nursery.start(run)

    async def live(self, ttl_s: float) -> None:
        """Return when the session has been idle for `ttl_s`."""
        async with trio.open_nursery() as self._nursery:
            try:
                while self.holds or trio.current_time() < self.last_active + ttl_s:
                    since = trio.current_time() if self.holds else self.last_active
                    await trio.sleep_until(since + ttl_s)
            finally:
                self.closed = True
                self._nursery.cancel_scope.cancel()
