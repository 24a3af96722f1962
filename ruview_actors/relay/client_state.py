"""What must be said again for a client to go on with another bridge as if nothing had happened."""

import json
import re
from collections.abc import Hashable

MAX_LINE_BYTES = 1 << 20
_MAX_KEPT = 8192
_RESPONSE = b'{"jsonrpc":"2.0","id":'
_REPLAY_ID = "ruview-actors-replay"
_MAX_ID_BYTES = 1600

# Whether a line that was answered at once can matter later.
may_last = re.compile(rb'initialize"|subscribe"|setLevel"|cancelled"').search


class ClientState:
    def __init__(self) -> None:
        self.unread = bytearray()  # from the client, and given to no bridge yet
        self.unsent = bytearray()  # for the client
        self.pending: dict[Hashable, bytes] = {}  # requests, by id
        self.has_handles = False  # a tool may have made a subscription, which cannot move
        self._settings: dict[str, dict[str, object]] = {}

    def resume(self) -> bytes:
        """The lines to give a new bridge first."""
        settings = (m for m in self._settings.values() if m["id"] not in self.pending)
        lines = [json.dumps(message | {"id": _REPLAY_ID}).encode() for message in settings]
        lines, self.pending = [*lines, *self.pending.values()], {}
        return b"".join(line + b"\n" for line in lines)

    def asked(self, line: bytes, *, is_answered: bool = False) -> None:
        for place, message in enumerate(_messages(line)):
            method, request_id = message.get("method"), message.get("id")
            params = found if isinstance(found := message.get("params"), dict) else {}
            if method == "notifications/cancelled":
                self._settle(params.get("requestId"))
            if not (isinstance(method, str) and isinstance(request_id, int | str)):
                continue
            if not (is_answered or place) and len(self.pending) < _MAX_KEPT:
                self.pending[request_id] = line
            if method == "resources/unsubscribe":
                self._settings.pop(f"resources/subscribe {params.get('uri')}", None)
            elif method == "tools/call":
                self.has_handles |= str(params.get("name")).endswith("subscribe")
            elif len(self._settings) < _MAX_KEPT and method in _LASTING:
                self._settings[f"{method} {params.get('uri')}"] = message

    def answered(self, line: bytes) -> bool:
        """Take in a line from the bridge. False if it is not for the client."""
        if line.startswith(_RESPONSE):
            head = line[len(_RESPONSE) : _MAX_ID_BYTES].decode(errors="ignore")
            self._settle(request_id := _read_value(head)[0])
            return bool(request_id != _REPLAY_ID)
        for message in _messages(line) if line.startswith(b"[") else ():
            self._settle(message.get("id"))
        return bool(line)

    def _settle(self, request_id: object) -> None:
        if isinstance(request_id, int | str):
            self.pending.pop(request_id, None)


_LASTING = ("initialize", "logging/setLevel", "resources/subscribe")
_read_value = json.JSONDecoder().raw_decode


def _messages(line: bytes) -> list[dict[str, object]]:
    try:
        found = json.loads(line) if len(line) <= MAX_LINE_BYTES else []
    except (ValueError, RecursionError):
        return []
    return [each for each in (found if isinstance(found, list) else [found]) if type(each) is dict]
