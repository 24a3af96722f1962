"""The official Python client, on each transport and in each era."""

import contextlib
import json
import subprocess

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client

from tests.support.clients import MODERN, tool_name
from tests.support.home import COMMAND
from tests.support.upstream import until

LEGACY_ROUTES = ["http-legacy", "stdio-legacy", "sse-legacy"]
MODERN_ROUTES = ["http-auto", "stdio-auto", "sse-auto"]
ROUTES = LEGACY_ROUTES + MODERN_ROUTES
STREAMS_PER_AGENT = 4
CONFIG = f"[limits]\nstreams_per_agent = {STREAMS_PER_AGENT}\n"

# On Trio, the client's HTTP library leaves generators open when it stops reading a stream.
CLIENT_WARNINGS = pytest.mark.filterwarnings(
    "ignore:Async generator '(httpcore2|httpx2):ResourceWarning",
    "ignore::mcp.MCPDeprecationWarning",
)


class Routes:
    """One HTTP server with an agent for each route, and a process for each stdio client."""

    def __init__(self, household, stack):
        self._household = household
        home = self._home(*ROUTES)
        self._tokens = {route: home.token(route) for route in ROUTES}
        self.server = stack.enter_context(home.serve("--legacy-sse"))

    @contextlib.asynccontextmanager
    async def connect(self, route, **options):
        transport, mode = route.split("-")
        auth = BearerAuth(self._tokens[route])
        if transport == "http":
            target, options["auth"] = self.server.url, auth
        elif transport == "sse":
            target = sse_client(f"{self.server.base_url}/sse", auth=auth)
        else:
            program, *arguments = *COMMAND, "stdio", "--agent", route
            command = StdioServerParameters(
                command=program, args=arguments, env=self._home(route).env
            )
            target = stdio_client(command, errlog=subprocess.DEVNULL)
        async with Client(target, mode=mode, **options) as client:
            assert client.protocol_version == ("2025-11-25" if mode == "legacy" else MODERN)
            await heard(client, "2")
            yield client

    def _home(self, *agents):
        home = self._household.home(*agents)
        home.configure(CONFIG)
        return home


async def call(client, tool, /, **arguments):
    """A success, which the client has checked against the tool's output schema."""
    result = await client.call_tool(tool_name(tool), arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


def error_code(result):
    """None for a success."""
    if not result.is_error:
        return None
    assert result.structured_content is None
    return json.loads(result.content[0].text)["error"]


async def heard(client, node_id):
    async def present():
        result = await client.call_tool(tool_name("presence.now"), {"node_id": node_id})
        return not result.is_error and result.structured_content["ok"]

    await until(present)
