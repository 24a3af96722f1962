"""Opens the bridge that a Target means."""

import os
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import trio

from ruview_actors.cli.remote.connection import (
    ANSWER_S,
    Answer,
    NeedsToken,
    Refused,
    Remote,
    open_child,
    open_url,
)
from ruview_actors.cli.remote.target import Target, local_url, stdio_command
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import folded
from ruview_actors.network.failures import is_listening
from ruview_actors.settings.endpoints import local_host
from ruview_actors.settings.resolved import load_settings

ROUND_S = 1.5  # every live node reports within this
_LINKING_S = 5.0
_POLL_S = 0.1


@asynccontextmanager
async def open_remote(target: Target) -> AsyncIterator[Remote]:
    """Raises SetupError."""
    async with await _choose(target) as remote:
        yield remote


async def _choose(target: Target) -> AbstractAsyncContextManager[Remote]:
    if target.url:
        return open_url(target.url, target.token)
    settings = load_settings(os.environ)
    http, agent = settings.config.http, target.agent or "local"
    if target.demo:
        return open_child(stdio_command(agent, demo=True), "the demo")
    label = f"a bridge started for this command, as the agent `{agent}`"
    if not target.agent and http.port and await is_listening(local_host(http.host), http.port):
        url = local_url(http)
        # No token goes to whatever holds the port until it has answered as one of ours.
        try:
            if await _is_a_bridge(url):
                return open_url(url, target.token)
        except NeedsToken:
            if token := target.token or settings.bearer_token:
                return open_url(url, token)
            label += f" ({url} needs a token in RUVIEW_MCP_TOKEN)"
        except SetupError:
            label += f" ({url} is not a bridge that answers)"
    return open_child(stdio_command(agent, demo=False), label)


async def _is_a_bridge(url: str) -> bool:
    with trio.move_on_after(ANSWER_S):
        async with open_url(url, None) as remote:
            info = remote.client.server_info
            return info is not None and info.name == "ruview-actors"
    return False


async def warm_up(remote: Remote, nodes: Collection[str] = ()) -> None:
    """Let a bridge that we started hear from these nodes or, with none named, from all."""
    if not remote.is_own:
        return
    with trio.move_on_after(_LINKING_S), suppress(Refused):
        while any(map(_is_trying, (await remote.call("node.list"))["upstreams"])):  # noqa: ASYNC110
            await trio.sleep(_POLL_S)
    with trio.move_on_after(ROUND_S):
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
