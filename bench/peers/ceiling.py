"""Trio and httptools with no MCP: echoes the id beside a constant. Usage: ceiling.py PORT"""

import os
import sys
from contextlib import suppress
from functools import partial

import httptools
import msgspec
import trio


class Request(msgspec.Struct):
    id: int = 0


TEXT = os.environ["BENCH_ANSWER"]
RESULT = msgspec.json.encode(
    {"content": [{"type": "text", "text": TEXT}], "structuredContent": msgspec.Raw(TEXT)}
)
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
decode = msgspec.json.Decoder(Request).decode


class Echo:
    def __init__(self) -> None:
        self.body = self.output = b""

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        answer = b'{"jsonrpc":"2.0","id":%d,"result":%b}' % (decode(self.body).id, RESULT)
        self.output += HEAD % len(answer) + answer
        self.body = b""


async def serve(stream: trio.SocketStream) -> None:
    echo = Echo()
    parser = httptools.HttpRequestParser(echo)
    descriptor = stream.socket.fileno()
    with suppress(ConnectionError, trio.BrokenResourceError):
        while True:
            # The one checkpoint of a request. An answer always fits the empty send buffer.
            await trio.lowlevel.wait_readable(descriptor)
            if not (received := os.read(descriptor, 65536)):
                return
            parser.feed_data(received)
            os.write(descriptor, echo.output)
            echo.output = b""


if __name__ == "__main__":
    trio.run(partial(trio.serve_tcp, serve, int(sys.argv[1]), host="127.0.0.1"))
