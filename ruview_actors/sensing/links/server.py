"""The link actor of one sensing server."""

from collections.abc import AsyncIterator
from contextlib import suppress

import trio

from ruview_actors.model.readings import Upstream
from ruview_actors.model.times import now_ms
from ruview_actors.network.failures import LinkError
from ruview_actors.network.http import open_http_client
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.router import Router
from ruview_actors.sensing.links import rest
from ruview_actors.sensing.links.reconnect import Link
from ruview_actors.sensing.links.simulator import SimulatorDetector
from ruview_actors.sensing.links.websocket import open_messages
from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.frames import decode_frame
from ruview_actors.sensing.wire.stream import Stream
from ruview_actors.sensing.wire.values import Malformed
from ruview_actors.settings.endpoints import Server
from supervisors import Context

FIRST_POLL_S = 1.0  # leaves start-up to the first answers
POLL_S = 5.0


class ServerLink:
    def __init__(
        self,
        server: Server,
        router: Router,
        cache: Cache,
        detector: SimulatorDetector,
        *,
        has_rest: bool,
    ) -> None:
        self._has_rest = has_rest
        self._server, self._router, self._detector = server, router, detector
        self._counts = cache.counts
        self._stream = Stream(cache.counts)
        address = " or ".join(server.urls)
        upstream = Upstream(
            kind="server",
            name=server.name,
            address=address,
            server=server.name,
            optional=server.optional,
        )
        self._link = Link(upstream, cache)

    async def run(self, context: Context[None]) -> None:
        await self._link.run(context, self._connect_and_read, self._detector.pause)

    async def _connect_and_read(self) -> None:
        url = await rest.locate(self._server)
        try:
            async with open_messages(url, self._server.token) as messages:
                await self._link.connected(address=url)
                self._stream.reconnected()
                async with trio.open_nursery() as nursery:
                    if self._has_rest:
                        nursery.start_soon(self._poll, url)
                    try:
                        await self._read(messages)
                    except LinkError as error:
                        lost = error
                    nursery.cancel_scope.cancel()
                raise lost
        finally:
            self._detector.nodes.clear()

    async def _read(self, messages: AsyncIterator[str | bytes]) -> None:
        stream, detector, counts = self._stream, self._detector, self._counts
        async for message in messages:
            counts["frames"] += not self._router.paused
            try:
                if (frame := decode_frame(message)) is None:
                    counts["ignored"] += 1
                    continue
                news = stream.read(frame, trio.current_time(), now_ms())
            except Malformed:
                counts["malformed"] += 1
                continue
            if news or stream.simulating:  # an offline repeat may be the simulator's
                detector.report(stream.simulating)
            for seen in news:
                if not seen.free_id:
                    detector.nodes.add(seen.node)
                await self._router.deliver(self._server.name, seen)
            if stream.source and stream.source != self._link.upstream.source:
                await self._link.report(source=stream.source)

    async def _poll(self, url: str) -> None:
        """REST only adds detail, so its failures leave the stream alone."""
        await trio.sleep(FIRST_POLL_S)
        self._detector.report(self._stream.simulating)
        async with open_http_client(rest.TIMEOUT_S) as client:
            while True:
                with suppress(LinkError):
                    status = await rest.fetch_status(client, url, self._server.token)
                    source = self._stream.source or status.source
                    await self._link.report(source=source, privacy_class=status.privacy_class)
                with suppress(LinkError):
                    listings = await rest.fetch_nodes(client, url, self._server.token)
                    for node, listing in listings.items():
                        seen = Observation(
                            node=node, at=listing.polled_at, timestamp_ms=now_ms(), listing=listing
                        )
                        await self._router.deliver(self._server.name, seen)
                await trio.sleep(POLL_S)
