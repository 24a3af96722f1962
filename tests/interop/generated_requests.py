"""Valid HTTP requests in both eras, ways to spoil them, and what to compare in the answers."""

import base64
import contextlib
import copy
import http.client
import json
from typing import NamedTuple

from tests.support.clients import MODERN, TIMEOUT_S

LEGACY = "2025-11-25"
VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"

RESPONSE = b'{"jsonrpc": "2.0", "id": 1, "result": {}}'
MEMBERS = ("jsonrpc", "id", "method", "params")
REQUIRED_PARAMS = ("name", "uri", "ref", "argument", "level", "protocolVersion")

_CLIENT = {"name": "tests", "version": "1"}
_PROMPT = "ruview_vitals_alert_rule"
PARAMS = {
    "initialize": {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": _CLIENT},
    "server/discover": {},
    "ping": {},
    "tools/list": {},
    "tools/call": {"name": "ruview_node_list", "arguments": {}},
    "resources/list": {},
    "resources/templates/list": {},
    "resources/read": {"uri": "ruview://nodes"},
    "resources/subscribe": {"uri": "ruview://nodes"},
    "resources/unsubscribe": {"uri": "ruview://nodes"},
    "prompts/list": {},
    "prompts/get": {"name": _PROMPT, "arguments": {"primitive": "bed_exit"}},
    "completion/complete": {
        "ref": {"type": "ref/prompt", "name": _PROMPT},
        "argument": {"name": "primitive", "value": "b"},
    },
    "logging/setLevel": {"level": "info"},
    "no/such/method": {},
}


class Outcome(NamedTuple):
    status: int
    answer: object  # an error's code, "result", or None if the body is not JSON-RPC
    echoes_id: bool
    opens_session: bool
    says_allow: bool

    @property
    def refuses(self):
        return self.answer != "result" and self.status != 202


class Request:
    """Valid, until a fault changes it."""

    def __init__(self, version, method, request_id, session_id):
        self.verb, self.wrap = "POST", bytes
        self.params, self.meta = copy.deepcopy(PARAMS[method]), {}
        self.message = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": self.params}
        self.params["_meta"] = self.meta
        self.headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        self.repeated = []
        if version == MODERN:
            self.meta |= {VERSION: MODERN, CAPABILITIES: {}}
            self.headers |= {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
            if name := self.params.get("name") or self.params.get("uri"):
                self.headers["Mcp-Name"] = name
        elif method != "initialize":
            self.headers |= {"MCP-Protocol-Version": version, "Mcp-Session-Id": session_id}

    @property
    def declares_version(self):
        kept = self.message.get("params") is self.params and self.params.get("_meta") is self.meta
        return kept and VERSION in self.meta

    def send(self, port):
        body = self.wrap(json.dumps(self.message).encode())
        headers = {"Host": f"127.0.0.1:{port}", "Content-Length": len(body), **self.headers}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT_S)) as link:
            link.putrequest(self.verb, "/mcp", skip_host=True)
            for name in [*headers, *self.repeated]:
                if headers.get(name) is not None:
                    link.putheader(name, headers[name])
            link.endheaders(body)
            response = link.getresponse()
            return response, response.read()

    def outcome(self, port):
        response, body = self.send(port)
        is_json = response.headers.get_content_type() == "application/json"
        # These statuses are refusals by HTTP, whose bodies no spec describes.
        is_json_rpc = body and is_json and response.status not in (403, 405, 421)
        message = json.loads(body) if is_json_rpc else {}
        if isinstance(message, list):
            (message,) = message
        answer = "result" if "result" in message else message.get("error", {}).get("code")
        echoed, sent = message.get("id"), self.message.get("id")
        initialized = answer == "result" and self.message["method"] == "initialize"
        return Outcome(
            response.status,
            answer,
            echoed is not None and (type(echoed), echoed) == (type(sent), sent),
            initialized and "Mcp-Session-Id" in response.headers,
            "Allow" in response.headers,
        )


def _in_base64(text):
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def _setting(part, key, value):
    return lambda request: getattr(request, part).update({key: value})


def _without(part, key):
    return lambda request: getattr(request, part).pop(key, None)


def _wrapping(wrap):
    return lambda request: setattr(request, "wrap", wrap)


def _replacing(key, value):
    def replace(request):
        if key in request.params:
            request.params[key] = value
            if key in ("name", "uri") and isinstance(value, str) and "Mcp-Name" in request.headers:
                request.headers["Mcp-Name"] = _in_base64(value)

    return replace


