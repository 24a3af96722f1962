"""The notifications that carry events to a listening client."""

import msgspec

from ruview_actors.delivery.fan_out import Level


def notification(method: str, params: dict[str, object]) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params})


def log_message(level: Level, source: str, data: object, cursor: int | None = None) -> bytes:
    """The only standard notification that can hold data."""
    params = {"level": level.name, "logger": source, "data": data}
    if cursor is not None:
        params["_meta"] = {"ruview/cursor": cursor}
    return notification("notifications/message", params)
