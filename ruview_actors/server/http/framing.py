"""Reads request heads and chunked bodies with httptools, within limits."""

import re
from threading import Event
from types import SimpleNamespace
from typing import Any

import httptools

from ruview_actors.server.http.responses import BadRequest
from ruview_actors.server.protocol.jsonrpc import MAX_MESSAGE_BYTES

MAX_HEAD_BYTES = 16_384
MAX_HEADERS = 100
END_OF_HEAD = b"\r\n\r\n"
_RECENT_HEADS = 6
_RECENT_HEAD_BYTES = 1024
_LENGTH = re.compile(rb"\r\ncontent-length:[ \t]*([0-9]+)\r\n", re.IGNORECASE)
# A second copy could make a proxy and us judge different requests.
_SINGLE_HEADERS = ("host", "origin", "authorization", "transfer-encoding", "mcp-")


class Head:
    """A request line and its headers, shared by a connection's requests that are alike."""

    __slots__ = (
        "chunked",
        "expects_continue",
        "extra_headers",
        "headers",
        "is_1_1",
        "judged_by",
        "keep_alive",
        "length",
        "method",
        "path",
        "query",
        "responder",
        "size",
    )

    def __init__(
        self, method: str, url: bytes, headers: dict[str, str], *, keep_alive: bool, is_1_1: bool
    ) -> None:
        parts = httptools.parse_url(url)
        self.method = method
        self.path = (parts.path or b"/").decode("latin-1")
        self.query = (parts.query or b"").decode("latin-1")
        self.headers = headers  # by lower-case name
        self.is_1_1 = is_1_1
        self.keep_alive = is_1_1 and keep_alive
        self.expects_continue = is_1_1 and headers.get("expect", "").lower() == "100-continue"
        self.size = len(url) + sum(map(len, (*headers, *headers.values())))
        self.length = int(headers.get("content-length", 0))
        self.chunked = "transfer-encoding" in headers
        # What the site made of this head, and the rule set under which that holds.
        self.judged_by: object = None
        self.responder: Any = None
        self.extra_headers = b""


class _HeadReader:
    def __init__(self) -> None:
        self.url = b""
        self.fields: list[tuple[bytes, bytes]] = []
        self.keep_alive: bool | None = None  # known once the head is complete
        self.is_1_1 = False
        self.parser = httptools.HttpRequestParser(self)

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.fields.append((name, value))

    def on_headers_complete(self) -> None:
        self.keep_alive = self.parser.should_keep_alive()
        self.is_1_1 = self.parser.get_http_version() == "1.1"

    def read(self, data: bytes) -> str:
        """Returns the method."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            pass  # an offer, such as h2c, that a server may ignore
        except httptools.HttpParserError as error:
            raise BadRequest(400, f"The request is not HTTP/1.1: {error}") from None
        finally:
            method = self.parser.get_method().decode()
            del self.parser  # it refers to us, and a cycle would wait for the collector
        return method


def check_start_of_head(data: bytes) -> None:
    """So that what can never become a request is refused without waiting for its end."""
    _HeadReader().read(data)


def parse_head(data: bytes) -> Head:
    """Raises BadRequest."""
    reader = _HeadReader()
    if len(data) > MAX_HEAD_BYTES:
        raise head_too_large()
    method = reader.read(data)
    if reader.keep_alive is None:
        raise BadRequest(400, "The request is not HTTP/1.1: it has no request line")
    if len(reader.fields) > MAX_HEADERS:
        raise head_too_large()
    headers: dict[str, str] = {}
    for raw_name, value in reader.fields:
        name = raw_name.decode("latin-1").lower()
        if name in headers and name.startswith(_SINGLE_HEADERS):
            raise BadRequest(400, f"The header {name[:40]} is given twice")
        text = value.decode("latin-1").strip(" \t")
        headers[name] = f"{headers[name]}, {text}" if name in headers else text
    if headers.get("transfer-encoding", "chunked").lower() != "chunked":
        raise BadRequest(501, "The only Transfer-Encoding supported is chunked")
    try:
        head = Head(method, reader.url, headers, keep_alive=reader.keep_alive, is_1_1=reader.is_1_1)
    except (httptools.HttpParserInvalidURLError, ValueError):
        raise BadRequest(400, "The request's URL or Content-Length is not valid") from None
    if head.length > MAX_MESSAGE_BYTES:
        raise _body_too_large()
    return head


class RecentHeads:
    """One connection's last few heads, which a client sends again with only another length.

    They hold its token, and so go when it closes.
    """

    __slots__ = ("_known",)

    def __init__(self) -> None:
        # Each with its bytes before and after the length's digits, or with all of them before.
        self._known: list[tuple[bytes, bytes, Head]] = []

    def find(self, data: bytes) -> tuple[Head, int] | None:
        """The known head that `data` starts with, and where it ends."""
        for before, after, head in self._known:
            if data.startswith(before):
                start = len(before)
                if not after:
                    return head, start
                end = data.find(b"\r", start, start + 7)  # six digits are under the limit
                if (
                    end > 0
                    and data.startswith(after, end)
                    and (digits := data[start:end]).isdigit()
                ):
                    head.length = int(digits)
                    return head, end + len(after)
        return None

    def parse(self, data: bytes) -> Head:
        """Raises BadRequest."""
        head = parse_head(data)
        if len(data) <= _RECENT_HEAD_BYTES:
            length = _LENGTH.search(data)
            parts = (data[: length.start(1)], data[length.end(1) :]) if length else (data, b"")
            self._known = [(*parts, head), *self._known[: _RECENT_HEADS - 1]]
        return head


def head_too_large() -> BadRequest:
    return BadRequest(431, f"The headers are over the limit of 16 KiB or {MAX_HEADERS} lines")


def _body_too_large() -> BadRequest:
    return BadRequest(413, "The body is over the limit of 1 MiB")


class ChunkedBody:
    def __init__(self) -> None:
        self.content = bytearray()
        self._ended = Event()
        self._wire_bytes = 0
        # The parser must not refer to us: a cycle would keep the body until the collector runs.
        callbacks = SimpleNamespace(
            on_body=self.content.extend, on_message_complete=self._ended.set
        )
        self._parser = httptools.HttpRequestParser(callbacks)
        self._parser.feed_data(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")

    @property
    def complete(self) -> bool:
        return self._ended.is_set()

    def read(self, data: bytes) -> bytes:
        """Returns what it has not used. Raises BadRequest."""
        start = 0
        # httptools does not tell where a message ended, but that is always after an empty line.
        while not self.complete and (found := data.find(END_OF_HEAD, start)) >= 0:
            self._feed(data[start : found + 4])
            start = found + 4
        if self.complete:
            return data[start:]
        keep = max(start, len(data) - 3)
        self._feed(data[start:keep])
        return data[keep:]

    def _feed(self, data: bytes) -> None:
        self._wire_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            raise BadRequest(400, f"The chunked body is not valid: {error}") from None
        if len(self.content) > MAX_MESSAGE_BYTES or self._wire_bytes > 2 * MAX_MESSAGE_BYTES:
            raise _body_too_large()
