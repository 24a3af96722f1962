"""Cuts one connection's input into requests. No I/O."""

from ruview_actors.server.http import framing
from ruview_actors.server.http.framing import (
    END_OF_HEAD,
    ChunkedBody,
    Head,
    RecentHeads,
)
from ruview_actors.server.http.responses import BadRequest

SPARE_BYTES = 32 << 20
_FREE_BYTES = 2048  # so that an ordinary call gets in, whatever others hold


class Allowance:
    """The memory that all unfinished requests share."""

    def __init__(self) -> None:
        self.spare_bytes = SPARE_BYTES


class RequestReader:
    __slots__ = ("_allowance", "_body", "_checked", "_recent", "_reserved", "head", "unread")

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self.unread = b""
        self.head: Head | None = None  # of the request whose body is awaited
        self._body: bytearray | ChunkedBody | None = None
        self._recent = RecentHeads()
        self._reserved = 0
        self._checked = False  # the start of an unfinished head

    @property
    def has_input(self) -> bool:
        return bool(self.unread or self.head)

    def next(self, data: bytes) -> tuple[Head, bytes] | None:
        """Add `data`, and take a request if one is now whole. Raises BadRequest."""
        data = self.unread + data
        if self.head:
            return self._continue_body(self.head, data)
        if (found := self._recent.find(data)) is None:
            data = data.lstrip(b"\r\n")
            if (start := data.find(END_OF_HEAD) + 4) < 4:
                self._await_head(data)
                return None
            found = self._recent.parse(data[:start]), start
        (head, start), self._checked = found, False
        end = start + head.length
        if end > len(data) or head.chunked:
            self.head, self._body = head, ChunkedBody() if head.chunked else bytearray()
            return self._continue_body(head, data[start:])
        if self._reserved:
            self.clear()
        self.unread = data[end:]
        return head, data[start:end]

    def clear(self) -> None:
        self._allowance.spare_bytes += self._reserved
        self.unread, self.head, self._body, self._reserved = b"", None, None, 0

    def _await_head(self, data: bytes) -> None:
        if len(data) > framing.MAX_HEAD_BYTES:
            raise framing.head_too_large()
        if data and not self._checked:
            self._checked = True
            framing.check_start_of_head(data)
        self._reserve(len(data))
        self.unread = data

    def _continue_body(self, head: Head, data: bytes) -> tuple[Head, bytes] | None:
        if isinstance(self._body, ChunkedBody):
            data = self._body.read(data)
            content, complete = self._body.content, self._body.complete
        else:
            content = self._body or bytearray()
            missing = head.length - len(content)
            content += data[:missing]
            self._body, data, complete = content, data[missing:], len(content) == head.length
        if complete:
            self.clear()
        else:
            self._reserve(head.size + len(content))
        self.unread = data
        return (head, bytes(content)) if complete else None

    def _reserve(self, size: int) -> None:
        if size > _FREE_BYTES:
            self._allowance.spare_bytes -= size - self._reserved
            self._reserved = size
            if self._allowance.spare_bytes < 0:
                raise BadRequest(503, "Too many large requests are arriving at once. Try again.")
