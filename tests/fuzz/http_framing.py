"""What must hold for any bytes sent to the HTTP port."""

import contextlib
import re
import socket
from itertools import pairwise

import h11

from tests.server.transport.wire import Wire, chunks, head, message, post

SEEDS = [
    post() + post(message(id=2), Connection="close"),
    head(Transfer_Encoding="chunked") + chunks(b"{", message()[1:]) + b"0\r\nA: b\r\n\r\n" + post(),
    post(Expect="100-continue", Origin="http://127.0.0.1") + post(line="POST /mcp HTTP/1.0"),
    post(line="POST http://127.0.0.1/mcp?a=b HTTP/1.1") + head("DELETE /mcp HTTP/1.1"),
]


def served(server, parts):
    """The results that `parts` bring. Each part arrives in a read of its own."""
    with Wire(server.port) as wire:
        with contextlib.suppress(OSError):
            for part in parts[:-1]:
                wire.send(part)
                server.wait()
            wire.send(parts[-1]).socket.shutdown(socket.SHUT_WR)
        output = wire.rest()
    assert b"HTTP/1.1 500 " not in output
    assert output[:9] in (b"", b"HTTP/1.1 ")
    # A refusal of the head alone ends the connection only if the body has yet to come.
    output = re.split(rb"HTTP/1.1 (?:40[345]|421) |has no Host", output)[0]
    responses = (each.partition(b"\r\n\r\n") for each in output.split(b"HTTP/1.1 "))
    return [body for top, _, body in responses if top.startswith(b"200") and b'"result"' in body]


def as_h11_frames_it(data):
    """Each whole request that h11 finds, written out again in the plainest form."""
    while data := data.lstrip(b"\r\n"):
        parser, body = h11.Connection(h11.SERVER), b""
        parser.receive_data(data)
        try:
            request = event = parser.next_event()
            while isinstance(event, h11.Request | h11.Data):
                event = parser.next_event()
                body += event.data if isinstance(event, h11.Data) else b""
        except h11.RemoteProtocolError:
            return
        if not isinstance(event, h11.EndOfMessage):
            return
        lines = [b"%b %b HTTP/%b" % (request.method, request.target, request.http_version)]
        lines += [
            b"%b: %b" % header
            for header in request.headers
            if header[0] not in (b"content-length", b"transfer-encoding")
        ]
        yield b"%b\r\nContent-Length: %d\r\n\r\n%b" % (b"\r\n".join(lines), len(body), body)
        data = parser.trailing_data[0]


def check_framing(server, data, cuts=()):
    """Returns the number of requests served."""
    whole = served(server, [data])
    if cuts and data:
        ends = sorted({0, *cuts, len(data)})
        assert served(server, [data[a:b] for a, b in pairwise(ends)]) == whole
    # Either parser may refuse what the other takes, but they must never see different requests.
    plain = served(server, [b"".join(as_h11_frames_it(data))])
    assert whole[: len(plain)] == plain[: len(whole)]
    return len(whole)
