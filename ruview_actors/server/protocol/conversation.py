"""One client on one two-way channel, as on stdio and the 2024-11-05 transport."""

from collections.abc import Callable
from contextlib import ExitStack

import trio
from msgspec import UNSET, UnsetType

from ruview_actors.access.rules import Identity
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.server.protocol import jsonrpc, versions
from ruview_actors.server.protocol.core import Core
from ruview_actors.server.protocol.exchange import Deferred, Notify, Peer
from ruview_actors.server.protocol.jsonrpc import Request, RequestId, RpcError, text_param
from ruview_actors.sessions.outlet import EventSink, Outlet
from ruview_actors.sessions.session import Session

MAX_IN_FLIGHT = 4096
_INTERRUPTED = RpcError(jsonrpc.INTERNAL_ERROR, "The server stopped or restarted before the answer")


class Conversation:
    """The era is decided for each request, so `initialize` still works after `server/discover`."""

    def __init__(self, core: Core, who: Identity, stream: EventSink, respond: Notify) -> None:
        self._core = core
        self._who = who
        self._stream = stream
        self._respond = respond
        self._legacy_version = versions.DEFAULT
        self._session: Session | None = None
        self._holding = ExitStack()
        self.in_flight = 0
        self.tells_of_interruption = True

    def session(self) -> Session:
        """Lives as long as the conversation, and is opened again if it has crashed."""
        if self._session is None or self._session.closed:
            self._holding.close()
            self._session = self._core.sessions.open(self._who)
            self._holding.enter_context(self._session.held())
        return self._session

    def attach_outlet(self) -> None:
        """Only the versions with sessions allow notifications outside a request."""
        if (session := self.session()).outlet is None:
            session.outlet = Outlet()
            session.outlet.attach(self._stream, 0)

    def close(self) -> None:
        self._holding.close()
        if self._session:
            self._core.sessions.close(self._session)

    def receive(self, body: bytes, start_soon: Callable[..., None]) -> None:
        message = None
        try:
            if isinstance(decoded := jsonrpc.decode(body), list):
                answer = self._core.answer_batch(decoded, self._peer(None))
            else:
                message = decoded
                answer = self._core.answer(message, self._peer(message))
        except RpcError as error:
            if message is None or message.id is not UNSET:
                self._respond(error.encode(message.id if message else error.request_id))
            return
        if isinstance(answer, Deferred):
            self.in_flight += 1
            start_soon(self._finish, answer, message.id if message else None)
        elif answer:
            self._respond(answer)

    def _peer(self, request: Request | None) -> Peer:
        try:
            session = self.session()
        except Refusal as refusal:
            raise RpcError.of(refusal) from None
        if request and request.id is UNSET:
            return Peer(self._who, session, self._legacy_version)
        if self.in_flight >= MAX_IN_FLIGHT:
            problem = f"Over the limit of {MAX_IN_FLIGHT} unanswered requests"
            raise RpcError.of(Refusal(Code.LIMIT_EXCEEDED, problem))
        if request and (
            versions.says_modern(request.params) or request.method == "server/discover"
        ):
            return Peer(
                self._who, session, versions.require_modern(versions.modern_name(request.params))
            )
        if request and request.method == "initialize":
            requested = text_param(request.params, "protocolVersion")
            self._legacy_version = versions.negotiate(requested)
        self.attach_outlet()
        return Peer(self._who, session, self._legacy_version)

    async def _finish(self, deferred: Deferred, request_id: RequestId | UnsetType | None) -> None:
        try:
            if response := await deferred.run(self._stream.send_event):
                self._respond(response)
        except trio.Cancelled:
            if self.tells_of_interruption:
                self._respond(_INTERRUPTED.encode(request_id))
            raise
        finally:
            self.in_flight -= 1
