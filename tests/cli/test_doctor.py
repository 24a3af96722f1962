"""Each fault of RuView or the broker is caused. Only the tests' own ports are ever tried."""

import json

import attrs
import pytest
import trio

from ruview_actors.cli.diagnosis.checkup import diagnose
from ruview_actors.settings.endpoints import Broker, Server
from tests.support.frames import (
    edge_vitals,
    entity_topic,
    node_features,
    sensing_update,
    simulated_update,
    stamped,
)
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.upstream import until

SECONDS = 2


async def faults(home, *ports, **changes):
    """The findings that are not `ok`, by code."""
    findings = await diagnose(attrs.evolve(home.settings(), **changes), SECONDS, ports)
    assert all(finding.fix for finding in findings if finding.status != "ok")
    return {finding.code: finding for finding in findings if finding.status != "ok"}


def test_a_healthy_home_passes_and_shows_no_reading_or_secret(home, upstream, tmp_path):
    upstream.token = home.env["RUVIEW_API_TOKEN"] = "upstream-secret"
    upstream.stream(lambda: [edge_vitals(1), sensing_update(2, source="wifi:HomeNet")])
    home.configure('[nodes.1]\nname = "bed"')
    with Mosquitto(tmp_path, password="broker-secret") as broker:
        home.env["RUVIEW_MQTT_URL"] = broker.url
        done = home.run("doctor", "--seconds", SECONDS, "--try-port", upstream.port)
    assert done.returncode == 0, done.stdout
    assert "new data from nodes 1, 2" in done.stdout
    assert "Problems: 0. Warnings: 1." in done.stdout
    assert not any(word in done.stdout + done.stderr for word in ("secret", "HomeNet", "72.5"))
    assert [file.name for file in home.path.iterdir()] == ["config.toml"]


def test_the_wrong_port_is_told_the_right_one_as_json(home, upstream):
    home.env["RUVIEW_SENSING_SERVER_URL"] = f"127.0.0.1:{free_port()}"
    home.env["RUVIEW_API_TOKEN"] = "secret"
    done = home.run("doctor", "--json", "--try-port", free_port(), "--try-port", upstream.port)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False)
    assert report["findings"][0]["code"] == "wrong_address"
    assert f"RUVIEW_SENSING_SERVER_URL to {upstream.url}" in report["findings"][0]["fix"]
    assert not any("authorization" in headers for _, headers in upstream.requests)


def test_broken_settings_are_a_finding(home):
    home.configure("[rooms\n")
    done = home.run("doctor", "--json", "--try-port", free_port())
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"]) == (1, "settings_invalid")
    assert "line 1" in finding["message"]


async def test_no_server(home, upstream):
    upstream.stop()
    home.configure('[nodes.1]\nname = "bed"')
    assert set(await faults(home, free_port())) == {"server_unreachable"}
    usual = Server("", (upstream.url, f"http://127.0.0.1:{free_port()}"))
    assert set(await faults(home, servers=(usual,))) == {"server_not_found"}


async def test_no_source_at_all(home):
    assert set(await faults(home)) == {"no_source"}


@pytest.mark.parametrize(("token", "words"), [("", "needs a token"), ("old", "refused the token")])
async def test_401(home, upstream, token, words):
    upstream.token, home.env["RUVIEW_API_TOKEN"] = "right", token
    assert words in (await faults(home))["token_refused"].message


async def test_421(home, upstream):
    upstream.refuse_with = 421
    assert "--allowed-host 127.0.0.1" in (await faults(home))["host_refused"].fix


async def test_the_stream_only_port(home, upstream):
    del upstream.rest["/api/v1/nodes"]
    upstream.stream(edge_vitals)
    assert set(await faults(home)) == {"rest_unavailable"}


async def test_simulated_data_also_when_its_repeats_say_offline(home, upstream):
    upstream.stream(lambda: [frame := simulated_update(), frame | {"source": "esp32:offline"}])
    assert set(await faults(home)) == {"simulated"}


@pytest.mark.parametrize("source", ["esp32", "esp32:offline"])
async def test_frozen_frames(home, upstream, source):
    frame = sensing_update(1, source=source)
    upstream.stream(lambda: frame)
    assert set(await faults(home)) == {"frozen"}


async def test_a_silent_stream_and_an_unreadable_one(home, upstream):
    upstream.stream(lambda: edge_vitals(presence="perhaps"))
    assert set(await faults(home)) == {"no_readings", "malformed"}


async def test_a_stream_that_breaks_off(home, upstream):
    upstream.send(edge_vitals(1), "x" * (2 << 20))
    assert set(await faults(home)) == {"stream_broken"}


async def test_a_dead_node_and_a_configured_one_never_heard(home, upstream):
    home.configure('[rooms.hall]\nnodes = ["1", "7"]')
    upstream.stream(lambda: sensing_update(1, others=[node_features(2, last_seen_ms=30_000)]))
    found = await faults(home)
    assert set(found) == {"node_silent", "node_never_heard"}
    assert "node 2," in found["node_silent"].message
    assert "node 7," in found["node_never_heard"].message


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("explicit_calibration_required", "until the room is calibrated"),
        ("exactly_one_occupant_required", "exactly one person"),
        ("wifi:HomeNet", "without saying why"),
    ],
)
async def test_withheld_vitals(home, upstream, reason, words):
    withheld = {"breathing_rate_bpm": None, "heartrate_bpm": None, "abstention_reason": reason}
    upstream.stream(lambda: [edge_vitals(1, **withheld), edge_vitals(2)])
    message = (await faults(home))["vitals_withheld"].message
    assert "of node 1 " in message
    assert words in message


@pytest.mark.parametrize(
    ("topic", "code"),
    [
        ("homeassistant/binary_sensor/lamp/presence/config", "broker_empty"),
        (entity_topic("presence", kind="config"), "broker_stale"),
        (entity_topic("presence", kind="config", prefix="ha"), "broker_prefix"),
    ],
)
async def test_a_broker_without_ruviews_readings(home, tmp_path, topic, code):
    with Mosquitto(tmp_path) as broker:
        broker.publish(topic, "{}", retain=True)
        home.env["RUVIEW_MQTT_URL"] = broker.url
        assert set(await faults(home)) == {code, "no_source"}


async def test_a_broker_that_refuses_or_is_away_matters_only_if_asked_for(home, tmp_path):
    with Mosquitto(tmp_path, password="right") as broker:
        home.env["RUVIEW_MQTT_URL"] = f"mqtt://ruview:wrong@127.0.0.1:{broker.port}"
        assert set(await faults(home)) == {"broker_login"}
    assert set(await faults(home)) == {"broker_unreachable"}
    usual = Broker("", "127.0.0.1", broker.port, optional=True)
    assert set(await faults(home, brokers=(usual,))) == {"no_source"}


async def test_mqtt_vouches_for_a_node_unless_it_carries_the_simulator(home, upstream, tmp_path):
    async def publish():
        await until(lambda: broker.subscriptions)
        while True:
            broker.publish(entity_topic("rssi"), stamped(dbm=-50))
            await trio.sleep(0.1)

    home.configure('[nodes.1]\nname = "bed"')
    upstream.stream(simulated_update)
    with Mosquitto(tmp_path) as broker:
        home.env["RUVIEW_MQTT_URL"] = broker.url
        async with trio.open_nursery() as nursery:
            nursery.start_soon(publish)
            assert await faults(home, servers=()) == {}
            assert set(await faults(home)) == {"simulated", "node_never_heard"}
            nursery.cancel_scope.cancel()
