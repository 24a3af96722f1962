"""Serves the page. Its files hold nothing about the home; its data comes through the gate."""

from functools import partial
from pathlib import Path

import msgspec

from ruview_actors.access.redaction import encode_redacted
from ruview_actors.access.rules import Identity
from ruview_actors.model.errors import Refusal
from ruview_actors.server.dashboard.live import live
from ruview_actors.server.dashboard.records import RECORDS
from ruview_actors.server.http.connection import Connection, Later
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.responses import problem, response
from ruview_actors.server.http.site import Public, Responder, Route, Routes
from ruview_actors.server.protocol.jsonrpc import refusal_fields
from ruview_actors.tools.gate.declarations import Panel
from ruview_actors.tools.gate.gate import Gate, Pending, result_of

_MAX_BODY = 256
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
    for panel in (live, *RECORDS):
        routes["POST", f"/{panel.name.replace('.', '/')}"] = partial(_route, gate, panel)
    return routes


def _served(file: Path) -> Public:
    encoded = response(200, file.read_bytes(), _CONTENT_TYPES[file.suffix], _HEADERS)
    return Public(lambda: encoded)


def _route(gate: Gate, panel: Panel, head: Head, who: Identity) -> Responder:
    return partial(_ask, gate, panel, who)


def _ask(gate: Gate, panel: Panel, who: Identity, body: bytes) -> bytes | Later:
    try:
        arguments = msgspec.json.decode(body[:_MAX_BODY] or b"{}")
    except (msgspec.DecodeError, RecursionError):
        return problem(400, "The body must be a short JSON object.")
    try:
        outcome = gate.run(panel, who, None, arguments)
    except Refusal as refusal:
        return _refused(refusal)
    return _answer(outcome) if isinstance(outcome, bytes) else partial(_finish, outcome)


async def _finish(pending: Pending, connection: Connection) -> bytes:
    try:
        return _answer(await result_of(pending))
    except Refusal as refusal:
        return _refused(refusal)


def _refused(refusal: Refusal) -> bytes:
    return _answer(encode_redacted(refusal_fields(refusal)))


def _answer(result: bytes) -> bytes:
    return response(200, b'{"answer":%b}' % result)
