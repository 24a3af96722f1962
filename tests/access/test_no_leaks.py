"""Markers planted upstream reach no agent without the grant, by any way out."""

import itertools
import json

import pytest

from ruview_actors.access.scopes import Scope, expand
from ruview_actors.tools.catalogue import load_catalogue, spellings
from ruview_actors.tools.gate.schemas import input_schema
from tests.support.frames import bfld_update, edge_vitals, person, sensing_update
from tests.support.home import Home
from tests.support.upstream import FakeUpstream, wait_for

CATALOGUE = load_catalogue()
OWN, OTHER = "1", "203"
MARKERS = {
    OWN: {Scope.BREATHING: 17.43, Scope.HEART_RATE: 83.61, Scope.BFLD: 0.31947},
    OTHER: {Scope.BREATHING: 11.87, Scope.HEART_RATE: 59.29, Scope.BFLD: 0.47113},
}
POSE_MARKER = 777.03125
ALWAYS_SECRET = ("HomeNet", "de:ad:be:ef:00:01", "abababab", "0.290500")
OTHERS_NAMES = ('"203"', "node 203", "Zanzibar", "Xanadu")
SCOPES = [*Scope]
# Alone, each scope shows what it opens. With these, it is also tried in fleets and subscriptions.
ENABLERS = ((), (Scope.FLEET, Scope.SUBSCRIBE, Scope.HISTORY))
CONFIG = f"""
[nodes.{OTHER}]
name = "Zanzibar"
[rooms.Xanadu]
nodes = ["{OTHER}"]
[history]
record_vitals = true
[limits]
rate = 100000
"""


def frames():
    for node_id, markers in MARKERS.items():
        rates = {
            "breathing_rate_bpm": markers[Scope.BREATHING],
            "heartrate_bpm": markers[Scope.HEART_RATE],
        }
        yield edge_vitals(int(node_id), fall_detected=True, mac=ALWAYS_SECRET[1], **rates)
        skeleton = person()
        skeleton["keypoints"][0]["x"] = POSE_MARKER
        update = sensing_update(int(node_id), edge=True, persons=[skeleton], ssid="HomeNet")
        update["features"]["dominant_freq_hz"] = 0.2905001
        yield update
        yield bfld_update(node_id, identity_risk_score=markers[Scope.BFLD])


def agent_for(scope, enablers, nodes):
    return f"{scope}.{len(enablers)}.{'own' if nodes else 'all'}"


CASES = list(itertools.product(SCOPES, ENABLERS, ([OWN], None)))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("leaks"))
    home.configure(CONFIG)
    home.revoke("everyone")
    tokens = {}
    for scope, enablers, nodes in CASES:
        agent = agent_for(scope, enablers, nodes)
        home.grant(agent, scope, *enablers, nodes=nodes)
        tokens[agent] = home.token(agent)
    with FakeUpstream() as upstream:
        home.env["RUVIEW_SENSING_SERVER_URL"] = upstream.url
        upstream.stream(lambda: list(frames()))
        with home.serve() as server:
            owner = server.client(tokens[agent_for(Scope.ALL, (), None)])
            wait_for(lambda: owner.attempt("bfld.last_scan", node_id=OTHER)["ok"])
            yield server, tokens


def arguments_for(operation, node_id):
    """Valid arguments for any operation. A new required one makes this fail until it is added."""
    schema = input_schema(operation)
    values = {
        "duration_s": 2,
        "since": "1h",
        "payload": {},
        "event_id": "none",
        "subscription_id": "none",
        "pose": person(shift=5.0),
        "node_id": OWN,
    }
    arguments = {
        name: values[name] if name in values else schema["properties"][name]["enum"][0]
        for name in schema.get("required", ())
    }
    for name, value in (
        ("node_id", node_id),
        ("pose", values["pose"]),
        ("max_age_ms", 60_000),
        ("wait_s", "0"),
    ):
        if value and name in schema["properties"]:
            arguments[name] = value
    return arguments


def everything_sent(client, node_id):
    """The bytes of each response, to every entry of the catalogue."""

    def send(method, **params):
        body = client.http(body=client.request(method, **params)).body.decode()
        assert "-32603" not in body, (method, params)
        return body

    for tool in CATALOGUE.tools:
        arguments = arguments_for(tool, node_id)
        yield (body := send("tools/call", name=spellings(tool)[0], arguments=arguments))
        if handle := json.loads(body)["result"].get("structuredContent", {}).get("subscription_id"):
            arguments = {"subscription_id": handle, "wait_s": 1}
            yield send("tools/call", name="ruview_subscription_next", arguments=arguments)
    for resource in CATALOGUE.resources:
        yield send("resources/read", uri=resource.uri.format(node_id=node_id or OWN))
        reference = {"type": "ref/resource", "uri": resource.uri}
        yield send("completion/complete", ref=reference, argument={"name": "node_id", "value": ""})
    for prompt in CATALOGUE.prompts:
        yield send(
            "prompts/get", name=spellings(prompt)[0], arguments=arguments_for(prompt, node_id)
        )


@pytest.mark.parametrize(("scope", "enablers", "nodes"), CASES)
def test_an_agent_gets_the_markers_of_its_grant_and_no_others(served, scope, enablers, nodes):
    server, tokens = served
    client = server.client(tokens[agent_for(scope, enablers, nodes)])
    sent = {
        node_id: "\n".join(everything_sent(client, node_id)).replace("\\", "")
        for node_id in (OWN, OTHER, None, "77")
    }
    everything, granted = "\n".join(sent.values()), expand([scope])

    for node_id, markers in MARKERS.items():
        for needed, marker in markers.items():
            allowed = needed in granted and node_id in (nodes or MARKERS)
            assert any(f"{marker}{end}" in everything for end in ",}") == allowed, (node_id, needed)
    assert (str(POSE_MARKER) in everything) == (Scope.POSE in granted and nodes is None)
    assert not [secret for secret in ALWAYS_SECRET if secret in everything]
    if Scope.PRESENCE not in granted and Scope.BREATHING not in granted:
        assert '"present":' not in everything
    if nodes:
        # The caller's own words may come back to it, so only the other calls count for the id.
        unprompted = sent[OWN] + sent[None] + sent["77"]
        assert not [name for name in OTHERS_NAMES if name in unprompted]
        assert not [name for name in OTHERS_NAMES[2:] if name in everything]


def test_a_hidden_node_is_refused_in_the_same_words_as_one_that_does_not_exist(served):
    server, tokens = served
    client = server.client(tokens[agent_for(Scope.ALL, (), [OWN])])
    per_node = [t for t in CATALOGUE.tools if "node_id" in input_schema(t)["properties"]]
    for tool in per_node:
        hidden, absent = (
            json.dumps(client.attempt(tool.name, **arguments_for(tool, node_id)))
            for node_id in (OTHER, "204")
        )
        assert hidden.replace(OTHER, "204") == absent, tool.name
    assert len(per_node) > 10
