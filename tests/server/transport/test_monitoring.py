"""/healthz and /metrics."""

import json

import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families

from tests.support.clients import HttpClient
from tests.support.frames import edge_vitals
from tests.support.upstream import until, wait_for


def samples(client):
    response = client.http("GET", path="/metrics")
    assert response.status == 200
    return {
        (sample.name.removeprefix("ruview_"), *dict(sorted(sample.labels.items())).values()): (
            sample.value
        )
        for family in text_string_to_metric_families(response.body.decode())
        for sample in family.samples
    }


def health(client):
    response = client.http("GET", path="/healthz")
    return response.status, json.loads(response.body)


def test_health_needs_no_token_and_says_nothing_of_sensors_or_a_pause(home, upstream):
    upstream.stop()
    home.token("agent")
    home.pause()
    with home.serve() as server:
        assert health(server.client()) == (200, {"status": "ok"})


def test_health_fails_for_as_long_as_the_policy_is_broken(home):
    home.grant("anonymous", "fleet")
    policy = home.path / "policy.json"
    sound = policy.read_bytes()
    with home.serve() as server:
        client = server.client()
        policy.write_text("{")
        wait_for(lambda: health(client) == (503, {"status": "unavailable"}))
        assert samples(client)["storage_up", "policy"] == 0
        policy.write_bytes(sound)
        wait_for(lambda: health(client)[0] == 200)


def test_damaged_history_shows_in_metrics_and_leaves_the_process_healthy(home):
    (home.path / "history.db").write_bytes(b"not a database" * 100)
    with home.serve() as server:
        assert health(server.client())[0] == 200
        figures = samples(server.client())
    assert (figures["storage_up", "history"], figures["storage_up", "audit"]) == (0, 1)


def test_metrics_count_calls_frames_drops_and_sessions(home, upstream):
    home.grant("anonymous", "subscribe")
    with home.serve() as server:
        client, legacy = server.client(), server.client(version="2025-11-25")
        upstream.send("{", edge_vitals(1), edge_vitals(2))
        wait_for(lambda: len(client.call("node.list")["nodes"]) == 2)
        for _ in range(3):
            client.call("presence.now", node_id="1")
        client.attempt("vitals.get_all", node_id="1")
        legacy.call("primitives.subscribe", node_id="1", duration_s=600)
        assert legacy.stream().response.status == 200
        figures = samples(client)
    assert figures["call_duration_seconds_count", "presence.now", "ok"] == 3
    assert figures["call_duration_seconds_bucket", "+Inf", "presence.now", "ok"] == 3
    assert figures["call_duration_seconds_sum", "presence.now", "ok"] > 0
    assert figures["call_duration_seconds_count", "vitals.get_all", "POLICY_DENIED"] == 1
    assert figures["frames_total", "websocket"] == 3
    assert figures["frames_dropped_total", "malformed"] == 1
    assert figures["links", "connected"] == 1
    assert [figures[name,] for name in ("sessions", "streams", "subscriptions")] == [1, 1, 1]


async def test_metrics_count_restarts_by_branch(home, upstream):
    async with home.open_server() as (bridge, url):
        upstream.send(edge_vitals(1))
        await until(lambda: bridge.cache.nodes)
        bridge.tree.kill("sensing/ingest/1")
        await until(lambda: bridge.gate.usage.restarts)
        client = HttpClient(f"{url}/mcp")
        figures = await trio.to_thread.run_sync(samples, client)
        client.close()
    assert (figures["restarts_total", "sensing"], figures["restarts_total", "cache"]) == (1, 0)


def test_metrics_need_a_token_and_name_no_agent_node_room_or_server(home, upstream):
    home.configure(
        f'[servers.cottage]\nurl = "{upstream.url}"\n[rooms.Attic]\nnodes = ["cottage.7"]'
    )
    home.env["RUVIEW_SENSING_SERVER_URL"] = "off"
    token = home.token("nurse")
    upstream.stream(lambda: edge_vitals(7))
    with home.serve() as server:
        assert server.client().http("GET", path="/metrics").status == 401
        assert server.client("rva_wrong").http("GET", path="/metrics").status == 401
        client = server.client(token)
        wait_for(lambda: client.attempt("presence.now", node_id="cottage.7")["ok"])
        client.read("ruview://nodes/cottage.7/config")
        text = client.http("GET", path="/metrics").body.decode()
    assert "nodes/{node_id}/config" in text
    assert [word for word in ("nurse", "cottage", "Attic", "127.0.0.1") if word in text] == []


def only_for_one_node(home):
    home.revoke("anonymous", "presence")
    home.grant("anonymous", "presence", nodes=["1"])


@pytest.mark.parametrize(
    "restrict",
    [lambda home: home.pause(), lambda home: home.revoke("anonymous"), only_for_one_node],
    ids=["paused", "revoked", "one node"],
)
def test_traffic_is_withheld_from_whoever_may_not_ask_who_is_home(home, restrict):
    with home.serve() as server:
        client = server.client()
        client.call("node.list")
        assert samples(client)["traffic_withheld",] == 0
        restrict(home)
        wait_for(lambda: samples(client)["traffic_withheld",])
        names = {name for name, *_ in samples(client)}
    process = {"restarts_total", "storage_up", "sessions", "streams", "subscriptions"}
    assert names == {*process, "on_duty", "config_followed", "traffic_withheld"}


def test_scrapes_count_against_the_rate_limit(home):
    home.env["RUVIEW_RATE_LIMIT"] = "0.001"
    with home.serve() as server:
        client = server.client()
        assert [client.http("GET", path="/metrics").status for _ in range(2)] == [200, 429]
