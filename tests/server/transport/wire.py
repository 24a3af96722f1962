"""A client that sends exactly the bytes it is given. The benchmarks use it too."""

import contextlib
import http.client
import json
import socket
import struct
from dataclasses import dataclass

TIMEOUT_S = 60


def message(method="ping", id=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()


def call(tool, id=1, **arguments):
    return message("tools/call", id, name=f"ruview.{tool}", arguments=arguments)


def head(line="POST /mcp HTTP/1.1", **headers):
    """A header given as None is left out."""
    headers = {"Host": "127.0.0.1"} | {k.replace("_", "-"): v for k, v in headers.items()}
    lines = [line, *(f"{name}: {value}" for name, value in headers.items() if value is not None)]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def post(body=None, line="POST /mcp HTTP/1.1", **headers):
    body = message() if body is None else body
    return head(line, Content_Length=len(body), **headers) + body


def chunks(*parts):
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts)


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def problem(self):
        return self.json["error"]["message"]


class Wire:
    def __init__(self, port, tls=None, window=None):
        """`window` shrinks the receive buffer, so that a client that does not read stalls soon."""
        self.socket = socket.socket()
        self.socket.settimeout(TIMEOUT_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if window:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        try:
            self.socket.connect(("127.0.0.1", port))
            if tls:
                self.socket = tls.wrap_socket(
                    self.socket, server_hostname="127.0.0.1", suppress_ragged_eofs=False
                )
        except OSError:
            self.socket.close()
            raise
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def response(self, *, has_body=True):
        """An event stream's body is left in `file`."""
        if not (line := self.file.readline()):
            raise ConnectionError("the server closed the connection without a response")
        version, status, _ = line.split(b" ", 2)
        assert version == b"HTTP/1.1", line
        headers = http.client.parse_headers(self.file)
        length = int(headers.get("Content-Length", 0)) if has_body else 0
        return Response(int(status), headers, self.file.read(length))

    def ask(self, data):
        return self.send(data).response()

    def has_input(self):
        """Whether data or the end has come."""
        self.socket.setblocking(False)
        try:
            return bool(self.file.peek(1)) or not self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return False
        finally:
            self.socket.settimeout(TIMEOUT_S)

    def rest(self):
        """All that comes until the server closes."""
        return self.file.read()

    def reset(self):
        """Vanish, as a killed process with unread input does."""
        with contextlib.suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()
