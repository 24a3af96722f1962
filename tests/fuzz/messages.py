"""What must hold for any JSON-RPC message, sent to a bridge that has data of every kind."""

import contextlib
import json
import logging
import select
import time

import jsonschema

from tests.server.transport.still import StillServer
from tests.server.transport.wire import TIMEOUT_S, Wire, call, message, post
from tests.support import frames
from tests.support.clients import MODERN, TASKS, answer_of
from tests.support.upstream import FakeUpstream, wait_for
from tests.vectors.poses import embedding, pose

URI = "ruview://nodes/1/vitals/latest"
PROMPT = "ruview_presence_report"
# Parameters that each method accepts.
METHODS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {}},
    "server/discover": {},
    "ping": {},
    "logging/setLevel": {"level": "info"},
    "tools/list": {"cursor": None},
    "tools/call": {"name": "ruview_node_list", "arguments": {}, "_meta": {"progressToken": 1}},
    "prompts/list": {},
    "prompts/get": {"name": PROMPT, "arguments": {"node_id": "1", "window_s": "60"}},
    "resources/list": {},
    "resources/templates/list": {},
    "resources/read": {"uri": URI},
    "resources/subscribe": {"uri": URI},
    "resources/unsubscribe": {"uri": URI},
    "subscriptions/listen": {"notifications": {"resourceSubscriptions": [URI]}},
    "completion/complete": {
        "ref": {"type": "ref/prompt", "name": PROMPT},
        "argument": {"name": "node_id", "value": ""},
    },
    "tasks/get": {"taskId": "task_0"},
    "tasks/cancel": {"taskId": "task_0"},
    "tasks/update": {"taskId": "task_0", "inputResponses": {}},
    "notifications/cancelled": {"requestId": 1},
}
_MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": TASKS,
}


def request(method, params, version):
    if version == MODERN:
        params = params | {"_meta": params.get("_meta", {}) | _MODERN_META}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def example_arguments(tool, examples):
    """Every argument of a tool as listed, with a value that works."""
    arguments = {}
    for name, schema in tool["inputSchema"]["properties"].items():
        plain = {"string": "a", "boolean": False}.get(schema.get("type"), 1)
        arguments[name] = schema["enum"][0] if "enum" in schema else examples.get(name, plain)
    for one, other in (("room", "node_id"), ("query_embedding", "pose")):
        if one in arguments and other in arguments:
            arguments[other] = None
    if "node_ids" in arguments:
        arguments["node_ids"] = None
    return arguments


class Errors(logging.Handler):
    """Crashes, and failures that were caught and logged."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self._records = []

    def __enter__(self):
        logging.root.addHandler(self)
        return self

    def __exit__(self, *_):
        logging.root.removeHandler(self)

    def emit(self, record):
        self._records.append(self.format(record))

    def check(self):
        records, self._records = self._records, []
        assert not records, records[0]


class Household:
    def __init__(self, server, errors):
        self.server, self._errors, self._sessions = server, errors, {}
        self.tools = {t["name"]: t for t in self._listed("tools/list")["tools"]}
        self.prompts = {p["name"]: p for p in self._listed("prompts/list")["prompts"]}

    def _listed(self, method):
        body = json.dumps(request(method, {}, MODERN)).encode()
        return self.check(body, MODERN, Mcp_Method=method)["result"]

    def answer(self, tool, **arguments):
        result = self.check(call(tool, **arguments))["result"]
        return {} if result.get("isError") else answer_of(result)

    def examples(self):
        """A value that works, for each argument that has no obvious one."""
        fall = wait_for(lambda: self.answer("events.list").get("events") or self.server.wait(1))[0]
        following = self.answer("primitives.subscribe", node_id="1", duration_s=3600)
        return {
            "node_id": "1",
            "agent_id": "anonymous",
            "room": "hall",
            "zone": "hall",
            "since": "1h",
            "since_ts": "1h",
            "until": "now",
            "cursor": None,
            "callback_url": None,
            "wait_s": 0,
            "topic": "pose",
            "primitive": "fall_risk_elevated",
            "event_id": fall["event_id"],
            "subscription_id": following["subscription_id"],
            "pose": pose(1),
            "query_embedding": list(embedding(1)),
            "payload": {"ssid": "HomeNet", "persons": [frames.person(count=1)]},
        }

    def _session(self, version):
        if version not in self._sessions:
            opening = post(message("initialize", protocolVersion=version))
            self._sessions[version] = self.server.ask(opening).headers["Mcp-Session-Id"]
        return self._sessions[version]

    def check_json(self, value, version):
        headers = {}
        if version == MODERN and isinstance(value, dict):
            params = value.get("params") if isinstance(value.get("params"), dict) else {}
            name = params.get("name") or params.get("uri") or params.get("taskId")
            for header, text in (("Mcp_Method", value.get("method")), ("Mcp_Name", name)):
                if isinstance(text, str) and text.isascii() and text.isprintable():
                    headers[header] = text[:2000]
        return self.check(json.dumps(value).encode(), version, **headers)

    def check(self, body, version=None, **headers):
        """The answer; None if there is none, or it is a stream or has to wait."""
        if version not in (None, MODERN):
            headers["Mcp_Session_Id"] = self._session(version)
        with Wire(self.server.port) as wire:
            wire.send(post(body, MCP_Protocol_Version=version, **headers))
            response = wire.response() if self._answers(wire) else None
            wire.reset()
        self.server.wait()
        self._errors.check()
        if not (response and response.body):
            return None
        assert response.status < 500
        for answer in response.json if isinstance(response.json, list) else [response.json]:
            assert (answer["jsonrpc"], "result" in answer) == ("2.0", "error" not in answer)
            assert answer.get("error", {}).get("code") != -32603
        return response.json

    def check_tool(self, name, arguments, version):
        params = {"name": name, "arguments": arguments}
        answer = self.check_json(request("tools/call", params, version), version) or {}
        if name == "ruview_policy_pause":  # or every later call would be refused
            self.answer("policy.resume")
        if (content := answer.get("result", {}).get("structuredContent")) is not None:
            jsonschema.Draft202012Validator(self.tools[name]["outputSchema"]).validate(content)
        return content

    def _answers(self, wire):
        deadline = time.monotonic() + TIMEOUT_S
        while not select.select([wire.socket], [], [], 0.002)[0]:
            if self.server.bridge.sessions.streams.used:
                return False
            assert time.monotonic() < deadline, "the request hangs"
            self.server.wait(0.5 if time.monotonic() > deadline - TIMEOUT_S + 1 else 0)
        return True


@contextlib.contextmanager
def open_household(home, config=""):
    with FakeUpstream() as upstream, Errors() as errors:
        home.env["RUVIEW_SENSING_SERVER_URL"] = upstream.url
        home.configure(f'rooms.hall.nodes = ["1"]\n{config or "limits.rate = 1e9"}')
        home.grant("anonymous", "all", "audit", "pause")
        upstream.send(frames.sensing_update(1), frames.bfld_update("1"))
        upstream.send(frames.edge_vitals(1, fall_detected=True), frames.edge_vitals(2))
        with contextlib.closing(StillServer(home)) as server:
            wait_for(lambda: "2" in server.bridge.cache.nodes)
            yield Household(server, errors)
        errors.check()
