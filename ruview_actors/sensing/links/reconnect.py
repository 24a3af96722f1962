"""The one reconnect loop, and the record of how a link stands.

A link reconnects inside its actor, so an outage spends no restarts.
"""

import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import trio
from msgspec.structs import replace

from ruview_actors.model.readings import HOME_ASSISTANT, LinkState, Upstream
from ruview_actors.network.failures import LinkError
from ruview_actors.sensing.cache import Cache
from supervisors import Backoff, Context

logger = logging.getLogger(__name__)

BACKOFF = Backoff(0.1, 2.0)
_STABLE_S = 5.0  # a connection that lasts this long ends the back-off


class Reconnector:
    """Only a connection that lasts resets the delay, so a flapping server is not hammered."""

    def __init__(self) -> None:
        self._connected_at = math.inf

    def connected(self) -> None:
        self._connected_at = trio.current_time()

    async def keep_up(
        self,
        connect_and_read: Callable[[], Awaitable[None]],
        on_loss: Callable[[LinkError], Awaitable[None]],
        pause: Callable[[float], Awaitable[None]] = trio.sleep,
    ) -> NoReturn:
        """`connect_and_read` calls `connected` once it is, and ends by raising LinkError."""
        failures = 0
        while True:
            self._connected_at = math.inf
            try:
                await connect_and_read()
            except LinkError as error:
                await on_loss(error)
            if trio.current_time() - self._connected_at >= _STABLE_S:
                failures = 0
            await pause(BACKOFF.delay(failures))
            failures += 1


class Link:
    """One of the bridge's links: it stays up, and says in the cache and the log how it stands."""

    def __init__(self, upstream: Upstream, cache: Cache) -> None:
        self.upstream = upstream
        self._cache = cache
        self._reconnector = Reconnector()

    async def run(
        self,
        context: Context[None],
        connect_and_read: Callable[[], Awaitable[None]],
        pause: Callable[[float], Awaitable[None]] = trio.sleep,
    ) -> NoReturn:
        if self.upstream.state is LinkState.CONNECTED:
            await self.report(state=LinkState.RECONNECTING, last_error="the link was restarted")
        else:
            await self.report()
        context.started()
        await self._reconnector.keep_up(connect_and_read, self._lost, pause)

    async def report(self, **changes: Any) -> None:
        upstream = replace(self.upstream, **changes)
        if upstream != self.upstream or not changes:
            self.upstream = upstream
            await self._cache.ref.deliver(upstream)

    async def connected(self, **changes: Any) -> None:
        self._reconnector.connected()
        await self.report(state=LinkState.CONNECTED, **changes)
        logger.info("connected to %s", self._peer)

    @property
    def _peer(self) -> str:
        link = self.upstream
        name = HOME_ASSISTANT if link.server == HOME_ASSISTANT else f"the {link.kind}"
        return f"{name} at {link.address}"

    async def _lost(self, error: LinkError) -> None:
        link, reason = self.upstream, str(error)
        was_up = link.state is LinkState.CONNECTED
        self._cache.counts["disconnects"] += was_up
        if was_up or (reason != link.last_error and not link.optional):
            logger.warning("no link to %s: %s", self._peer, reason)
        await self.report(state=LinkState.RECONNECTING if was_up else link.state, last_error=reason)
