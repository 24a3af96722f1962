"""Serves the page. Its files hold nothing about the home; its data comes through the gate."""

from functools import partial
from pathlib import Path

from ruview_actors.access.authority import Denial
from ruview_actors.access.rules import Identity
from ruview_actors.access.scopes import Scope
from ruview_actors.bridge import Bridge
from ruview_actors.model.errors import Refusal
from ruview_actors.server.http.responses import response
from ruview_actors.server.http.site import Public, Route, Routes
from ruview_actors.server.protocol.content import tool_error, tool_result
from ruview_actors.server.protocol.versions import MODERN
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.gate.gate import Gate
from ruview_actors.tools.reading import NoArguments
from supervisors import Snapshot

_STATIC = Path(__file__).with_name("static")
_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
# With no Trusted Types policy allowed, the browser refuses to parse any string as markup.
_HEADERS = (
    b"Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    b"img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    b"frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    b"Referrer-Policy: same-origin\r\nCross-Origin-Resource-Policy: same-origin\r\n"
)


def dashboard_routes(gate: Gate) -> Routes:
    """Reads the page's files, so call it before serving."""
    routes: dict[tuple[str, str], Route] = {
        ("GET", "/" if file.name == "index.html" else f"/static/{file.name}"): _served(file)
        for file in _STATIC.iterdir()
        if file.suffix in _CONTENT_TYPES
    }
    routes["GET", "/supervision"] = lambda head, who: partial(_tree, gate, who)
    return routes


def _served(file: Path) -> Public:
    encoded = response(200, file.read_bytes(), _CONTENT_TYPES[file.suffix], _HEADERS)
    return Public(lambda: encoded)


def _tree(gate: Gate, who: Identity, body: bytes) -> bytes:
    """In the form of a tool's result, so that the page reads every answer alike."""
    try:
        result = tool_result(gate.read(gate.question(supervision, {}), who, None), MODERN)
    except Refusal as refusal:
        result = tool_error(refusal, MODERN)
    return response(200, b'{"result":%b}' % result)


@tool("dashboard.supervision", "Supervision tree", Scope.AUDIT, reach=Reach.GRANTED)
def supervision(call: Call, _: NoArguments, *, bridge: Bridge) -> Snapshot:
    """Every actor, with its restarts and the state of its mailbox."""
    agent = call.who.agent
    if not call.granted().is_all:
        message = (
            "The tree names every node and server, so it needs audit for all nodes. "
            f"Ask the owner, who can run: ruview-actors policy grant {agent} audit"
        )
        call.enforce(None, Denial("not granted: audit for every node", message))
    return bridge.tree.snapshot()
