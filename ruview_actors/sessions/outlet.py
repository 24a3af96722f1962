"""The way from a session to its client, and the notifications that travel it."""

from collections.abc import Callable
from enum import IntEnum
from typing import Protocol

import msgspec
from msgspec import UNSET, Struct, UnsetType

REPLAY_EVENTS = 128


class EventSink(Protocol):
    def send_event(self, message: bytes, event_id: int | None = None) -> None:
        """Never waits. A stream whose reader has stalled bounds its own backlog."""

    def close(self) -> None: ...


class Outlet:
    """Numbers what it pushes and keeps the newest, so that a broken stream can resume."""

    __slots__ = ("_forgotten_id", "_last_id", "_recent", "_sent_id", "_stream", "min_level")

    def __init__(self) -> None:
        self._stream: EventSink | None = None
        # By message, so that a resource that keeps changing takes one place, and evicts no fall.
        self._recent: dict[bytes, tuple[int, Callable[[], bool]]] = {}
        self._forgotten_id = 0
        self._last_id = 0
        self._sent_id = 0
        self.min_level = 0  # set by logging/setLevel

    def push(self, message: bytes, still_allowed: Callable[[], bool]) -> None:
        """`still_allowed` is asked before a replay, since the policy may change until then."""
        self._last_id += 1
        self._recent.pop(message, None)
        self._recent[message] = self._last_id, still_allowed
        if len(self._recent) > REPLAY_EVENTS:
            self._forgotten_id, _ = self._recent.pop(next(iter(self._recent)))
        if self._stream:
            self._sent_id = self._last_id
            self._stream.send_event(message, self._last_id)

    def push_unnumbered(self, message: bytes) -> None:
        """For what the next message makes worthless."""
        if self._stream:
            self._stream.send_event(message)

    def resume_point(self, last_event_id: int | None) -> tuple[int, int]:
        """The id after which a new stream starts, and how many events since then are gone."""
        after = self._sent_id if last_event_id is None else min(last_event_id, self._last_id)
        return after, max(0, self._forgotten_id - after)

    def attach(self, stream: EventSink, after: int) -> None:
        """Replaces any earlier stream, whose client has most likely gone."""
        self.close()
        self._stream = stream
        self._sent_id = self._last_id
        for message, (event_id, still_allowed) in tuple(self._recent.items()):
            if event_id > after and still_allowed():
                stream.send_event(message, event_id)

    def detach(self, stream: EventSink) -> None:
        if self._stream is stream:
            self._stream = None

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()


Level = IntEnum("Level", "debug info notice warning error critical alert emergency")


_encode = msgspec.json.Encoder().encode


class _Envelope(Struct, gc=False):
    jsonrpc: str
    method: str
    params: object


class _Log(Struct, gc=False):
    level: str
    logger: str
    data: object
    _meta: dict[str, int] | UnsetType


def notification(method: str, params: dict[str, object]) -> bytes:
    return _encode(_Envelope("2.0", method, params))


def log_message(level: Level, source: str, data: object, cursor: int | None = None) -> bytes:
    """The only standard notification that can hold data."""
    params = _Log(level.name, source, data, UNSET if cursor is None else {"ruview/cursor": cursor})
    return _encode(_Envelope("2.0", "notifications/message", params))
