"""SensingClient: a sensing server's stream as typed messages."""

import os
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

import attrs
import trio

from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.times import now_ms
from ruview_actors.sensing.links.following import chosen_server, follow
from ruview_actors.sensing.messages import LinkMessage, Message, ReadingMessage, messages_of
from ruview_actors.sensing.wire.frames import decode_frame
from ruview_actors.sensing.wire.stream import Stream
from ruview_actors.sensing.wire.values import Malformed
from ruview_actors.settings.endpoints import parse_server, parse_token
from ruview_actors.settings.resolved import load_settings

MAX_WAITING = 1024


class SensingClient:
    """`async with SensingClient() as client: async for message in client: ...`

    It talks to RuView directly, so the bridge's policy and audit trail do not apply. It connects
    and reconnects by itself, and the first message is a LinkMessage that says how that stands.
    Cancelling a wait for the next message loses none.
    """

    def __init__(
        self, url: str | None = None, *, token: str | None = None, server: str | None = None
    ) -> None:
        """Without `url`: the bridge's own upstream, or the `server` named in config.toml."""
        try:
            if url is not None:
                self._server = parse_server(server or "", url, token)
            else:
                configured = chosen_server(load_settings(os.environ), server)
                self._server = attrs.evolve(
                    configured, token=parse_token(token) or configured.token
                )
        except ValueError as error:
            raise SetupError(str(error)) from None
        self.dropped = 0  # messages that a slow reader missed
        self._stream = Stream()
        self._waiting: deque[Message] = deque()
        # What outlasts readings when the reader is behind. It is older than all in `_waiting`.
        self._overdue: deque[Message] = deque(maxlen=MAX_WAITING)
        self._arrival = trio.lowlevel.ParkingLot()
        self._open = False

    async def __aenter__(self) -> Self:
        if self._open:
            raise RuntimeError("this SensingClient is already open")
        self._context = self._following()
        await self._context.__aenter__()
        return self

    async def __aexit__(self, *failure: Any) -> bool | None:
        return await self._context.__aexit__(*failure)

    def __aiter__(self) -> Self:
        if not self._open:
            raise RuntimeError("iterate inside `async with SensingClient() as client`")
        return self

    async def __anext__(self) -> Message:
        await trio.lowlevel.checkpoint()
        while self._open:
            if self._overdue or self._waiting:
                return (self._overdue or self._waiting).popleft()
            await self._arrival.park()
        raise StopAsyncIteration

    @asynccontextmanager
    async def _following(self) -> AsyncIterator[None]:
        self._open = True
        try:
            with ungrouped():
                async with trio.open_nursery() as nursery:
                    patiently = partial(follow, must_reach=False)
                    await nursery.start(patiently, self._server, self._on_message, self._on_link)
                    yield
                    nursery.cancel_scope.cancel()
        finally:
            self._open = False
            self._waiting.clear()
            self._overdue.clear()
            self._arrival.unpark_all()

    def _on_link(self, reason: str | None) -> None:
        self._stream.reconnected()
        self._put(LinkMessage(connected=reason is None, reason=reason))

    async def _on_message(self, message: str | bytes) -> None:
        try:
            frame = decode_frame(message)
            news = self._stream.read(frame, trio.current_time(), now_ms()) if frame else []
        except Malformed:
            return
        for seen in news:
            if not seen.free_id:  # BFLD sources, which often go by their MAC, need the bridge
                for each in messages_of(seen, self._server.name):
                    self._put(each)

    def _put(self, message: Message) -> None:
        """Never waits: data left in the socket would later be dated as new."""
        if len(self._waiting) == MAX_WAITING:
            oldest = self._waiting.popleft()
            kept = isinstance(oldest, LinkMessage) or (
                isinstance(oldest, ReadingMessage) and oldest.fall_detected
            )
            self.dropped += not kept or len(self._overdue) == MAX_WAITING
            if kept:
                self._overdue.append(oldest)
        self._waiting.append(message)
        self._arrival.unpark_all()
