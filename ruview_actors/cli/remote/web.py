"""A bridge at a URL, asked through the official client."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

import httpx2
import trio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import TextContent

from ruview_actors.cli.remote.connection import (
    ANSWER_S,
    CONNECT_S,
    Answer,
    ListedTool,
    Lost,
    NeedsToken,
    Remote,
)
from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.text import printable
from ruview_actors.network.failures import explain
from ruview_actors.network.http import open_http_client

_SILENCE_S = 60.0  # a long poll reports progress every 5 s
_TOKEN_HINT = (
    "Its owner makes one with `ruview-actors token create AGENT`; "
    "give it in RUVIEW_MCP_TOKEN, or in a file named by --token-file."
)


class WebRemote(Remote):
    client: Client

    def __init__(self, url: str) -> None:
        self.label = url
        self._response: httpx2.Response | None = None

    async def tools(self) -> list[ListedTool]:
        with self._reporting(_SILENCE_S):
            listed = await self.client.list_tools()
        return [ListedTool(each.name, each.input_schema) for each in listed.tools]

    async def _call(self, name: str, arguments: Answer, within_s: float) -> tuple[str, bool]:
        with self._reporting(within_s):
            result = await self.client.call_tool(
                name, arguments, progress_callback=_ignore_progress
            )
        text = "".join(part.text for part in result.content if isinstance(part, TextContent))
        return text, result.is_error

    @asynccontextmanager
    async def connected(self, transport: Any) -> AsyncIterator["Remote"]:
        client = Client(transport, validate_tool_results=False, cache=None)
        with ungrouped():
            async with AsyncExitStack() as stack:
                # The client's tasks live inside this scope, so it is disarmed, not left.
                deadline = stack.enter_context(trio.move_on_after(CONNECT_S))
                with self._explaining(), ungrouped():
                    self.client = await stack.enter_async_context(client)
                deadline.deadline = float("inf")
                yield self
        if deadline.cancelled_caught:
            raise Lost(f"{self.label} gave no answer in {CONNECT_S:g} s")

    async def note(self, response: httpx2.Response) -> None:
        """The client's errors do not tell the HTTP status."""
        self._response = response

    @contextmanager
    def _reporting(self, seconds: float) -> Iterator[None]:
        with self._explaining(), trio.move_on_after(seconds):
            yield
            return
        raise Lost(f"{self.label} gave no answer in {seconds:g} s")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        self._response = None
        try:
            yield
        except (ConnectionClosedError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise Lost(f"cannot reach {self.label}: {explain(error)}") from None
        except MCPError as error:
            raise self._failure(printable(error.message[:1000])) from None
        except ValueError:  # the client's validation of what came back
            raise SetupError(f"{self.label} does not speak MCP") from None

    def _failure(self, message: str) -> SetupError:
        response = self._response
        if response is None or response.is_success:
            return SetupError(f"{self.label}: {message}")
        if 'realm="ruview-actors"' in response.headers.get("www-authenticate", ""):
            sent = "authorization" in response.request.headers
            cause = "refused the token" if sent else "needs a token"
            return NeedsToken(f"{self.label} {cause} (401). {_TOKEN_HINT}")
        text = f"{self.label} answered with status {response.status_code}: {message}"
        if response.status_code in (404, 405):
            text += ". Give the /mcp address that `serve` prints, not RuView's own."
        return Lost(text) if response.is_server_error else SetupError(text)


@asynccontextmanager
async def open_url(url: str, token: str | None) -> AsyncIterator[WebRemote]:
    remote = WebRemote(url)
    async with open_http_client(_SILENCE_S) as http:
        http.event_hooks["response"].append(remote.note)
        if token:
            http.headers["Authorization"] = f"Bearer {token}"
        transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        async with remote.connected(transport):
            yield remote


async def is_a_bridge(url: str) -> bool:
    with trio.move_on_after(ANSWER_S):
        async with open_url(url, None) as remote:
            info = remote.client.server_info
            return info is not None and info.name == "ruview-actors"
    return False


async def _ignore_progress(progress: float, total: float | None, message: str | None) -> None:
    """Asking for progress keeps a long poll's connection from looking dead."""
