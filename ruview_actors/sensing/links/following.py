"""Follows one sensing server's stream across outages."""

from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import folded, quoted
from ruview_actors.network.failures import LinkError
from ruview_actors.sensing.links.reconnect import Reconnector
from ruview_actors.sensing.links.rest import locate
from ruview_actors.sensing.links.websocket import open_messages
from ruview_actors.settings.endpoints import Server
from ruview_actors.settings.resolved import Settings


def chosen_server(settings: Settings, name: str | None) -> Server:
    """The server of that name or, for None, the unnamed or only one. Raises SetupError."""
    servers = {folded(server.name): server for server in settings.servers}
    if name is None and len(servers) == 1:
        return settings.servers[0]
    if server := servers.get(folded(name or "")):
        return server
    names = ", ".join(server.name for server in settings.servers if server.name)
    if name is not None:
        raise SetupError(f"config.toml has no server {quoted(name)}; it names: {names or 'none'}")
    if names:
        raise SetupError(f"say which server to use: {names}")
    raise SetupError("the sensing server is turned off; set RUVIEW_SENSING_SERVER_URL")


async def follow(
    server: Server,
    on_message: Callable[[str | bytes], Awaitable[None]],
    on_link: Callable[[str | None], None],
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    *,
    must_reach: bool = True,
) -> NoReturn:
    """Started after the first attempt. With `must_reach`, it raises SetupError if that fails.

    `on_link` gets None at each connection, and the reason at the start of each outage.
    """
    reconnector, tried, is_up = Reconnector(), False, False

    async def connect_and_read() -> None:
        nonlocal tried, is_up
        async with open_messages(await locate(server), server.token) as messages:
            reconnector.connected()
            on_link(None)
            if not tried:
                task_status.started()
            tried = is_up = True
            async for message in messages:
                await on_message(message)

    async def on_loss(error: LinkError) -> None:
        nonlocal tried, is_up
        if must_reach and not tried:
            address = " or ".join(server.urls)
            raise SetupError(
                f"cannot reach {address}: {error}. `ruview-actors doctor` tells more."
            ) from None
        if is_up or not tried:
            on_link(str(error))
        if not tried:
            task_status.started()
        tried, is_up = True, False

    await reconnector.keep_up(connect_and_read, on_loss)
