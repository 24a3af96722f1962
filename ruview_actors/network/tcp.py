"""A cheap look at whether anything listens on a port."""

from contextlib import suppress

import trio

_TIMEOUT_S = 1.0


async def is_listening(host: str, port: int) -> bool:
    with trio.move_on_after(_TIMEOUT_S), suppress(OSError):
        await trio.aclose_forcefully(await trio.open_tcp_stream(host, port))
        return True
    return False
