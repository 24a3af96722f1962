"""What faulty clients send. The tests, the soak and a benchmark share these."""

import contextlib
from dataclasses import dataclass

from tests.server.transport.wire import Wire, call, chunks, head, message, post

MIB = 1 << 20
UNREAD_ANSWERS = 1000  # 20 MB, more than the kernel's buffers hold
_FILLER = "x" * (MIB - 1000)


@dataclass(frozen=True)
class Refused:
    request: bytes
    status: int
    cause: str  # words of the answer


def refused_requests(**auth):
    """By name. `auth` is the Authorization header, if one is needed."""
    chunked = head(Transfer_Encoding="chunked", **auth)
    return {
        "two lengths": Refused(post(content_length=3, **auth), 400, "Content-Length"),
        "length and chunks": Refused(post(Transfer_Encoding="chunked", **auth), 400, "Length"),
        "huge head": Refused(post(Cookie="x" * 20_000, **auth), 431, "16 KiB"),
        "huge body": Refused(post(b" " * (MIB + 1), **auth), 413, "1 MiB"),
        "huge chunked body": Refused(chunked + chunks(*[b" " * 65_536] * 17), 413, "1 MiB"),
        "broken chunk": Refused(chunked + chunks(_FILLER.encode()) + b"oops\r\n\r\n", 400, "chunk"),
        "many values": Refused(post(message(x=[0] * 300_000), **auth), 400, "10000"),
        "deep JSON": Refused(post(b"[" * 9_000 + b"]" * 9_000, **auth), 400, "nested"),
        "cut JSON": Refused(post(message(x=_FILLER)[:-5], **auth), 400, "JSON"),
        "invalid UTF-8": Refused(post(message(x="?").replace(b"?", b"\xff"), **auth), 400, "UTF-8"),
        "huge argument": Refused(
            post(call("presence.now", node_id=_FILLER), **auth), 200, "over the limit"
        ),
        "many arguments": Refused(
            post(call("presence.now", **{f"a{n}": n for n in range(9_900)}), **auth),
            200,
            "INVALID_PARAMS",
        ),
        "not HTTP": Refused(b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03", 400, "not HTTP"),
    }


def slow_head(port, **auth):
    return Wire(port).send(post(**auth)[:30])


def slow_body(port, **auth):
    return Wire(port).send(post(**auth)[:-5])


def slow_large_body(port, **auth):
    return _offer(Wire(port), post(message(x=_FILLER), **auth)[:-5])


def slow_chunks(port, **auth):
    request = head(Transfer_Encoding="chunked", **auth) + chunks(_FILLER.encode())
    return _offer(Wire(port), request)


def never_reading(port, **auth):
    return Wire(port, window=2048).send(post(message("tools/list"), **auth) * UNREAD_ANSWERS)


def waiting(port, **auth):
    """A long poll whose answer nobody will read."""
    return Wire(port).send(post(call("events.list", kind="left", wait_s=3600), **auth))


def _offer(wire, data):
    with contextlib.suppress(ConnectionError):  # refused before its end
        wire.send(data)
    return wire


# Each opens a connection and leaves it hanging.
STALLS = (slow_head, slow_body, slow_large_body, slow_chunks, never_reading, waiting)
