"""JSON-RPC messages, with limits on their size and nesting."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from ruview_actors.access.redaction import redact_text
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.structuring import MAX_DEPTH, is_too_deep, suggest
from ruview_actors.model.text import quoted
from ruview_actors.tools.gate.arguments import unwrapped

MAX_MESSAGE_BYTES = 1 << 20
MAX_VALUES = 10_000
MAX_BATCH = 32
MAX_ID_CHARS = 256

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
# Ours, outside the range that JSON-RPC reserves. The last digits follow HTTP's.
_REFUSAL_CODES = {
    Code.INVALID_PARAMS: INVALID_PARAMS,
    Code.UNKNOWN_NODE: INVALID_PARAMS,
    Code.POLICY_DENIED: 1403,
    Code.LIMIT_EXCEEDED: 1429,
}
_UNAVAILABLE = 1503

RequestId = int | str
Table = dict[str, Any]
_Scalar = str | float | bool | None

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"


class Capabilities(Struct, gc=False):
    extensions: Any = None


class RequestMeta(Struct, gc=False):
    """The keys of `_meta` that we read. The others are skipped without being built."""

    version: Any = msgspec.field(default=UNSET, name=VERSION_KEY)
    capabilities: Capabilities | list[Raw] | _Scalar = msgspec.field(
        default=None, name=CAPABILITIES_KEY
    )
    progress_token: Any = msgspec.field(default=None, name="progressToken")


class Params(Struct, gc=False):
    """Every method's parameters in one, so that a message is decoded once.

    A method checks the types of those that it uses, so that its error can name them.
    """

    meta: RequestMeta | list[Raw] | _Scalar = msgspec.field(default=None, name="_meta")
    name: Any = None
    arguments: Any = None
    uri: Any = None
    cursor: Any = None
    ref: Any = None
    argument: Any = None
    level: Any = None
    notifications: Any = None
    protocolVersion: Any = None
    requestId: Any = None
    taskId: Any = None

    def get(self, name: str) -> Any:
        return getattr(self, name)


class Request(Struct, gc=False):
    """A notification if it has no id. A client's response counts as one with no method."""

    jsonrpc: Literal["2.0"]
    id: RequestId | UnsetType = UNSET
    method: str = ""
    raw_params: Params | list[Raw] | _Scalar = msgspec.field(default=None, name="params")
    result: Raw = Raw()
    error: Raw = Raw()

    @property
    def params(self) -> Params:
        """Raises RpcError."""
        if type(params := self.raw_params) is Params:
            return params
        if params is None or params == []:
            return Params()
        raise malformed(INVALID_REQUEST, "params must be an object")


