"""A scriptable sensing server on a real loopback socket.

It runs in threads and no method but `wait_connected` waits for the client, so it serves Trio and
synchronous tests alike:

    with FakeUpstream() as upstream:
        ...  # point RUVIEW_SENSING_SERVER_URL at upstream.url
        upstream.send(edge_vitals(1))  # once; held until a client is connected
        upstream.stream(lambda: [edge_vitals(1), edge_vitals(2)])  # until replaced
"""

import contextlib
import json
import queue
import socket
import threading
import time

import trio
from wsproto import ConnectionType, WSConnection
from wsproto.connection import Connection
from wsproto.events import AcceptConnection, BytesMessage, Ping, TextMessage

DEADLINE_S = 30


def _rest_s(began, seconds):
    """A long wait looks less often, since each look takes the CPU from other tests."""
    waited_s = time.monotonic() - began
    assert waited_s < seconds, "the condition never came true"
    return min(0.1, max(0.01, waited_s / 10))


async def until(condition, seconds=DEADLINE_S):
    """Poll `condition`, plain or async, until it returns something true, and return that."""
    began = time.monotonic()
    while True:
        result = condition()
        if result := await result if hasattr(result, "__await__") else result:
            return result
        await trio.sleep(_rest_s(began, seconds))


def wait_for(condition, seconds=DEADLINE_S):
    """`until`, for synchronous tests."""
    began = time.monotonic()
    while not (result := condition()):
        time.sleep(_rest_s(began, seconds))
    return result


class FakeUpstream:
    path = "/ws/sensing"

    def __init__(self, token=None, tls=None, host="127.0.0.1"):
        self.host = host
        self.token = token  # required on all but /health, if set
        self.refuse_with = None  # an HTTP status for every request
        self.rest = {
            "/health": {"status": "ok", "source": "esp32", "tick": 1, "clients": 0},
            "/api/v1/status": {"status": "ready", "source": "esp32"},
            "/api/v1/nodes": {"nodes": [], "total": 0},
        }
        self.requests = []  # (path, headers) of each one
        self.connections = 0  # WebSockets ever accepted
        self.pings = 0
        self.port = 0
        self._tls = tls
        self._lock = threading.Lock()
        self._outboxes, self._sockets, self._held, self._threads = [], set(), [], []
        self._awake, self._closed = threading.Event(), threading.Event()
        self._awake.set()
        self._listener = self._make = None
        self._every_s = 0.05

    def __enter__(self):
        self.start()
        self._spawn(self._stream)
        return self

    def __exit__(self, *_):
        self._closed.set()
        self.stop()
        for thread in list(self._threads):
            thread.join(DEADLINE_S)

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://{self.host}:{self.port}"

    @property
    def clients(self):
        return len(self._outboxes)

    def wait_connected(self):
        """Blocks. In a Trio test, use `await until(lambda: upstream.clients)`."""
        wait_for(lambda: self.clients)

    def send(self, *frames):
        """A dict goes as JSON text, a str as text and bytes as a binary message."""
        messages = [json.dumps(f) if isinstance(f, dict) else f for f in frames]
        with self._lock:
            for outbox in self._outboxes:
                outbox.put(messages)
            if not self._outboxes:
                self._held += messages

    def send_raw(self, data):
        """Bytes outside any WebSocket frame."""
        for outbox in list(self._outboxes):
            outbox.put(data)

    def stream(self, make, every_s=0.05):
        """Keep sending the frame or frames that `make()` returns. None stops that."""
        self._make, self._every_s = make, every_s

    def freeze(self):
        """Keep the sockets open, but answer nothing until `thaw`."""
        self._awake.clear()

    def thaw(self):
        self._awake.set()

    def drop(self):
        """Cut every connection without a close frame, as the real server does."""
        with self._lock:
            self._outboxes.clear()
            for sock in self._sockets:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def stop(self):
        """Refuse connections until `start`, which listens on the same port."""
        if listener := self._listener:
            self._listener = None
            self._acceptor.join()
            listener.close()
        self.drop()
        self.thaw()

    def start(self):
        self._listener = socket.create_server((self.host, self.port))
        self._listener.settimeout(0.05)
        self.port = self._listener.getsockname()[1]
        self._acceptor = self._spawn(self._accept, self._listener)

    def _spawn(self, target, *arguments):
        thread = threading.Thread(target=target, args=arguments, daemon=True)
        thread.start()
        with self._lock:
            self._threads = [*(t for t in self._threads if t.is_alive()), thread]
        return thread

    def _stream(self):
        while not self._closed.wait(self._every_s if self._make else 0.02):
            if (make := self._make) and self.clients and self._awake.is_set():
                frames = make()
                self.send(*(frames if isinstance(frames, list | tuple) else [frames]))

    def _accept(self, listener):
        while self._listener is listener:
            with contextlib.suppress(TimeoutError):
                sock = listener.accept()[0]
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                if self._tls:
                    sock = self._tls.wrap_socket(sock, True, do_handshake_on_connect=False)
                with self._lock:
                    self._sockets.add(sock)
                self._spawn(self._serve, sock)

    def _serve(self, sock):
        with sock:
            with contextlib.suppress(OSError):
                self._answer(sock)
            with self._lock:
                self._sockets.discard(sock)

    def _answer(self, sock):
        head = b""
        while b"\r\n\r\n" not in head:
            head += (data := sock.recv(4096))
            if not data or not head.startswith(b"GET "[: len(head)]):
                return
        self._awake.wait()
        request, *lines = head.decode().strip().split("\r\n")
        path = request.split()[1]
        headers = {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}
        self.requests.append((path, headers))
        status = self.refuse_with
        if self.token and path != "/health":
            status = status if headers.get("authorization") == f"Bearer {self.token}" else 401
        if path == self.path and not status:
            self._converse(sock, head)
            return
        body = json.dumps("refused by wifi:HomeNet" if status else self.rest.get(path)).encode()
        status = status or (200 if path in self.rest else 404)
        lines = f"HTTP/1.1 {status} \r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        sock.sendall(lines.encode() + body)

    def _converse(self, sock, head):
        protocol, outbox = WSConnection(ConnectionType.SERVER), queue.SimpleQueue()
        protocol.receive_data(head)
        list(protocol.events())
        sock.sendall(protocol.send(AcceptConnection()))
        with self._lock:
            self._greet(outbox)
            self.connections += 1
        writer = self._spawn(self._write, sock, outbox)
        try:
            while data := sock.recv(4096):
                protocol.receive_data(data)
                for event in protocol.events():
                    if isinstance(event, TextMessage):
                        self._hear(event, outbox)
                        continue
                    if not isinstance(event, Ping):
                        return
                    self.pings += 1
                    outbox.put(protocol.send(event.response()))
        finally:
            with self._lock:
                self._outboxes = [other for other in self._outboxes if other is not outbox]
            outbox.put(None)
            writer.join()

    def _greet(self, outbox):
        outbox.put(self._held)
        self._held = []
        self._outboxes.append(outbox)

    def _hear(self, message, outbox):
        """The sensing server ignores a client's text."""

    def _write(self, sock, outbox):
        framing = Connection(ConnectionType.SERVER)
        with contextlib.suppress(OSError):
            while (item := outbox.get()) is not None:
                self._awake.wait()
                if isinstance(item, list):
                    events = (
                        TextMessage(m) if isinstance(m, str) else BytesMessage(m) for m in item
                    )
                    item = b"".join(map(framing.send, events))
                sock.sendall(item)
