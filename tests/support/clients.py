"""Small blocking MCP clients that show the wire. They check all they get against the schemas."""

import http.client
import itertools
import json
import socket
from urllib.parse import urlsplit

from tests.support.schemas import check_message

MODERN = "2026-07-28"
VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25", MODERN)
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
TIMEOUT_S = 60


class ToolError(Exception):
    """An `isError` result."""

    def __init__(self, fields):
        super().__init__(fields)
        self.fields, self.code, self.message = fields, fields["error"], fields["message"]


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error.get("data")


class Client:
    def __init__(self, version):
        self.version = version
        self.capabilities = {}
        self.notifications = []  # those that came while a response was awaited
        self._ids = itertools.count(1)
        if version != MODERN:
            info = {"name": "tests", "version": "1"}
            self.initialized = self.rpc(
                "initialize", protocolVersion=version, capabilities={}, clientInfo=info
            )
            self.notify("notifications/initialized")

    def request(self, method, /, **params):
        if self.version == MODERN:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            }
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def rpc(self, method, /, **params):
        request = self.request(method, **params)
        response = self.exchange(request)
        check_message(self.version, response, method)
        if "error" in response:
            raise RpcError(response["error"])
        assert response["id"] == request["id"]
        return response["result"]

    def call(self, tool, /, **arguments):
        """`call("presence.now", node_id="1")` gives the answer, or raises ToolError."""
        return answer_of(self.rpc("tools/call", name=tool_name(tool), arguments=arguments))

    def attempt(self, tool, /, **arguments):
        """As `call`, but a refusal is returned, as `{"ok": False, "error": CODE, ...}`."""
        try:
            return self.call(tool, **arguments)
        except ToolError as error:
            return {"ok": False, **error.fields}

    def read(self, uri):
        (content,) = self.rpc("resources/read", uri=uri)["contents"]
        is_json = content["mimeType"] == "application/json"
        return json.loads(content["text"]) if is_json else content["text"]

    def _response_among(self, messages):
        for message in messages:
            if "method" not in message:
                return message
            check_message(self.version, message)
            self.notifications.append(message)
        raise AssertionError("the stream ended without a response")


def tool_name(tool):
    return "ruview_" + tool.replace(".", "_")


def answer_of(result):
    answer = json.loads(result["content"][0]["text"])
    if result.get("isError"):
        assert "structuredContent" not in result
        raise ToolError(answer)
    assert result.get("structuredContent", answer) == answer
    return answer


class HttpClient(Client):
    def __init__(self, url, token=None, version=MODERN):
        self._url = urlsplit(url)
        self.token = token
        self.session_id = None
        self._connection = self._connect()
        self._streams = []
        try:
            super().__init__(version)
        except BaseException:
            self.close()
            raise

    def headers(self, message=None):
        headers = {"Accept": "application/json, text/event-stream"}
        headers["Content-Type"] = "application/json"
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        if self.session_id:
            headers["Mcp-Session-Id"] = self.session_id
        if self.session_id or self.version == MODERN:
            headers["MCP-Protocol-Version"] = self.version
        if self.version == MODERN and message:
            headers["Mcp-Method"] = message["method"]
            for key in {"name", "uri", "taskId"} & message.get("params", {}).keys():
                headers["Mcp-Name"] = message["params"][key]
        return headers

    def http(self, method="POST", body=None, path=None, **headers):
        """One raw exchange: `.status`, `.headers`, `.body`. A header given as None is left out."""
        merged = self.headers(body if isinstance(body, dict) else None)
        merged |= {name.replace("_", "-"): value for name, value in headers.items()}
        self._connection.request(
            method,
            path or self._url.path,
            json.dumps(body) if isinstance(body, dict | list) else body,
            {name: value for name, value in merged.items() if value is not None},
        )
        response = self._connection.getresponse()
        response.body = response.read()
        return response

    def exchange(self, request):
        response = self.http(body=request)
        self.session_id = response.headers.get("Mcp-Session-Id", self.session_id)
        if response.headers["Content-Type"] == "application/json":
            return json.loads(response.body)
        lines = response.body.splitlines()
        return self._response_among(json.loads(x[5:]) for x in lines if x.startswith(b"data:"))

    def notify(self, method, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        assert self.http(body=message).status == 202

    def stream(self, request=None, path=None, **headers):
        """The GET stream or, on a connection of its own, the response to `request`."""
        connection = self._connect()
        merged = self.headers(request) | {k.replace("_", "-"): v for k, v in headers.items()}
        body = request and json.dumps(request)
        connection.request("POST" if request else "GET", path or self._url.path, body, merged)
        self._streams.append(EventStream(connection, self.version))
        return self._streams[-1]

    def close(self):
        for closable in (self._connection, *self._streams):
            closable.close()

    def _connect(self):
        return http.client.HTTPConnection(self._url.hostname, self._url.port, timeout=TIMEOUT_S)


class EventStream:
    def __init__(self, connection, version):
        self._connection, self._version = connection, version
        self.socket = connection.sock
        self._response = None
        self.last_id = None

    @property
    def response(self):
        """Waits for the headers."""
        self._response = self._response or self._connection.getresponse()
        return self._response

    def data(self):
        """The next event's text, or None at the end of the stream."""
        if self.response.headers["Content-Type"] == "application/json":
            return self.response.read().decode() or None
        for line in self.response:
            field, _, value = line.decode().partition(":")
            if field == "id":
                self.last_id = value.strip()
            elif field == "data" and value.strip():
                return value.strip()
        return None

    def next(self):
        if (data := self.data()) is None:
            return None
        check_message(self._version, message := json.loads(data))
        return message

    def close(self):
        if self.socket.fileno() >= 0:
            try:
                self.socket.shutdown(socket.SHUT_RDWR)
            except OSError:
                self.socket.close()
        if self._response:
            self._response.close()
        self._connection.close()


class StdioClient(Client):
    def __init__(self, process, version):
        self.process = process
        super().__init__(version)

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def next(self):
        return json.loads(self.process.stdout.readline())

    def exchange(self, request):
        self.send(request)
        return self._response_among(iter(self.next, None))

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})
