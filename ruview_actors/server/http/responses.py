"""HTTP responses, as the bytes that go on the wire."""

from functools import lru_cache
from http import HTTPStatus

import msgspec

# No length and no chunks: the same bytes suit every subscriber, also behind an HTTP/1.0 proxy.
EVENT_STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nCache-Control: no-store\r\n"
    b"X-Accel-Buffering: no\r\nConnection: close\r\n\r\n"
)
ACCEPTED = b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
_TRANSPORT_ERROR = -32000


def json_ok(body: bytes) -> bytes:
    return _json_head(len(body)) + body


@lru_cache(maxsize=1024)
def _json_head(length: int) -> bytes:
    return (
        b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % length
    )


def response(
    status: int, body: bytes, content_type: str = "application/json", headers: bytes = b""
) -> bytes:
    """`headers` are whole lines, and must hold no text of a client's."""
    return (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {content_type}\r\n"
        f"Content-Length: {len(body)}\r\nCache-Control: no-store\r\n"
        "X-Content-Type-Options: nosniff\r\n"
    ).encode() + b"%b\r\n%b" % (headers, body)


def problem(status: int, message: str, headers: bytes = b"") -> bytes:
    """A JSON-RPC error, which MCP clients show. The Python SDK does so only if it has an id."""
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": _TRANSPORT_ERROR, "message": message}}
    return response(status, msgspec.json.encode(error), headers=headers)


def with_headers(encoded: bytes, headers: bytes) -> bytes:
    return encoded.replace(b"\r\n", b"\r\n" + headers, 1)


class BadRequest(Exception):
    """Framing is lost or refused, so the connection ends after this response."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.response = problem(status, message)
