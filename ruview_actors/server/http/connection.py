"""One client's socket: answers its requests in order, and writes to it without ever waiting."""

import logging
import math
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Protocol

import trio

from ruview_actors.server.http import responses
from ruview_actors.server.http.framing import END_OF_HEAD, Head
from ruview_actors.server.http.polling import READ, WRITE, Poller
from ruview_actors.server.http.reading import Allowance, RequestReader
from ruview_actors.server.http.responses import BadRequest, with_headers

logger = logging.getLogger(__name__)

REQUEST_DEADLINE_S = 10  # to send a whole request, and to take some of a response
IDLE_S = 300
KEEP_ALIVE_S = 15
MAX_BACKLOG_BYTES = 131_072
_LINGER_S = 2
_RECENT_S = 0.9
_READ_BYTES = 16_384  # a whole TLS record, so that none waits unseen inside OpenSSL
_REQUESTS_PER_TURN = 8
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_CLOSE = b"Connection: close\r\n"

# Gives the response, or None if it has streamed one.
Later = Callable[["Connection"], Awaitable[bytes | None]]


class RequestHandler(Protocol):
    def refusal(self, head: Head) -> bytes | None:
        """The response, if the head alone settles it."""

    def respond(self, head: Head, body: bytes) -> bytes | Later: ...


class Pool:
    """What the connections of one server share."""

    def __init__(self, site: RequestHandler, poller: Poller, nursery: trio.Nursery) -> None:
        self.site = site
        self.poller = poller
        self.nursery = nursery
        self.connections: dict[Connection, None] = {}  # oldest first
        self.clock = trio.current_time()  # coarse: set at each sweep
        self.allowance = Allowance()


