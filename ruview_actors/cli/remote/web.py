"""One MCP connection, over HTTP or to a child process."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

import httpx2
import msgspec
import trio
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import TextContent, Tool

from ruview_actors.cli.remote.target import import_path
from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.text import printable
from ruview_actors.network.failures import explain
from ruview_actors.network.http import open_http_client

Answer = dict[str, Any]

ANSWER_S = 5.0
CONNECT_S = 30.0
_SILENCE_S = 60.0  # a long poll reports progress every 5 s
_TOKEN_HINT = (
    "Its owner makes one with `ruview-actors token create AGENT`; "
    "give it in RUVIEW_MCP_TOKEN, or in a file named by --token-file."
)


class Refused(Exception):
    """The bridge's own refusal of one call."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(printable(f"{code}: {message}"))
        self.code = code
        self.message = printable(message)


class Lost(SetupError):
    """No answer came, and one may come if we ask again."""


class NeedsToken(SetupError):
    """A bridge turned down our token, or our lack of one."""


class _Refusal(msgspec.Struct):
    error: str
    message: str


def listed_name(tool: str) -> str:
    """`presence.now`, `ruview.presence.now` and the like, as a bridge lists them."""
    return "ruview_" + tool.strip().lower().replace(".", "_").replace("-", "_").removeprefix(
        "ruview_"
    )


class Remote:
    """Its methods raise SetupError, of which Lost is worth another try."""

    client: Client

    def __init__(self, label: str, *, is_own: bool) -> None:
        self.label = label
        self.is_own = is_own  # started for this command, so it knows nothing at first
        self._response: httpx2.Response | None = None

    async def tools(self) -> list[Tool]:
        with self._reporting(_SILENCE_S):
            return (await self.client.list_tools()).tools

    async def call(
        self, tool: str, arguments: Mapping[str, Any] | None = None, *, within_s: float = ANSWER_S
    ) -> Answer:
        """Also raises Refused."""
        with self._reporting(within_s):
            result = await self.client.call_tool(
                listed_name(tool), dict(arguments or {}), progress_callback=_ignore_progress
            )
        text = "".join(part.text for part in result.content if isinstance(part, TextContent))
        try:
            if not result.is_error:
                return msgspec.json.decode(text, type=Answer)
            refusal = msgspec.json.decode(text, type=_Refusal)
        except msgspec.DecodeError:
            raise SetupError(f"{self.label} does not answer as ruview-actors does") from None
        raise Refused(refusal.error, refusal.message)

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
            if self.is_own:
                raise SetupError(f"{self.label} has stopped") from None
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
async def open_url(url: str, token: str | None) -> AsyncIterator[Remote]:
    remote = Remote(url, is_own=False)
    async with open_http_client(_SILENCE_S) as http:
        http.event_hooks["response"].append(remote.note)
        if token:
            http.headers["Authorization"] = f"Bearer {token}"
        transport = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        async with remote.connected(transport):
            yield remote


@asynccontextmanager
async def open_child(command: Sequence[str], label: str) -> AsyncIterator[Remote]:
    child = StdioServerParameters(
        command=command[0],
        args=[*command[1:], "--log-level", "error"],
        env={**os.environ, **import_path()},
    )
    async with Remote(label, is_own=True).connected(child) as remote:
        yield remote


async def _ignore_progress(progress: float, total: float | None, message: str | None) -> None:
    """Asking for progress keeps a long poll's connection from looking dead."""
