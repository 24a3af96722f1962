"""The read tools, resources and prompts, through a real server and its gate."""

import json
import re

import pytest
import yaml

from ruview_actors.model.readings import Primitive
from tests.support.clients import RpcError, ToolError
from tests.support.frames import (
    bfld_update,
    edge_vitals,
    entity_topic,
    node_features,
    person,
    sensing_update,
    simulated_update,
    stamped,
)
from tests.support.mosquitto import Mosquitto
from tests.support.upstream import wait_for

AGENT = "anonymous"
ANY_AGE = 600_000
HOME = """
nodes.1.name = "sofa | <b>"
nodes.4.name = "porch"
rooms.living = { nodes = ["1"], kind = "living" }
rooms.cellar = { nodes = ["77"] }
"""


def two_nodes():
    vitals = {"breathing_rate_bpm": 13.75, "heartrate_bpm": 67.125, "motion": True}
    other = node_features(77, last_seen_ms=30, edge=True)
    update = sensing_update(1, edge=True, others=[other])
    return [edge_vitals(77), edge_vitals(1, **vitals), update, bfld_update("1")]


def fresh(client, tool, **arguments):
    return wait_for(lambda: (a := client.attempt(tool, **arguments)) and a.get("ok") and a)


def prompt(client, name, **arguments):
    result = client.rpc("prompts/get", name=f"ruview_{name}", arguments=arguments)
    return result["messages"][0]["content"]["text"]


def resource(client, path):
    return client.rpc("resources/read", uri=f"ruview://{path}")["contents"][0]["text"]


def everything(client):
    """The text of each answer or refusal that speaks of node 1."""
    tools = "presence.now vitals.get_breathing vitals.get_heart_rate vitals.get_all pose.latest "
    tools += "primitives.list_active bfld.last_scan node.status"
    paths = ["nodes", "primitives/schema", "fleet/topology", "nodes/1/config"]
    paths += [f"nodes/1/{kind}/latest" for kind in ("vitals", "pose", "bfld")]
    asks = [(client.call, tool, {"node_id": "1"}) for tool in tools.split()]
    asks += [(client.call, "node.list", {})]
    asks += [(client.call, "primitives.get", {"node_id": "1", "primitive": p}) for p in Primitive]
    asks += [(lambda path: resource(client, path), path, {}) for path in paths]
    for name in ("diagnose_node", "presence_report", "bfld_privacy_audit", "vitals_alert_rule"):
        arguments = {"primitive": "no_movement"} if "alert" in name else {"node_id": "1"}
        asks.append((lambda name, **given: prompt(client, name, **given), name, arguments))
    texts = []
    for ask, name, arguments in asks:
        try:
            texts.append(str(ask(name, **arguments)))
        except (RpcError, ToolError) as refusal:
            texts.append(repr(refusal))
    return "\n".join(texts)


@pytest.fixture
def client(home, upstream):
    """Every scope, on a server with no rooms."""
    home.configure("history.departure_hold_s = 0.1")
    home.grant(AGENT, "all")
    with home.serve() as server:
        yield server.client()


def test_rates_windows_and_staleness(upstream, client):
    upstream.send(*(edge_vitals(breathing_rate_bpm=bpm) for bpm in (10, 0, 30, 12, 14)))
    ask = {"node_id": 1, "max_age_ms": ANY_AGE}
    wait_for(lambda: fresh(client, "vitals.get_breathing", **ask)["breathing_rate_bpm"] == 14)
    window = client.call("vitals.get_breathing", window_s="600", **ask)
    figures = [window[key] for key in ("breathing_rate_bpm", "samples", "min", "max")]
    assert figures == [13, 4, 10, 30]
    assert client.call("vitals.get_heart_rate", **ask)["heartrate_bpm"] == 72.5
    stale = wait_for(lambda: not (a := client.call("vitals.get_all"))["ok"] and a)
    assert (stale["reason"], stale["value"]) == ("stale", None)
    assert stale["last_seen_ms"] >= stale["threshold_ms"]

    state = client.call("primitives.get", primitive="No_Movement_Safety", **ask)
    assert (state["primitive"], state["active"], state["reason"]) == ("no_movement", None, "stale")
    assert len(client.call("primitives.list_active")["unavailable"]) == 10
    assert client.call("node.status", node_id="1")["status"] == "stale"

    upstream.send(edge_vitals(fall_detected=True), edge_vitals(presence=False, n_persons=4))
    upstream.stream(lambda: edge_vitals(presence=False, n_persons=4))
    wait_for(lambda: client.call("vitals.get_all", **ask)["presence"] is False)
    now = client.call("vitals.get_all", **ask)
    assert (now["heartrate_bpm"], now["n_persons"], now["fall_detected"]) == (None, 0, False)
    assert now["last_fall_ms"]
    empty = client.call("vitals.get_breathing", window_s=60, **ask)
    assert (empty["breathing_rate_bpm"], empty["reason"]) == (None, "nobody_present")


def test_a_crowd_of_large_skeletons_fits_the_result(upstream, client):
    upstream.stream(lambda: sensing_update(persons=[person(i, 133) for i in range(16)]), 0.2)
    poses = fresh(client, "pose.latest")
    assert poses["covers"] == "server"
    assert 0 < len(poses["persons"]) == 16 - poses["omitted"] < 16


def test_a_large_fleet_fits_the_results(upstream, client):
    upstream.send(*map(edge_vitals, range(256)))
    fresh(client, "presence.now", node_id="255", max_age_ms=ANY_AGE)
    fleet = client.call("node.list")
    assert len(fleet["nodes"]) + fleet["omitted"] == 256
    assert "did not fit" in resource(client, "fleet/topology")


