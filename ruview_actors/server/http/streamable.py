"""Streamable HTTP: one endpoint for the versions with sessions and the one without."""

import base64
from functools import partial

import trio
from msgspec import UNSET

from ruview_actors.access.rules import Identity
from ruview_actors.model.errors import Refusal
from ruview_actors.server.http import responses
from ruview_actors.server.http.connection import Connection, Later
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.responses import json_ok, problem, response, with_headers
from ruview_actors.server.http.site import Route, Routes
from ruview_actors.server.protocol import jsonrpc, versions
from ruview_actors.server.protocol.core import Core
from ruview_actors.server.protocol.exchange import Deferred, Peer
from ruview_actors.server.protocol.jsonrpc import (
    Params,
    Request,
    RpcError,
    malformed,
    text_param,
)
from ruview_actors.sessions.outlet import Level, Outlet, log_message
from ruview_actors.sessions.session import Session

HEADER_MISMATCH = -32020
SESSION_NOT_FOUND = -32001

# The parameter that the Mcp-Name header must repeat.
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/cancel", "tasks/update"), "taskId")


def streamable_routes(core: Core) -> Routes:
    def route(action: str) -> Route:
        return lambda head, who: getattr(_Requester(core, head, who), action)

    return {(method, "/mcp"): route(method.lower()) for method in ("POST", "GET", "DELETE")}


class _Requester:
    """An agent, and what its request's headers say."""

    def __init__(self, core: Core, head: Head, who: Identity) -> None:
        self._core = core
        self._sessions = core.sessions
        self._who = who
        self._headers = headers = head.headers
        self._session_id = headers.get("mcp-session-id")
        self._version_name = headers.get("mcp-protocol-version")
        self._says_modern = self._version_name not in (None, *versions.LEGACY)
        self._method = headers.get("mcp-method")
        self._name = _decoded(headers.get("mcp-name"))
        self._modern_peer = Peer(who, None, versions.MODERN)
        self._session_peer: Peer | None = None

    def post(self, body: bytes) -> bytes | Later:
        message, modern = None, self._says_modern
        try:
            if isinstance(decoded := jsonrpc.decode(body), list):
                peer = self._modern_peer if modern else self._legacy_peer()
                answer = self._core.answer_batch(decoded, peer)
            else:
                message = decoded
                params = message.params
                if message.method == "initialize" and self._version_name != versions.MODERN.name:
                    modern = False  # its body negotiates, whatever version the header hopes for
                if modern or (modern := versions.says_modern(params)):
                    if message.id is not UNSET:
                        self._check_modern(message.method, params)
                    elif self._says_modern:
                        versions.require_modern(self._version_name)
                    peer = self._modern_peer
                elif message.method == "initialize" and message.id is not UNSET:
                    return self._initialize(message)
                else:
                    peer = self._legacy_peer()
                answer = self._core.answer(message, peer)
        except RpcError as error:
            request_id = message.id if message else error.request_id
            encoded = error.encode(UNSET if modern and request_id is None else request_id)
            return response(error.http_status, encoded)
        if isinstance(answer, bytes):
            return json_ok(answer)
        return responses.ACCEPTED if answer is None else partial(_finish, answer)

    def get(self, body: bytes) -> bytes | Later:
        session = self._existing_session()
        return session if isinstance(session, bytes) else partial(self._listen, session)

    def delete(self, body: bytes) -> bytes:
        if isinstance(session := self._existing_session(), bytes):
            return session
        self._sessions.close(session)
        return json_ok(b"{}")

    def _check_modern(self, method: str, params: Params) -> None:
        """In the official SDK's order."""
        if (name := versions.modern_name(params)) is None:
            raise versions.incomplete_meta()
        if name != self._version_name:
            raise _mismatch("MCP-Protocol-Version")
        if method != self._method:
            raise _mismatch("Mcp-Method")
        if method in _NAMED_BY and getattr(params, _NAMED_BY[method]) not in (self._name, None):
            raise _mismatch("Mcp-Name")
        versions.require_modern(name)

    def _legacy_peer(self) -> Peer:
        if (peer := self._session_peer) and peer.session and not peer.session.closed:
            return peer
        if self._session_id is None:
            version = versions.LEGACY[self._version_name or versions.DEFAULT.name]
            if version.needs_session:
                message = f"In {version.name}, send initialize first, and then its Mcp-Session-Id"
                raise malformed(jsonrpc.INVALID_REQUEST, message)
            return Peer(self._who, None, version)
        if session := self._sessions.find(self._session_id, self._who):
            self._session_peer = Peer(self._who, session, versions.LEGACY[session.version])
            return self._session_peer
        message = "The session is unknown or has expired. Send initialize to start another."
        raise RpcError(SESSION_NOT_FOUND, message, http_status=404)

    def _initialize(self, request: Request) -> bytes:
        version = versions.negotiate(text_param(request.params, "protocolVersion"))
        try:
            session = self._sessions.open(self._who)
        except Refusal as refusal:
            raise RpcError.of(refusal, http_status=429) from None
        session.version, session.outlet = version.name, Outlet()
        answer = self._core.answer(request, Peer(self._who, session, version))
        assert isinstance(answer, bytes)
        return with_headers(json_ok(answer), f"Mcp-Session-Id: {session.key}\r\n".encode())

    def _existing_session(self) -> Session | bytes:
        if self._session_id is None or self._version_name == versions.MODERN.name:
            return problem(405, "Without an Mcp-Session-Id, use POST", b"Allow: POST\r\n")
        if self._says_modern:
            return problem(400, f"MCP-Protocol-Version is one of {', '.join(versions.LEGACY)}")
        try:
            session = self._legacy_peer().session
        except RpcError as error:
            return response(error.http_status, error.encode(UNSET))
        assert session is not None
        return session

    async def _listen(self, session: Session, connection: Connection) -> bytes | None:
        outlet, gone = session.outlet, trio.Event()
        if outlet is None or session.closed or connection.closed:
            return problem(404, "The session has ended")
        connection.on_close = gone.set
        last_seen = self._headers.get("last-event-id", "")
        usable = last_seen.isdecimal() and len(last_seen) < 20
        after, missed = outlet.resume_point(int(last_seen) if usable else None)
        try:
            with self._sessions.streams.taken(self._who.agent), session.held():
                # Clients before 2025-11-25 may fail on an event with no data.
                primed = session.version == versions.NEWEST_LEGACY.name
                connection.stream(b"id: %d\ndata:\n\n" % after if primed else b": open\n\n")
                if missed:
                    dropped = {"type": "dropped", "count": missed}
                    connection.send_event(log_message(Level.warning, "ruview", dropped))
                outlet.attach(connection, after)
                await gone.wait()
        except Refusal as refusal:
            return problem(429, refusal.message)
        finally:
            outlet.detach(connection)
        return None


async def _finish(deferred: Deferred, connection: Connection) -> bytes | None:
    """Plain JSON, unless a notification or a keep-alive comes before the response."""
    # Nothing could carry the answer any more, so waiting for it would only hold the session.
    connection.on_close = deferred.cancel
    if connection.closed:
        deferred.cancel()
    if (answer := await deferred.run(connection.send_event)) is None:
        return None
    if connection.streaming:
        connection.send_event(answer)
        return None
    return json_ok(answer)


def _mismatch(header: str) -> RpcError:
    return malformed(HEADER_MISMATCH, f"The header {header} is missing, or differs from the body")


def _decoded(value: str | None) -> str | None:
    if value and value.startswith("=?base64?") and value.endswith("?="):
        try:
            return base64.b64decode(value[9:-2], validate=True).decode()
        except ValueError:
            return None
    return value
