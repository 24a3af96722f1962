"""The official Python client can use all that the server lists."""

import json

import jsonschema
import pytest
import trio
from mcp import Client, MCPError
from mcp_types import PromptReference, ResourceTemplateReference

from tests.interop.python_client import (
    CLIENT_WARNINGS,
    LEGACY_ROUTES,
    ROUTES,
    STREAMS_PER_AGENT,
    call,
    error_code,
    heard,
)
from tests.support.clients import tool_name
from tests.support.frames import person
from tests.support.upstream import until

pytestmark = CLIENT_WARNINGS
every_route = pytest.mark.parametrize("route", ROUTES)

# Each is called for a fresh answer, a stale one and a fleet's.
READS = {
    "presence.now": {},
    "vitals.get_breathing": {},
    "vitals.get_heart_rate": {},
    "vitals.get_all": {},
    "pose.latest": {},
    "bfld.last_scan": {},
    "primitives.get": {"primitive": "meeting_in_progress"},
    "primitives.list_active": {},
}
# The arguments, and a key of the answer that must be true or filled.
CALLS = [
    ("vitals.get_breathing", {"node_id": "1", "window_s": 30}, "samples"),
    ("vitals.get_heart_rate", {"node_id": "1", "window_s": 30}, "samples"),
    ("node.list", {}, "nodes"),
    ("node.status", {"node_id": "1"}, "status"),
    ("home.status", {}, "rooms"),
    ("history.summary", {"since": "1h"}, "rooms"),
    ("history.days", {}, "days"),
    ("vector.store_pose", {"node_id": "1", "pose": person()}, "vector_id"),
    ("vector.search_pose", {"pose": person()}, "matches"),
    ("policy.can_access_vitals", {"node_id": "1", "vital": "all"}, "allowed"),
    ("policy.can_query_presence", {"scope": "fleet"}, "allowed"),
    ("policy.can_subscribe", {"topic": "pose", "duration_s": 60}, "allowed"),
    ("policy.redact_identity_fields", {"payload": {"ssid": "Home"}}, "redacted_fields"),
    ("policy.audit_log", {}, "events"),
    ("home.wait", {"state": "occupied"}, "met"),
]
# They would change what the shared server answers, so they get a home of their own.
SWITCHES = {"policy.pause": "paused", "home.away": "away", "policy.resume": "away"}
PROMPT_ARGUMENTS = {
    "node_id": "1",
    "window_s": "60",
    "primitive": "fall_risk_elevated",
    "threshold": "80",
}


class Tour:
    """Calls tools, and keeps track of those that are listed but not called yet."""

    def __init__(self, client, tools):
        self._client = client
        self._schemas = {tool.name: tool.output_schema for tool in tools}
        self.unvisited = set(self._schemas)

    async def call(self, tool, /, **arguments):
        answer = await call(self._client, tool, **arguments)
        jsonschema.Draft202012Validator(self._schemas[tool_name(tool)]).validate(answer)
        self.unvisited.discard(tool_name(tool))
        return answer

    async def until(self, key, tool, /, **arguments):
        async def filled():
            answer = await self.call(tool, **arguments)
            return answer[key] and answer

        return await until(filled)


@every_route
async def test_every_tool_answers_within_its_output_schema(routes, household, route):
    async with routes.connect(route) as client:
        tour = Tour(client, (await client.list_tools()).tools)
        for tool, arguments in READS.items():
            await tour.until("ok", tool, node_id="1", **arguments)
            stale = await tour.call(tool, node_id="1", max_age_ms=0.001, **arguments)
            assert (stale["ok"], stale["reason"]) == (False, "stale"), tool
            fleet = await tour.call(tool, **arguments)
            assert {"1", "2"} <= {answer["node_id"] for answer in fleet["nodes"]}, tool
        assert (await tour.call("bfld.last_scan", node_id="2"))["reason"] == "no_data"
        for tool, arguments, key in CALLS:
            await tour.until(key, tool, **arguments)

        node_id = household.new_node()
        await heard(client, node_id)
        handles = [
            await tour.call(f"{topic}.subscribe", node_id=node, duration_s=600)
            for topic, node in [("pose", "1"), ("bfld", "1"), ("primitives", node_id)]
        ]
        household.fall(node_id)
        for handle in handles:
            named = {"subscription_id": handle["subscription_id"]}
            await tour.until("events", "subscription.next", **named)
            assert (await tour.call("subscription.cancel", **named))["cancelled"]
        page = await tour.until("events", "events.list", node_id=node_id, kind="fall", wait_s=20)
        await tour.call("home.status")  # now with an open fall
        event = await tour.call("events.acknowledge", event_id=page["events"][0]["event_id"])
        assert event["acknowledged"]
    unvisited = tour.unvisited - set(map(tool_name, SWITCHES))
    assert not unvisited, "these tools are listed, but have no case here"


