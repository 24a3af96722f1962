"""Serves messages on a loopback WebSocket, for the ordinary link to ingest."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import attrs
import trio
from trio_websocket import ConnectionClosed, WebSocketRequest, wrap_server_stream
from wsproto.utilities import ProtocolError

from ruview_actors.model.errors import ungrouped
from ruview_actors.settings.endpoints import Server
from ruview_actors.settings.home_assistant import HomeAssistant
from ruview_actors.settings.layout import Layout
from ruview_actors.settings.resolved import Settings

Send = Callable[[str], Awaitable[None]]
Play = Callable[[Send], Awaitable[None]]

_HANDSHAKE_S = 5


@asynccontextmanager
async def open_loopback(play: Play, settings: Settings) -> AsyncIterator[Settings]:
    """Run `play` for each connection. Yields settings whose only upstream is this one."""
    # A recording is someone's vital signs, and loopback is open to every local user.
    token = secrets.token_urlsafe()

    async def greet(request: WebSocketRequest) -> None:
        offered = dict(request.headers).get(b"authorization", b"")
        if not secrets.compare_digest(offered, f"Bearer {token}".encode()):
            await request.reject(401)
            return
        connection = await request.accept()
        await play(connection.send_message)
        await connection.get_message()  # stay connected, and silent, until the link leaves

    async def serve(stream: trio.SocketStream) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.cancel_scope.relative_deadline = _HANDSHAKE_S
                request = await wrap_server_stream(nursery, stream)
                nursery.cancel_scope.deadline = float("inf")
                with suppress(ConnectionClosed):
                    await greet(request)
                nursery.cancel_scope.cancel()
        except* (ProtocolError, UnicodeError):  # some other local program's garbage
            pass

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    server = Server("", (f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}",), token)
    with ungrouped():
        async with trio.open_nursery() as nursery:
            await nursery.start(trio.serve_listeners, serve, listeners)
            # Made-up people must not reach the real Home Assistant, nor real sensors the demo.
            config = attrs.evolve(settings.config, home_assistant=HomeAssistant(), sensors={})
            yield attrs.evolve(
                settings,
                config=config,
                layout=Layout.of(config),
                servers=(server,),
                brokers=(),
                demo=True,
            )
            nursery.cancel_scope.cancel()