class Connection:
    __slots__ = (
        "_backlog",
        "_busy",
        "_ending",
        "_interest",
        "_pool",
        "_reader",
        "_socket",
        "_unserved",
        "closed",
        "deadline",
        "on_close",
        "served",
        "streaming",
    )

    def __init__(self, sock: socket.socket, pool: Pool) -> None:
        self._socket = sock
        self._pool = pool
        self._reader = RequestReader(pool.allowance)
        self._backlog = b""
        self._busy: Head | None = None  # of the request that a task is answering
        self._unserved = False  # pipelined requests wait for their turn
        self.streaming = False
        self._ending = False
        self._interest = 0
        self.closed = False
        self.served = False
        self.deadline = pool.clock + REQUEST_DEADLINE_S
        self.on_close: Callable[[], None] | None = None
        pool.connections[self] = None
        self._settle()

    @property
    def is_expendable(self) -> bool:
        """It has never been answered, or is only being drained."""
        return self._ending or not self.served

    @property
    def is_idle(self) -> bool:
        """It is only kept alive, and has had no request since the last sweeps."""
        at_work = self._busy or self._reader.has_input or self._backlog or self.closed
        return not at_work and self.deadline < self._pool.clock + IDLE_S - _RECENT_S

    def peer_address(self) -> str:
        with suppress(OSError):
            return str(self._socket.getpeername()[0])
        return ""

    def send_event(self, message: bytes, event_id: int | None = None) -> None:
        if event_id is None:
            self.stream(b"data: %b\n\n" % message)
        else:
            self.stream(b"id: %d\ndata: %b\n\n" % (event_id, message))

    def stream(self, data: bytes) -> None:
        """Write to this request's event stream, opening it if need be."""
        if self.closed or self._busy is None:
            return
        if not self.streaming:
            self.streaming = True
            self.deadline = self._pool.clock + KEEP_ALIVE_S
            data = with_headers(responses.EVENT_STREAM_HEAD, self._busy.extra_headers) + data
        if len(self._backlog) > MAX_BACKLOG_BYTES:
            self.close()  # a reader this far behind must come back and resume
        else:
            self._write(data)

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self._reader.clear()
        self._backlog = b""
        del self._pool.connections[self]
        self._pool.poller.watch(self._socket, 0, self.close)
        self._end_tls()
        self._socket.close()
        if self.on_close:
            self.on_close()

    def on_deadline(self) -> None:
        if self._busy:
            # Proxies and clients give up on a response that stays silent for a minute.
            self.deadline = self._pool.clock + KEEP_ALIVE_S
            self.stream(b": keep-alive\n\n")
        elif self._reader.has_input and not (self._ending or self._interest == WRITE):
            message = f"The request did not arrive within {REQUEST_DEADLINE_S} s"
            self._end_with(responses.problem(408, message))
        else:
            self.close()

    def _on_readable(self) -> None:
        try:
            data = self._socket.recv(_READ_BYTES)
        except _WOULD_BLOCK:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
        elif self._busy:
            self._reader.unread += data
            self._settle()
        elif not self._ending:
            self._serve(data)

    def _on_writable(self) -> None:
        if self._backlog:
            backlog, self._backlog = self._backlog, b""
            self._write(backlog)
            if len(self._backlog) < len(backlog) and not self._busy:
                self.deadline = self._pool.clock + REQUEST_DEADLINE_S
            if not self._backlog:
                self._after_response()
        elif self._unserved and not self.closed:
            self._unserved = False
            self._serve(b"")
        self._settle()

    def _serve(self, data: bytes) -> None:
        """Answer the requests that `data` completes."""
        reader, turns = self._reader, _REQUESTS_PER_TURN
        awaited, is_new = reader.head, not (data and (reader.unread or reader.head))
        try:
            while request := reader.next(data):
                head, body = request
                self.served = True
                answer = self._pool.site.respond(head, body)
                if not isinstance(answer, bytes):
                    self._start(head, answer)
                    return
                self._reply(head, answer)
                if not reader.unread:
                    return
                data, awaited, is_new, turns = b"", None, True, turns - 1
                if self._backlog or not turns:
                    self._unserved = True
                    self._settle()
                    return
            if is_new and reader.has_input:
                self.deadline = self._pool.clock + REQUEST_DEADLINE_S
            if reader.head and not awaited:
                self._invite_body(reader.head)
        except BadRequest as error:
            self._end_with(error.response)
        except Exception:
            logger.exception("a request failed")
            self._end_with(responses.problem(500, "The server failed; its log has the cause"))

    def _invite_body(self, head: Head) -> None:
        """A small body is read even if the head is refused, which keeps the connection usable."""
        is_costly = head.expects_continue or head.chunked or head.length > _READ_BYTES
        if is_costly and (refusal := self._pool.site.refusal(head)):
            self._end_with(with_headers(refusal, head.extra_headers))
        elif head.expects_continue:
            self._write(responses.CONTINUE)

    def _start(self, head: Head, later: Later) -> None:
        can_stream = "text/event-stream" in head.headers.get("accept", "")
        self._busy = head
        self.deadline = self._pool.clock + KEEP_ALIVE_S if can_stream else math.inf
        self._pool.nursery.start_soon(self._finish, head, later)

    async def _finish(self, head: Head, later: Later) -> None:
        try:
            response = await later(self)
        except Exception:
            logger.exception("a request failed")
            self.close()
            return
        finally:
            self.on_close = None
        if response is None:
            self.stream(b"")
        self._busy = None
        if response is None or self.streaming:
            self._end_with(b"")
        else:
            self._unserved = bool(self._reader.unread)
            self._reply(head, response)
            self._settle()

    def _reply(self, head: Head, response: bytes) -> None:
        if head.extra_headers:
            response = with_headers(response, head.extra_headers)
        if head.method == "HEAD":
            response = response[: response.index(END_OF_HEAD) + 4]
        if head.keep_alive:
            self._write(response)
            self.deadline = self._pool.clock + (REQUEST_DEADLINE_S if self._backlog else IDLE_S)
        else:
            self._end_with(response)

    def _end_with(self, response: bytes) -> None:
        self._reader.clear()
        self._ending, self._unserved = True, False
        self.deadline = self._pool.clock + REQUEST_DEADLINE_S
        if response:
            self._write(with_headers(response, _CLOSE))
        if not self._backlog:
            self._after_response()
        self._settle()

    def _after_response(self) -> None:
        if self._ending:
            # Closing with input unread would reset the connection, and could wipe the response.
            self.deadline = self._pool.clock + _LINGER_S
            self._end_tls()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
        elif not (self._busy or self._reader.head):
            self.deadline = self._pool.clock + IDLE_S

    def _end_tls(self) -> None:
        """Send close_notify, without which a client takes the end of a stream for an attack."""
        if isinstance(self._socket, ssl.SSLSocket):
            with suppress(OSError, ValueError):
                self._socket.unwrap()

    def _write(self, data: bytes) -> None:
        if self._backlog:
            self._backlog += data
            return
        try:
            if (sent := self._socket.send(data)) == len(data):
                return
        except _WOULD_BLOCK:
            sent = 0
        except OSError:
            self.close()
            return
        self._backlog = data[sent:]
        self._settle()

    def _settle(self) -> None:
        """Input is read only once the output has gone, which is what bounds both."""
        # A socket is writable at once unless its client has stalled, so this also asks for a turn.
        if self._backlog or self._unserved:
            interest = WRITE
            if not self._busy:
                self.deadline = min(self.deadline, self._pool.clock + REQUEST_DEADLINE_S)
        else:
            interest = 0 if self._busy and len(self._reader.unread) > _READ_BYTES else READ
        if interest != self._interest and not self.closed:
            self._interest = interest
            on_ready = self._on_writable if interest == WRITE else self._on_readable
            self._pool.poller.watch(self._socket, interest, on_ready)
