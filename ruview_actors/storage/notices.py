"""Hears at once of what other machines write. Each listener also polls, and misses nothing."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress

import trio

from ruview_actors.model.database_url import DatabaseUrl
from ruview_actors.storage.postgres import Link, connect, reporting
from ruview_actors.storage.sql import ServerError
from supervisors import Child, Context

_RETRY_S = 1.0
_REST_S = 0.05  # so that a flood of writes is not a flood of reads


def notices(url: DatabaseUrl, listeners: Mapping[str, Callable[[], None]]) -> Child:
    """`listeners` are by the name of a store's schema."""

    def listen() -> Link:
        link = connect(url)
        with reporting(url):
            link.execute(";".join(f"LISTEN {channel}" for channel in listeners))
        return link

    async def run(context: Context[None]) -> None:
        context.started()
        while True:
            with (
                suppress(ServerError),  # the listeners report it
                closing(await trio.to_thread.run_sync(listen)) as link,
                reporting(url),
            ):
                while True:
                    await trio.lowlevel.wait_readable(link.fileno())
                    link.pgconn.consume_input()
                    for notice in iter(link.pgconn.notifies, None):
                        listeners[notice.relname.decode()]()
                    await trio.sleep(_REST_S)
            await trio.sleep(_RETRY_S)

    return Child("notices", run)