async def test_the_switches_answer_within_their_output_schemas(home):
    home.grant("anonymous", "resident")
    with home.serve() as server:
        async with Client(server.url) as client:
            tour = Tour(client, (await client.list_tools()).tools)
            for tool, key in SWITCHES.items():
                assert (await tour.call(tool))[key]


@every_route
async def test_every_resource_prompt_and_completion_answers(routes, route):
    async with routes.connect(route) as client:
        templates = (await client.list_resource_templates()).resource_templates
        resources = [(r.uri, r.mime_type) for r in (await client.list_resources()).resources]
        resources += [(t.uri_template.format(node_id="1"), t.mime_type) for t in templates]
        prompts = (await client.list_prompts()).prompts
        assert templates
        assert prompts

        for uri, mime_type in resources:
            (content,) = (await client.read_resource(uri)).contents
            assert (content.uri, content.mime_type) == (uri, mime_type)
            assert json.loads(content.text) if "json" in mime_type else content.text[0] == "#"
        for template in templates:
            reference = ResourceTemplateReference(uri=template.uri_template)
            completed = await client.complete(reference, {"name": "node_id", "value": "2"})
            assert "2" in completed.completion.values
            assert "1" not in completed.completion.values

        for prompt in prompts:
            arguments = {a.name: PROMPT_ARGUMENTS[a.name] for a in prompt.arguments}
            (message,) = (await client.get_prompt(prompt.name, arguments)).messages
            assert message.role == "user"
            assert message.content.text
            for name in arguments.keys() & {"node_id", "primitive"}:
                typed = {"name": name, "value": arguments[name][0]}
                completed = await client.complete(PromptReference(name=prompt.name), typed)
                assert arguments[name] in completed.completion.values


@every_route
async def test_errors_arrive_as_errors_and_leave_the_client_usable(routes, route):
    async def rpc_error(request):
        with pytest.raises(MCPError) as raised:
            await request
        return raised.value

    async with routes.connect(route) as client:
        for tool, arguments, code in [
            ("presence.now", {"node_id": "250"}, "UNKNOWN_NODE"),
            ("presence.now", {"nodeid": "1"}, "INVALID_PARAMS"),
            ("subscription.next", {"subscription_id": "none"}, "UNKNOWN_SUBSCRIPTION"),
        ]:
            assert error_code(await client.call_tool(tool_name(tool), arguments)) == code
        assert (await rpc_error(client.call_tool("no_such_tool"))).code == -32602
        assert (await rpc_error(client.get_prompt("no_such_prompt"))).code == -32602
        assert (await rpc_error(client.get_prompt("ruview_diagnose_node"))).code == -32602
        assert (await rpc_error(client.list_tools(cursor="elsewhere"))).code == -32602
        for uri in ["ruview://nothing", "ruview://nodes/250/config", "ruview://nodes/küche/config"]:
            error = await rpc_error(client.read_resource(uri))
            assert error.code == (-32002 if route in LEGACY_ROUTES else -32602)
            assert error.data == {"uri": uri}
        dotted = await client.call_tool("ruview.presence.now", {"node_id": "1"})
        assert dotted.structured_content["node_id"] == "1"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_client_with_no_token_is_told_how_to_get_one(routes, mode):
    refusal = pytest.RaisesExc(MCPError, match="ruview-actors token create")
    with pytest.RaisesGroup(refusal, flatten_subgroups=True, allow_unwrapped=True):
        async with Client(routes.server.url, mode=mode):
            pass


@every_route
async def test_cancelling_long_polls_frees_their_places(routes, route):
    async with routes.connect(route) as client:

        async def poll(wait_s):
            arguments = {"kind": "fall", "node_id": "2", "wait_s": wait_s}
            return error_code(await client.call_tool(tool_name("events.list"), arguments))

        async def cancel_all_when_refused(scope):
            assert await poll(3600) == "LIMIT_EXCEEDED"
            scope.cancel()

        async def has_place():
            return await poll(0.01) is None

        async with trio.open_nursery() as polls:
            for _ in range(STREAMS_PER_AGENT + 1):
                polls.start_soon(cancel_all_when_refused, polls.cancel_scope)
        await until(has_place)