def replacing_member(key, value):
    """A fault that puts any JSON in a member of the message, or of its params."""
    return _setting("message", key, value) if key in MEMBERS else _replacing(key, value)


def _future_version(request):
    request.headers["MCP-Protocol-Version"] = request.meta[VERSION] = "2099-01-01"
    request.meta[CAPABILITIES] = {}


def _encoded_name(request):
    if name := request.headers.get("Mcp-Name"):
        request.headers["Mcp-Name"] = _in_base64(name)


FAULTS = {
    "PUT": lambda request: setattr(request, "verb", "PUT"),
    "foreign Host": _setting("headers", "Host", "elsewhere.example"),
    "foreign Origin": _setting("headers", "Origin", "https://elsewhere.example"),
    "Origin on another port": _setting("headers", "Origin", "http://localhost:9"),
    "no Accept": _without("headers", "Accept"),
    "Accept of HTML": _setting("headers", "Accept", "text/html"),
    "Content-Type of text": _setting("headers", "Content-Type", "text/plain"),
    "Content-Type with charset": _setting(
        "headers", "Content-Type", "application/json; charset=utf-8"
    ),
    "no session": _without("headers", "Mcp-Session-Id"),
    "unknown session": _setting("headers", "Mcp-Session-Id", "0" * 32),
    "no version header": _without("headers", "MCP-Protocol-Version"),
    "older version header": _setting("headers", "MCP-Protocol-Version", "2025-06-18"),
    "unknown version header": _setting("headers", "MCP-Protocol-Version", "2099-01-01"),
    "future version": _future_version,
    "no Mcp-Method": _without("headers", "Mcp-Method"),
    "other Mcp-Method": _setting("headers", "Mcp-Method", "TOOLS/LIST"),
    "Mcp-Method twice": lambda request: request.repeated.append("Mcp-Method"),
    "no Mcp-Name": _without("headers", "Mcp-Name"),
    "other Mcp-Name": _setting("headers", "Mcp-Name", "other"),
    "Mcp-Name in base64": _encoded_name,
    "Mcp-Name in bad base64": _setting("headers", "Mcp-Name", "=?base64?*?="),
    "empty body": _wrapping(lambda body: b""),
    "cut body": _wrapping(lambda body: body[:-1]),
    "text after the body": _wrapping(lambda body: body + b" x"),
    "not UTF-8": _wrapping(lambda body: body.replace(b"2.0", b"2.\xff")),
    "spaces around the body": _wrapping(lambda body: b"\r\n " + body + b"\n"),
    "a number as the body": _wrapping(lambda body: b"7"),
    "batch": _wrapping(lambda body: b"[%b]" % body),
    "empty batch": _wrapping(lambda body: b"[]"),
    "a response": _wrapping(lambda body: RESPONSE),
    "no jsonrpc": _without("message", "jsonrpc"),
    "jsonrpc 1.0": _setting("message", "jsonrpc", "1.0"),
    "no id": _without("message", "id"),
    "null id": _setting("message", "id", None),
    "fractional id": _setting("message", "id", 1.5),
    "boolean id": _setting("message", "id", True),
    "no method": _without("message", "method"),
    "numeric method": _setting("message", "method", 7),
    "extra member": _setting("message", "extra", [1]),
    "no params": _without("message", "params"),
    "null params": _setting("message", "params", None),
    "list as params": _setting("message", "params", [1]),
    "extra param": _setting("params", "extra", {"a": 1}),
    "unknown cursor": _setting("params", "cursor", "elsewhere"),
    "numeric cursor": lambda request: request.params.setdefault("cursor", 0),
    "no _meta": _without("params", "_meta"),
    "text as _meta": _setting("params", "_meta", "text"),
    "no version in _meta": _without("meta", VERSION),
    "no capabilities in _meta": _without("meta", CAPABILITIES),
    "list as capabilities": _setting("meta", CAPABILITIES, [1]),
    "text as clientInfo": _setting("meta", CLIENT_INFO, "text"),
    "progress token": _setting("meta", "progressToken", "token"),
    "list as progress token": _setting("meta", "progressToken", []),
    "unknown name": _replacing("name", "other"),
    "unknown uri": _replacing("uri", "ruview://other"),
    "unknown level": _replacing("level", "loud"),
    "unknown protocolVersion": _replacing("protocolVersion", "1999-01-01"),
    "no capabilities": _without("params", "capabilities"),
    "no clientInfo": _without("params", "clientInfo"),
    "numeric arguments": _replacing("arguments", 7),
    **{f"no {key}": _without("params", key) for key in REQUIRED_PARAMS},
}
