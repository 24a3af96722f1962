"""One connection to a WebSocket: by default, a sensing server's stream."""

import importlib
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import trio

from ruview_actors.model.errors import ungrouped
from ruview_actors.network.failures import LinkError, explain
from ruview_actors.sensing.wire.frames import MAX_MESSAGE_BYTES

if TYPE_CHECKING:
    from ruview_actors.sensing.links.messages import Messages

CONNECT_S = 3.0

_tls_context = cache(ssl.create_default_context)


@asynccontextmanager
async def open_messages(
    url: str, token: str | None, path: str = "/ws/sensing", max_bytes: int = MAX_MESSAGE_BYTES
) -> AsyncIterator["Messages"]:
    """Connect to the server at an http(s) base URL. Raises LinkError, also from the block."""
    await trio.to_thread.run_sync(importlib.import_module, "wsproto")
    from ruview_actors.sensing.links.messages import Messages

    parts = urlsplit(url)
    deadline = trio.current_time() + CONNECT_S
    socket, stream = await _connect(url, deadline)
    try:
        messages = Messages(stream, max_bytes)
        with trio.move_on_at(deadline) as handshake:
            target = quote(parts.path + path, safe="/%")
            await messages.shake_hands(parts.netloc, target, token)
        if handshake.cancelled_caught:
            raise LinkError("no WebSocket handshake in time")
        with ungrouped():
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(messages.watch)
                    yield messages
                    nursery.cancel_scope.cancel()
            except* LinkError as group:  # the reader and the watch may both have found the fault
                raise group.exceptions[0] from None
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