def test_the_simulator_is_the_only_node_until_a_real_one_reports(upstream, client):
    upstream.stream(simulated_update)
    now = fresh(client, "vitals.get_heart_rate")
    assert (now["node_id"], now["simulated"]) == ("sim-1", True)
    upstream.stream(edge_vitals)
    wait_for(lambda: client.call("vitals.get_heart_rate")["node_id"] == "1")


def test_nodes_resources_and_prompts_hold_live_data(home, upstream):
    home.configure(HOME)
    home.grant(AGENT, "all")
    row = {"node_id": 9, "status": "stale", "last_seen_ms": 23_140}
    upstream.rest["/api/v1/nodes"] = {"nodes": [row]}
    upstream.stream(two_nodes)
    with home.serve() as server:
        client = server.client()
        wait_for(lambda: client.attempt("node.status", node_id="9"))
        statuses = {"1": "active", "4": "no_data", "9": "stale", "77": "active"}
        wait_for(
            lambda: (
                {n["node_id"]: n["status"] for n in client.call("node.list")["nodes"]} == statuses
            )
        )
        status = client.call("node.status", node_id="SOFA | <b>")
        assert (status["room"], status["rssi"], status["link_state"]) == (
            "living",
            -52,
            "connected",
        )
        assert client.call("presence.now", node_id="porch")["reason"] == "no_data"
        listed = fresh(client, "primitives.list_active", node_id="1")
        assert [each["primitive"] for each in listed["primitives"]] == []
        assert "never reported someone still" in listed["unavailable"][0]["reason"]
        assert "bed_exit" in [each["primitive"] for each in listed["unavailable"]]
        scan = fresh(client, "bfld.last_scan", node_id="1")
        assert (scan["identity_risk_score"], scan["privacy_class"]) == (0.18, 2)

        config = json.loads(resource(client, "nodes/1/config"))
        assert (config["room_kind"], config["channel"]) == ("living", None)
        assert r"| 1 | sofa \| \<b\> |" in resource(client, "fleet/topology")
        schema = json.loads(resource(client, "primitives/schema"))["primitives"]
        assert [each["primitive"] for each in schema] == list(Primitive)
        assert (schema[4]["aliases"], "1800 s" in schema[4]["rule"]) == (
            ["no_movement_safety"],
            True,
        )
        wait_for(lambda: "67.125" in resource(client, "nodes/1/vitals/latest"))
        wait_for(lambda: "left_ankle" in resource(client, "nodes/1/pose/latest"))
        wait_for(lambda: "0.18" in resource(client, "nodes/1/bfld/latest"))
        wait_for(lambda: "0.18" in prompt(client, "bfld_privacy_audit", node_id="1"))
        wait_for(lambda: "room_active" in prompt(client, "presence_report", node_id="1"))
        assert '"rssi":-52' in prompt(client, "diagnose_node", node_id="1")
        assert "blake3" not in everything(client)


@pytest.mark.parametrize(
    ("scope", "shown"),
    [("breathing", {"13.75"}), ("heart_rate", {"67.125"}), ("pose", set()), ("nodes", set())],
)
def test_nothing_beyond_the_grant_appears_anywhere(home, upstream, scope, shown):
    home.configure(HOME)
    home.revoke(AGENT, "presence", "nodes", "primitives")
    home.grant(AGENT, "presence", "nodes", "primitives", scope, nodes=["1"])
    upstream.stream(two_nodes)
    with home.serve() as server:
        client = server.client()
        fresh(client, "presence.now")
        text = wait_for(lambda: (t := everything(client)) and all(s in t for s in shown) and t)
        secrets = {"13.75", "67.125", "0.18", "left_ankle", "cellar", "porch", "'77'", '"77"'}
        assert {secret for secret in secrets if secret in text} == shown


def test_the_alert_rule_is_yaml_with_the_announced_entity_ids(tmp_path, home):
    def rule(primitive, threshold):
        text = prompt(client, "vitals_alert_rule", primitive=primitive, threshold=threshold)
        [automation] = yaml.safe_load(re.search(r"```yaml\n(.*)```", text, re.DOTALL)[1])
        return automation["triggers"][0], text

    with Mosquitto(tmp_path) as broker:
        for slug in ("no_movement", "fall_risk_elevated"):
            config = {"object_id": f"wifi_densepose_wifi-densepose-1-node1_{slug}\n- x: '"}
            broker.publish(entity_topic(slug, kind="config"), config, retain=True)
        home.env["RUVIEW_MQTT_URL"] = broker.url
        with home.serve() as server:
            client = server.client()
            wait_for(lambda: broker.subscriptions)
            broker.publish(entity_topic("rssi"), stamped(dbm=-60))
            wait_for(lambda: client.call("node.list")["nodes"])
            stem = "wifi_densepose_wifi_densepose_1_node1"
            trigger, text = rule("no_movement", "90")
            assert trigger == {
                "trigger": "state",
                "entity_id": [f"binary_sensor.{stem}_no_movement_x"],
                "to": "on",
                "for": {"seconds": 90},
            }
            assert "may never fire" in text
            trigger, _ = rule("fall_risk_elevated", "55.5")
            assert (trigger["trigger"], trigger["above"]) == ("numeric_state", 55.5)
            assert "placeholder" in rule("bed_exit", "")[1]
            with pytest.raises(RpcError, match="0 to 100"):
                rule("fall_risk_elevated", "101")
