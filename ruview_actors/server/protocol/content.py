"""Wraps what the gate lets out as the content of a result."""

import msgspec

from ruview_actors.model.errors import Code, Refusal
from ruview_actors.server.protocol.jsonrpc import RpcError, refusal_fields
from ruview_actors.server.protocol.versions import Version

_encode = msgspec.json.Encoder().encode
_TEXT = b'{"content":[{"type":"text","text":'


def as_text(encoded: bytes) -> bytes:
    """A JSON string: the one that `encoded` is already, or one that holds it."""
    return encoded if encoded.startswith(b'"') else _encode(encoded.decode())


def tool_result(encoded: bytes, version: Version) -> bytes:
    text = _encode(encoded.decode())
    if version.structured:
        return b"".join((_TEXT, text, b'}],"structuredContent":', encoded, b"}"))
    return b"".join((_TEXT, text, b"}]}"))


def tool_error(refusal: Refusal, version: Version) -> bytes:
    """Has no structuredContent, which clients would check against the output schema."""
    if refusal.code is Code.INVALID_PARAMS and not version.bad_arguments_are_results:
        raise RpcError.of(refusal)
    text = as_text(_encode(refusal_fields(refusal)))
    return b"".join((_TEXT, text, b'}],"isError":true}'))
