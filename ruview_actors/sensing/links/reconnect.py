"""What every link does: reconnect without spending restarts, and say how it stands."""

import logging
import random
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import trio
from msgspec.structs import replace

from ruview_actors.model.readings import LinkState, Upstream
from ruview_actors.network.failures import LinkError
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.delivery import send_patiently

logger = logging.getLogger(__name__)

FIRST_DELAY_S = 0.1
MAX_DELAY_S = 2.0
_STABLE_S = 5.0  # a connection that lasts this long ends the back-off


def backoff_s(failures: int) -> float:
    """The wait after this many failures in a row, counted from 0."""
    return min(FIRST_DELAY_S * 2.0 ** min(failures, 16), MAX_DELAY_S) * random.uniform(0.5, 1)


class LinkKeeper:
    def __init__(self, upstream: Upstream, cache: Cache) -> None:
        self.upstream = upstream
        self._cache = cache
        self._connected_at: float | None = None

    async def report(self, **changes: Any) -> None:
        upstream = replace(self.upstream, **changes)
        if upstream != self.upstream or not changes:
            self.upstream = upstream
            await send_patiently(self._cache.ref, upstream)

    async def starting(self) -> None:
        if self.upstream.state is LinkState.CONNECTED:
            await self.report(state=LinkState.RECONNECTING, last_error="the link was restarted")
        else:
            await self.report()

    async def connected(self, **changes: Any) -> None:
        self._connected_at = trio.current_time()
        await self.report(state=LinkState.CONNECTED, **changes)
        logger.info("connected to the %s at %s", self.upstream.kind, self.upstream.address)

    async def keep_up(
        self,
        connect_and_read: Callable[[], Awaitable[None]],
        pause: Callable[[float], Awaitable[None]] = trio.sleep,
    ) -> NoReturn:
        failures = 0
        while True:
            self._connected_at = None
            try:
                await connect_and_read()
            except LinkError as error:
                await self._lost(str(error))
            if self._connected_at and trio.current_time() - self._connected_at >= _STABLE_S:
                failures = 0
            await pause(backoff_s(failures))
            failures += 1

    async def _lost(self, reason: str) -> None:
        link = self.upstream
        was_up = link.state is LinkState.CONNECTED
        self._cache.counts["disconnects"] += was_up
        if was_up or (reason != link.last_error and not link.optional):
            logger.warning("no link to the %s at %s: %s", link.kind, link.address, reason)
        await self.report(state=LinkState.RECONNECTING if was_up else link.state, last_error=reason)
