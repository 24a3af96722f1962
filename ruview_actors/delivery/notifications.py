"""The notifications that carry events to a listening client."""

import msgspec
from msgspec import UNSET, Struct, UnsetType

from ruview_actors.delivery.fan_out import Level

_encode = msgspec.json.Encoder().encode


class _Notification(Struct, gc=False):
    jsonrpc: str
    method: str
    params: object


class _Log(Struct, gc=False):
    level: str
    logger: str
    data: object
    _meta: dict[str, int] | UnsetType


def notification(method: str, params: dict[str, object]) -> bytes:
    return _encode(_Notification("2.0", method, params))


def log_message(level: Level, source: str, data: object, cursor: int | None = None) -> bytes:
    """The only standard notification that can hold data."""
    params = _Log(level.name, source, data, UNSET if cursor is None else {"ruview/cursor": cursor})
    return _encode(_Notification("2.0", "notifications/message", params))
