"""One connection to a sensing server's stream."""

import importlib
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlsplit

import trio

from ruview_actors.sensing.links.failures import LinkError, explain, refused

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection

CONNECT_S = 3.0
IDLE_S = 1.5
PONG_S = 3.0
MAX_MESSAGE_BYTES = 1 << 20

_tls_context = cache(ssl.create_default_context)


class Messages:
    """Iterates over raw messages until it raises LinkError. Cancelling it loses none."""

    def __init__(self, connection: "WebSocketConnection") -> None:
        from trio_websocket import ConnectionClosed

        self._connection = connection
        self._closed = ConnectionClosed
        self._waiting = False
        self._received = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str | bytes:
        self._waiting = True
        try:
            message = await self._connection.get_message()
        except self._closed as closed:
            if closed.reason and closed.reason.code == 1009:
                raise LinkError("the server sent a message over 1 MiB") from None
            raise LinkError("the server closed the connection") from None
        finally:
            self._waiting = False
        self._received += 1
        return message

    async def watch(self) -> None:
        """Ping an idle peer. While the reader is behind, a pong would be stuck in the backlog."""
        while True:
            received = self._received
            await trio.sleep(IDLE_S)
            if self._waiting and received == self._received:
                with trio.move_on_after(PONG_S) as deadline:
                    try:
                        await self._connection.ping()
                    except self._closed:
                        return
                if deadline.cancelled_caught and self._waiting and received == self._received:
                    raise LinkError("the server stopped answering")


@asynccontextmanager
async def open_messages(url: str, token: str | None) -> AsyncIterator[Messages]:
    """Connect to the server at an http(s) base URL. Raises LinkError, also from the block."""
    await trio.to_thread.run_sync(importlib.import_module, "trio_websocket")
    from trio_websocket import ConnectionRejected, wrap_client_stream
    from wsproto.utilities import ProtocolError

    parts = urlsplit(url)
    deadline = trio.current_time() + CONNECT_S
    socket, stream = await _connect(url, deadline)
    headers = [(b"Authorization", f"Bearer {token}".encode())] if token else []
    messages = None
    try:
        async with trio.open_nursery() as nursery:
            with trio.move_on_at(deadline) as handshake:
                connection = await wrap_client_stream(
                    nursery,
                    stream,
                    parts.netloc,
                    quote(f"{parts.path}/ws/sensing", safe="/%"),
                    extra_headers=headers,
                    message_queue_size=16,
                    max_message_size=MAX_MESSAGE_BYTES,
                    receive_buffer_size=1 << 16,
                )
            if handshake.cancelled_caught:
                raise LinkError("no WebSocket handshake in time")
            messages = Messages(connection)
            nursery.start_soon(messages.watch)
            yield messages
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # An error of the block's own comes out as it went in, and not in a group.
        errors = [e for e in group.exceptions if not isinstance(e, trio.Cancelled)]
        if not errors or not all(isinstance(e, LinkError) for e in errors[1:]):
            raise
        if isinstance(errors[0], ConnectionRejected):
            raise refused(errors[0].status_code) from None
        # A bad handshake comes out of wsproto and h11 as errors of many types.
        garbled = Exception if messages is None else ProtocolError
        if isinstance(errors[0], garbled) and not isinstance(errors[0], LinkError):
            raise LinkError("the peer does not speak WebSocket") from None
        raise errors[0] from errors[0].__cause__
    finally:
        # No closing handshake: a frozen peer would make it wait.
        await trio.aclose_forcefully(socket)


async def _connect(url: str, deadline: float) -> tuple[trio.SocketStream, Any]:
    parts = urlsplit(url)
    host, secure = parts.hostname or "", parts.scheme == "https"
    try:
        context = await trio.to_thread.run_sync(_tls_context) if secure else None
        with trio.move_on_at(deadline):
            socket = await trio.open_tcp_stream(host, parts.port or (443 if secure else 80))
            if context is None:
                return socket, socket
            try:
                stream = trio.SSLStream(
                    socket, context, server_hostname=host, https_compatible=True
                )
                await stream.do_handshake()
            except BaseException:
                await trio.aclose_forcefully(socket)
                raise
            return socket, stream
    except (OSError, UnicodeError, trio.BrokenResourceError) as error:
        raise explain(error) from None
    raise LinkError("no answer in time")
