"""What real clients send, which is seldom quite what the schema says."""

import json

import pytest

from tests.support.clients import MODERN, VERSIONS, RpcError, answer_of
from tests.support.frames import edge_vitals
from tests.support.upstream import wait_for

N8N = {"toolCallId": "call_1", "sessionId": "9f2", "action": "sendMessage", "chatInput": "Home?"}


@pytest.fixture(scope="module")
def server(household):
    with household.home("anonymous").serve() as server:
        wait_for(lambda: server.client().attempt("presence.now", node_id="1")["ok"])
        yield server


@pytest.fixture
def client(server):
    return server.client()


@pytest.mark.parametrize("extra", [N8N, {"wait_for_previous": True}, {"random_string": "x"}])
def test_a_clients_own_keys_are_ignored_but_no_misspelling_is(client, extra):
    assert client.call("presence.now", node_id="1", **extra)["node_id"] == "1"
    assert client.call("node.list", **extra)["nodes"]
    assert (
        "did you mean 'node_id'" in client.attempt("presence.now", nodeid="1", **extra)["message"]
    )


@pytest.mark.parametrize("zero", [0, 0.0, "0"])
def test_a_zero_that_means_nothing_is_an_omitted_option(client, zero):
    assert client.call("presence.now", node_id="1", max_age_ms=zero)["ok"]
    assert client.call("vitals.get_breathing", node_id="1", window_s=zero, max_age_ms=zero)["ok"]
    assert "events" in client.call("events.list", limit=zero, kind=zero)


def test_bounds_that_the_schema_leaves_out_still_hold(client):
    assert "more than 0" in client.attempt("primitives.subscribe", duration_s=0)["message"]
    assert "more than 0" in client.attempt("vitals.get_breathing", window_s=-1)["message"]


def test_json_text_and_an_empty_list_stand_for_objects(client):
    def redacted(payload):
        return client.attempt("policy.redact_identity_fields", payload=payload)

    assert redacted('{"a": 1}')["payload"] == {"a": 1}
    assert redacted([])["payload"] == {}
    for wrong in ("{a: 1}", '{"a":' * 500 + "1" + "}" * 500):
        assert redacted(wrong)["error"] == "INVALID_PARAMS"
    for arguments in ([], "{}"):
        result = client.rpc("tools/call", name="ruview_node_list", arguments=arguments)
        assert answer_of(result)["nodes"]


def test_php_writes_params_and_capabilities_as_empty_lists(server, client):
    client.capabilities = []
    assert client.call("node.list")["nodes"]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping", "params": []}
    assert server.client(version="2025-11-25").exchange(ping)["result"] == {}


def test_initialize_is_negotiated_down_whatever_its_header_says(server):
    client = server.client(version="2025-03-26")
    client.session_id = None
    request = client.request("initialize", protocolVersion="2027-06-01", capabilities={})
    response = client.http(body=request, MCP_Protocol_Version="2027-06-01")
    assert json.loads(response.body)["result"]["protocolVersion"] == "2025-11-25"


def test_discovery_lists_every_version(client):
    supported = client.rpc("server/discover")["supportedVersions"]
    assert (supported[0], set(supported)) == (MODERN, {*VERSIONS, "2024-11-05"})


def test_completing_an_unknown_prompt_is_an_error(client):
    reference, argument = {"type": "ref/prompt", "name": "other"}, {"name": "a", "value": ""}
    with pytest.raises(RpcError) as refused:
        client.rpc("completion/complete", ref=reference, argument=argument)
    assert refused.value.code == -32602


def test_subscribing_is_not_read_only(client):
    tools = [t for t in client.rpc("tools/list")["tools"] if t["name"].endswith("_subscribe")]
    hints = {t["name"]: t["annotations"]["readOnlyHint"] for t in tools}
    assert hints.pop("ruview_policy_can_subscribe")
    assert set(hints.values()) == {False}


def test_only_a_bad_token_is_called_invalid(home):
    home.token("carer")
    with home.serve() as server:
        for token in (None, "rva_wrong"):
            challenge = server.client(token).http(body="{}").headers["WWW-Authenticate"]
            assert ('error="invalid_token"' in challenge) == bool(token)


def test_the_first_call_to_a_new_process_has_readings(home, upstream):
    upstream.stream(lambda: edge_vitals(1, presence=True))
    for arguments in ({"node_id": "1"}, {}):
        params = {"name": "ruview_presence_now", "arguments": arguments}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        response = json.loads(home.run("stdio", input=json.dumps(request)).stdout)
        assert answer_of(response["result"])["present"]
