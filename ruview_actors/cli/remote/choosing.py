"""Opens the bridge that a Target means."""

import os
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import trio

from ruview_actors.cli.remote.connection import Answer, NeedsToken, Refused, Remote
from ruview_actors.cli.remote.lines import open_lines
from ruview_actors.cli.remote.target import Target, local_url
from ruview_actors.model.errors import SetupError
from ruview_actors.model.readings import ROUND_S
from ruview_actors.model.text import folded
from ruview_actors.network.tcp import is_listening
from ruview_actors.relay.local_port import connect_to_serve
from ruview_actors.settings.addresses import local_host
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import load_settings

_SLACK_S = 0.3
_LINKING_S = 5.0
_POLL_S = 0.1


@asynccontextmanager
async def open_remote(target: Target) -> AsyncIterator[Remote]:
    """Raises SetupError."""
    async with await _choose(target) as remote:
        yield remote


async def _choose(target: Target) -> AbstractAsyncContextManager[Remote]:
    agent = target.agent or "local"
    if target.demo:
        return open_lines(agent, None, demo=True)
    if url := target.url or (target.token and await _local_bridge()):
        from ruview_actors.cli.remote.web import open_url  # slow to import

        return open_url(url, target.token)
    data_dir = str(Home.locate(os.environ).data_dir)
    if (to_serve := await trio.to_thread.run_sync(connect_to_serve, data_dir, agent)) is None:
        load_settings(os.environ)  # for its errors, which the child would only log
    return open_lines(agent, to_serve)


async def _local_bridge() -> str | None:
    """No token goes to whatever holds the port until it has answered as one of ours."""
    from ruview_actors.cli.remote.web import is_a_bridge

    http = load_settings(os.environ).config.http
    if not (http.port and await is_listening(local_host(http.host), http.port)):
        return None
    try:
        return local_url(http) if await is_a_bridge(local_url(http)) else None
    except SetupError as error:
        return local_url(http) if isinstance(error, NeedsToken) else None


async def warm_up(remote: Remote, nodes: Collection[str] = ()) -> None:
    """Let a bridge that we started hear from these nodes or, with none named, from all."""
    if not remote.is_own:
        return
    with trio.move_on_after(_LINKING_S), suppress(Refused):
        while any(map(_is_trying, (await remote.call("node.list"))["upstreams"])):  # noqa: ASYNC110
            await trio.sleep(_POLL_S)
    with trio.move_on_after(ROUND_S + _SLACK_S):
        with suppress(Refused):
            while nodes:
                listed = (await remote.call("node.list"))["nodes"]
                heard = [node for node in listed if "presence" in node["capabilities"]]
                if all(any(is_called(node, name) for node in heard) for name in nodes):
                    return
                await trio.sleep(_POLL_S)
        await trio.sleep_forever()


def is_called(node: Answer, id_or_name: str) -> bool:
    spelled = id_or_name.strip()
    return spelled == node["node_id"] or folded(spelled) == folded(node["name"] or "")


def _is_trying(link: Answer) -> bool:
    return link["state"] == "connecting" and not link["last_error"]
