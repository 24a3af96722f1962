"""A method and its parameters, worked out once for all messages that repeat them."""

import gc
from functools import lru_cache

from msgspec import UNSET

from ruview_actors.server.protocol.jsonrpc import Message, decode_params
from ruview_actors.server.protocol.versions import CAPABILITIES_KEY, VERSION_KEY
from ruview_actors.tools.gate.gate import Question

_REMEMBERED_REQUESTS = 1024
_REMEMBERED_BYTES = 512
_COLLECT_AFTER_BYTES = 2 << 20
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/cancel", "tasks/update"), "taskId")


class Request:
    """Shared between callers, so it holds nothing that depends on who asks, or when."""

    __slots__ = ("is_modern", "method", "params", "question", "subject", "version_name")

    def __init__(self, method: str, raw_params: bytes) -> None:
        self.method = method
        self.params = decode_params(raw_params)
        meta = self.params.get("_meta")
        meta = meta if type(meta) is dict else {}
        self.is_modern = VERSION_KEY in meta
        name = meta.get(VERSION_KEY)
        complete = type(name) is str and type(meta.get(CAPABILITIES_KEY)) is dict
        self.version_name: str | None = name if complete else None
        # What the Mcp-Name header must repeat.
        self.subject = self.params.get(_NAMED_BY[method]) if method in _NAMED_BY else None
        self.question: Question | None = None  # set by the method that first checks the arguments


class Requests:
    def __init__(self) -> None:
        self._remembered = lru_cache(_REMEMBERED_REQUESTS)(Request)
        self._uncollected_bytes = 0

    def of(self, message: Message) -> Request:
        """Raises RpcError. A client's response counts as a notification with no name."""
        method, params = "" if message.method is UNSET else message.method, bytes(message.params)
        if len(params) + len(method) > _REMEMBERED_BYTES:
            self._note_garbage(len(params))
            return Request(method, params)
        return self._remembered(method, params)

    def _note_garbage(self, size: int) -> None:
        """A refusal's traceback can keep a large request in a cycle, and the collector is run by
        the number of objects, not their size.
        """
        self._uncollected_bytes += size
        if self._uncollected_bytes > _COLLECT_AFTER_BYTES:
            self._uncollected_bytes = 0
            gc.collect(1)
