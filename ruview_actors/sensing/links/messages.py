"""The messages of one WebSocket, decoded by wsproto in the reader's own task.

trio-websocket reads in a task of its own, which costs each frame two more turns of the loop.
"""

from collections import deque
from typing import Self

import trio
from wsproto import ConnectionType, WSConnection, events
from wsproto.connection import ConnectionState

from ruview_actors.network.failures import LinkError, refused
from ruview_actors.sensing.wire.frames import MAX_MESSAGE_BYTES

IDLE_S = 1.5
PONG_S = 3.0
_READ_BYTES = 1 << 16
_MAX_HANDSHAKE_BYTES = 1 << 16
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError)


class Messages:
    """Iterates over raw messages until it raises LinkError. Cancelling it loses none."""

    def __init__(self, stream: trio.abc.Stream, max_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._stream, self._max_bytes = stream, max_bytes
        self._sending = trio.Lock()
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._whole: deque[str | bytes] = deque()  # of one read
        self._parts = bytearray()
        self._failure: LinkError | None = None  # raised once the messages before it are taken
        self._pong: events.Pong | None = None
        self._pinged = trio.lowlevel.ParkingLot()
        self._waiting = False
        self._reads = 0
        self._pong_awaited: trio.CancelScope | None = None

    async def shake_hands(self, host: str, target: str, token: str | None) -> None:
        headers = [(b"Authorization", f"Bearer {token}".encode())] if token else []
        await self._send(events.Request(host, target, extra_headers=headers))
        received = 0
        while self._protocol.state is ConnectionState.CONNECTING and not self._failure:
            if (received := received + await self._read()) > _MAX_HANDSHAKE_BYTES:
                break
        if self._protocol.state is not ConnectionState.OPEN and not self._whole:
            raise self._failure or _not_websocket()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str | bytes:
        while not self._whole:
            if self._failure:
                raise self._failure
            await self._read()
        return self._whole.popleft()

    async def send(self, text: str) -> None:
        await self._send(events.TextMessage(text))

    async def watch(self) -> None:
        """Answer pings, and ping an idle peer. While the reader is behind, nothing is idle."""
        while True:
            reads = self._reads
            with trio.move_on_after(IDLE_S):
                if self._pong is None:
                    await self._pinged.park()
            pong, self._pong = self._pong, None
            if pong:
                await self._send(pong)
            elif self._is_idle_since(reads):
                await self._send(events.Ping())
                with trio.move_on_after(PONG_S) as self._pong_awaited:
                    if self._is_idle_since(reads):
                        await trio.sleep_forever()
                self._pong_awaited = None
                if self._is_idle_since(reads):
                    raise LinkError("the server stopped answering")

    def _is_idle_since(self, reads: int) -> bool:
        return self._waiting and self._reads == reads

    async def _send(self, event: events.Event) -> None:
        """A broken connection is left for the reader to find, behind what it has yet to read."""
        if self._protocol.state in (ConnectionState.CONNECTING, ConnectionState.OPEN):
            try:
                with trio.fail_after(PONG_S):
                    async with self._sending:
                        await self._stream.send_all(self._protocol.send(event))
            except trio.TooSlowError:
                raise LinkError("the server stopped answering") from None
            except _BROKEN:
                pass

    async def _read(self) -> int:
        self._waiting = True
        try:
            data = await self._stream.receive_some(_READ_BYTES)
        except _BROKEN:
            data = b""
        finally:
            self._waiting = False
        self._reads += 1
        if self._pong_awaited:
            self._pong_awaited.cancel()  # any data is as good a sign of life
        try:
            if not data:
                raise LinkError("the server closed the connection")
            self._protocol.receive_data(bytes(data))
            for event in self._protocol.events():
                self._take(event)
        except LinkError as error:
            self._failure = error
        except Exception:  # a bad handshake comes out of wsproto and h11 as errors of many types
            self._failure = _not_websocket()
        return len(data)

    def _take(self, event: events.Event) -> None:
        if isinstance(event, events.Message):
            part = event.data
            if len(self._parts) + len(part) > self._max_bytes:
                raise LinkError(f"the server sent a message over {self._max_bytes >> 20} MiB")
            if event.message_finished and not self._parts:
                self._whole.append(part)
                return
            self._parts += part.encode() if isinstance(part, str) else part
            if event.message_finished:
                whole, self._parts = self._parts, bytearray()
                self._whole.append(whole.decode() if isinstance(part, str) else bytes(whole))
        elif isinstance(event, events.Ping):
            self._pong = event.response()
            self._pinged.unpark()
        elif isinstance(event, events.RejectConnection):
            raise refused(event.status_code)
        elif isinstance(event, events.CloseConnection):
            raise LinkError("the server closed the connection")


def _not_websocket() -> LinkError:
    return LinkError("the peer does not speak WebSocket")