class RpcError(Exception):
    def __init__(
        self, code: int, message: str, data: object = None, *, http_status: int = 200
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data
        self.http_status = http_status
        self.request_id: RequestId | None = None  # set when the message could not be decoded

    @classmethod
    def of(cls, refusal: Refusal, *, http_status: int = 200) -> "RpcError":
        # Some clients show the model nothing but the message.
        return cls(
            _REFUSAL_CODES.get(refusal.code, _UNAVAILABLE),
            f"{refusal.code}: {redact_text(refusal.message)}",
            refusal_fields(refusal),
            http_status=http_status,
        )

    def encode(self, request_id: RequestId | UnsetType | None) -> bytes:
        error = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        identified = {} if request_id is UNSET else {"id": request_id}
        return msgspec.json.encode({"jsonrpc": "2.0", **identified, "error": error})


def refusal_fields(refusal: Refusal) -> dict[str, object]:
    fields: dict[str, object] = {"error": refusal.code, "message": redact_text(refusal.message)}
    if refusal.retry_after_ms is not None:
        fields["retry_after_ms"] = refusal.retry_after_ms
    return fields


def malformed(code: int, message: str) -> RpcError:
    return RpcError(code, message, http_status=400)


def text_param(params: Params | Table, name: str) -> str:
    if type(value := params.get(name)) is not str:
        raise RpcError(INVALID_PARAMS, f"params.{name} must be a string")
    return value


def table_param(params: Params | Table, name: str) -> Table:
    return as_table(params.get(name), name)


def as_table(value: object, name: str) -> Table:
    """Absent or null counts as empty."""
    if type(value) is dict:
        return value
    if value is not None and type(value := unwrapped(value)) is not dict:
        raise RpcError(INVALID_PARAMS, f"params.{name} must be an object")
    return value or {}


_decode: Any = msgspec.json.Decoder(Request | list[Raw]).decode


def decode(body: bytes) -> Request | list[Raw]:
    """One message, or the members of a batch. Raises RpcError."""
    # Counting is far quicker than decoding, and can only overestimate.
    if len(body) > MAX_VALUES and sum(map(body.count, (b",", b"[", b"{"))) > MAX_VALUES:
        message = f"The message is over the limit of {MAX_VALUES} commas and opening brackets"
        raise malformed(INVALID_REQUEST, message)
    try:
        decoded: Request | list[Raw] = _decode(body)
    except msgspec.ValidationError as error:
        raise _invalid(body, str(error)[:200]) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _not_json(error) from None
    except RecursionError:
        raise _too_deep() from None
    if not body.isascii():
        _check_text(body)
    if len(body) - len(body.translate(None, b"{[")) >= MAX_DEPTH:
        _check_depth(body)
    if isinstance(decoded, list):
        if not 0 < len(decoded) <= MAX_BATCH:
            raise malformed(INVALID_REQUEST, f"A batch holds from 1 to {MAX_BATCH} messages")
    elif not decoded.method:
        if not (decoded.result or decoded.error):
            raise _invalid(body, "it has no method")
        decoded.id = UNSET  # we send no requests, so a response needs no more than a 202
    elif type(decoded.id) is str and len(decoded.id) > MAX_ID_CHARS:
        raise malformed(INVALID_REQUEST, f"The id is over the limit of {MAX_ID_CHARS} characters")
    return decoded


def _check_text(body: bytes) -> None:
    """The decoder does not look into what it skips."""
    try:
        body.decode()
    except UnicodeDecodeError as error:
        raise _not_json(error) from None


def _check_depth(body: bytes) -> None:
    try:
        decoded = msgspec.json.decode(body)
    except msgspec.DecodeError as error:
        raise _not_json(error) from None
    if is_too_deep(decoded):
        raise _identified(_too_deep(), body)


def _not_json(error: Exception) -> RpcError:
    return malformed(PARSE_ERROR, f"The message is not UTF-8 JSON: {error}")


def _too_deep() -> RpcError:
    return malformed(INVALID_REQUEST, f"The message is nested over the limit of {MAX_DEPTH} levels")


class _Identified(Struct):
    id: RequestId


def _invalid(body: bytes, problem: str) -> RpcError:
    error = malformed(INVALID_REQUEST, f"The message is not a JSON-RPC 2.0 request: {problem}")
    return _identified(error, body)


def _identified(error: RpcError, body: bytes) -> RpcError:
    """`error` with the request's id if it has one, or else a graver error."""
    try:
        msgspec.json.decode(body, type=Raw)  # a typed decoder stops at the first misfit
        error.request_id = msgspec.json.decode(body, type=_Identified).id
    except (msgspec.ValidationError, UnicodeDecodeError):
        pass
    except msgspec.DecodeError as cause:
        return _not_json(cause)
    except RecursionError:
        return _too_deep()
    return error


T = TypeVar("T")


def named(kind: str, by_name: Mapping[str, T], params: Params) -> T:
    if type(params.name) is not str or (found := by_name.get(params.name)) is None:
        name = text_param(params, "name")
        listed = [spelling for spelling in by_name if "." not in spelling]
        raise RpcError(
            INVALID_PARAMS, f"There is no {kind} {quoted(name)}, {suggest(name, listed)}"
        )
    return found
