"""The HTTP transport actor: accepts connections, and enforces their number and deadlines."""

import logging
import socket
import ssl
from contextlib import suppress
from functools import partial
from itertools import islice

import trio

from ruview_actors.server.http import responses
from ruview_actors.server.http.connection import Connection, Pool, RequestHandler
from ruview_actors.server.http.polling import READ, new_poller
from supervisors import Child, Context

logger = logging.getLogger(__name__)

SWEEP_INTERVAL_S = 0.5
DEAD_PEER_MS = 45_000
_ACCEPTS_PER_TURN = 16
_SWEPT_PER_TURN = 1000
_FULL = responses.problem(
    503, "The server is at its limit of connections. Try again.", b"Connection: close\r\n"
)


class HttpTransport:
    """The listening socket outlives the actor, so no client is refused while it restarts."""

    def __init__(
        self,
        listener: socket.socket,
        site: RequestHandler,
        capacity: int,
        tls: ssl.SSLContext | None,
        tree_started: trio.Event,
    ) -> None:
        self._listener = listener
        self._site = site
        self._capacity = capacity
        self._tls = tls
        self._tree_started = tree_started
        self._accepting = False
        self._newcomers: dict[Connection, None] = {}
        self._idle: list[Connection] | None = None  # listed at most once between sweeps

    def child(self) -> Child:
        return Child("transport", self._run)

    async def _run(self, context: Context[None]) -> None:
        async with trio.open_nursery() as nursery:
            pool = Pool(self._site, new_poller(nursery), nursery)
            nursery.start_soon(pool.poller.run)
            try:
                context.started()
                await self._tree_started.wait()
                self._set_accepting(pool, True)
                while True:
                    await trio.sleep(SWEEP_INTERVAL_S)
                    await self._sweep(pool)
            finally:
                self._set_accepting(pool, False)
                for connection in list(pool.connections):
                    connection.close()

    async def _sweep(self, pool: Pool) -> None:
        """One scan for all deadlines is far cheaper than moving a timer at each request."""
        now = pool.clock = trio.current_time()
        remaining = iter(list(pool.connections))
        while batch := list(islice(remaining, _SWEPT_PER_TURN)):
            for connection in batch:
                if connection.deadline < now and not connection.closed:
                    connection.on_deadline()
            await trio.lowlevel.checkpoint()
        self._newcomers = {c: None for c in self._newcomers if c.is_expendable and not c.closed}
        self._idle = None
        if not self._accepting:
            self._set_accepting(pool, True)

    def _set_accepting(self, pool: Pool, accepting: bool) -> None:
        self._accepting = accepting
        pool.poller.watch(self._listener, READ if accepting else 0, partial(self._accept, pool))

    def _accept(self, pool: Pool) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                sock, _ = self._listener.accept()
            except BlockingIOError:
                return
            except ConnectionError:
                continue
            except OSError as error:
                logger.warning("cannot accept connections for now: %s", error.strerror)
                if not self._make_room(pool):
                    self._set_accepting(pool, False)
                return
            try:
                self._admit(sock, pool)
            except OSError:
                sock.close()  # the client has gone already

    def _admit(self, sock: socket.socket, pool: Pool) -> None:
        sock.setblocking(False)
        if len(pool.connections) >= self._capacity and not self._make_room(pool):
            with sock:
                with suppress(BlockingIOError):
                    sock.recv(65_536)  # or closing would reset the connection
                if self._tls is None:
                    sock.send(_FULL)
            return
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if option := getattr(socket, "TCP_USER_TIMEOUT", None):
            # Linux would otherwise resend a keep-alive to a dead peer for a quarter of an hour.
            sock.setsockopt(socket.IPPROTO_TCP, option, DEAD_PEER_MS)
        if self._tls:
            sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        self._newcomers[Connection(sock, pool)] = None

    def _make_room(self, pool: Pool) -> bool:
        """Clients that never finished a request give way first, and then the longest idle."""
        while self._newcomers:
            oldest = next(iter(self._newcomers))
            del self._newcomers[oldest]
            if oldest.is_expendable and not oldest.closed:
                oldest.close()
                return True
        if self._idle is None:
            idle = (connection for connection in pool.connections if connection.is_idle)
            self._idle = sorted(idle, key=lambda connection: -connection.deadline)
        while self._idle:
            if (longest := self._idle.pop()).is_idle:
                longest.close()
                return True
        return False
