"""The 2024-11-05 transport: a stream at /sse carries the answers to what is posted to /message."""

from collections.abc import Hashable
from functools import partial
from urllib.parse import parse_qs

import trio

from ruview_actors.access.rules import Identity
from ruview_actors.model.errors import Refusal
from ruview_actors.server.http.connection import Connection
from ruview_actors.server.http.framing import Head
from ruview_actors.server.http.responses import ACCEPTED, problem
from ruview_actors.server.http.site import Responder, Routes
from ruview_actors.server.protocol.conversation import Conversation
from ruview_actors.server.protocol.core import Core


class _NamedEvents:
    """The stream of this transport, whose events are named and cannot be resumed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def send_event(self, message: bytes, event_id: int | None = None) -> None:
        self._connection.stream(b"event: message\ndata: %b\n\n" % message)

    def close(self) -> None:
        self._connection.close()


class LegacySse:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._open: dict[tuple[str, Hashable], tuple[Conversation, trio.Nursery]] = {}

    def routes(self) -> Routes:
        return {
            ("GET", "/sse"): lambda head, who: lambda body: partial(self._stream, who),
            ("POST", "/message"): self._message,
        }

    def _message(self, head: Head, who: Identity) -> Responder:
        key = (who.agent, parse_qs(head.query).get("session_id", [""])[0])

        def respond(body: bytes) -> bytes:
            if key not in self._open:
                return problem(404, "The session is unknown or has ended. Open /sse again.")
            conversation, requests = self._open[key]
            conversation.receive(body, requests.start_soon)
            return ACCEPTED

        return respond

    async def _stream(self, who: Identity, connection: Connection) -> bytes | None:
        messages = _NamedEvents(connection)
        conversation = Conversation(self._core, who, messages, messages.send_event)
        try:
            with self._core.sessions.streams.taken(who.agent):
                conversation.attach_outlet()
                await self._converse(who, conversation, connection)
        except Refusal as refusal:
            return problem(429, refusal.message)
        finally:
            conversation.close()
        return None

    async def _converse(
        self, who: Identity, conversation: Conversation, connection: Connection
    ) -> None:
        key, gone = (who.agent, conversation.session().key), trio.Event()
        connection.on_close = gone.set
        connection.stream(f"event: endpoint\ndata: /message?session_id={key[1]}\n\n".encode())
        async with trio.open_nursery() as requests:
            self._open[key] = conversation, requests
            try:
                if not connection.closed:
                    await gone.wait()
            finally:
                del self._open[key]
                requests.cancel_scope.cancel()
