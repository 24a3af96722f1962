"""The rules of each version, on the wire."""

import json

import pytest

from tests.support.clients import MODERN, VERSIONS, RpcError, ToolError
from tests.support.home import Home


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Home(tmp_path_factory.mktemp("messages")).serve("--demo") as server:
        yield server


def bare(server, body, **headers):
    """A POST as curl makes it."""
    unset = dict.fromkeys(("MCP_Protocol_Version", "Accept", "Content_Type"))
    text = body if isinstance(body, bytes) else json.dumps(body)
    response = server.client().http(body=text, **unset | headers)
    return response.status, response.body and json.loads(response.body)


def request(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


@pytest.mark.parametrize(
    ("version", "status"), [(None, 200), ("2025-03-26", 200), ("2025-06-18", 400), ("1999", 400)]
)
def test_without_a_session_only_the_early_versions_are_served(server, version, status):
    assert bare(server, request("tools/list"), MCP_Protocol_Version=version)[0] == status


@pytest.mark.parametrize("version", VERSIONS)
def test_bad_arguments_and_unknown_resources_take_the_form_of_their_version(server, version):
    client = server.client(version=version)
    with pytest.raises(RpcError if version <= "2025-06-18" else ToolError, match="INVALID_PARAMS"):
        client.call("presence.now", nod="1")
    with pytest.raises(RpcError) as unknown:
        client.read("ruview://nothing")
    assert unknown.value.code == (-32602 if version == MODERN else -32002)
    result = client.rpc("tools/call", name="ruview.node.list")
    assert ("structuredContent" in result) == (version != "2025-03-26")


def test_an_unknown_version_is_offered_the_newest_with_sessions(server):
    _, response = bare(server, request("initialize", protocolVersion="2030-01-01"))
    assert response["result"]["protocolVersion"] == "2025-11-25"


def test_a_batch_is_answered_member_by_member_where_the_version_has_batches(server):
    waiting = request("tools/call", 3, name="ruview_policy_audit_log")
    batch = [request("ping"), {"jsonrpc": "2.0", "method": "note"}, request("nope", 2), 7, waiting]
    _, responses = bare(server, batch)
    codes = {response["id"]: response.get("error", {}).get("code") for response in responses}
    assert codes == {1: None, 2: -32601, None: -32600, 3: None}
    assert server.client(version="2025-06-18").http(body=batch).status == 400


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (b"{", -32700, "JSON"),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":"\xff"}}', -32700, "UTF-8"),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600, "id"),
        (b'{"jsonrpc":"2.0","id":1}', -32600, "no method"),
        (b"[]", -32600, "batch"),
        (request("ping", a=json.loads("[" * 63 + "]" * 63)), -32600, "64 levels"),
        (b'{"a":' * 5000 + b"1" + b"}" * 5000, -32600, "64 levels"),
        (request("ping", a=[0] * 10_001), -32600, "10000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_message_is_refused_with_its_cause(server, body, code, words):
    status, response = bare(server, body)
    assert (status, response["error"]["code"]) == (400, code)
    assert words in response["error"]["message"]


def test_a_message_at_the_limit_of_nesting_is_served(server):
    assert bare(server, request("ping", a=json.loads("[" * 62 + "]" * 62)))[0] == 200


def test_completion_offers_node_ids_and_primitives(server):
    def complete(reference, name, value):
        argument = {"name": name, "value": value}
        return server.client().rpc("completion/complete", ref=reference, argument=argument)

    template = {"type": "ref/resource", "uri": "ruview://nodes/{node_id}/config"}
    assert complete(template, "node_id", "")["completion"]["values"] == ["1", "2", "3", "4"]
    prompt = {"type": "ref/prompt", "name": "ruview_vitals_alert_rule"}
    assert complete(prompt, "primitive", "B")["completion"]["values"] == [
        "bathroom_occupied",
        "bed_exit",
    ]
