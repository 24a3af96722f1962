"""The product against RuView's own sensing server."""

import json
import os
import time
from contextlib import contextmanager

import pytest
import trio

from ruview_actors.sensing.links.websocket import open_messages
from tests.sensing.rig import FIXTURES, SAMPLES, lines, needs_samples, open_sensing, settings_in
from tests.support.frames import edge_vitals
from tests.support.mosquitto import Mosquitto
from tests.support.upstream import until, wait_for
from tests.upstream.server import SensingServer, csi_packet, vitals_packet

pytestmark = pytest.mark.upstream

RESIDENT = edge_vitals(1, breathing_rate_bpm=15.5, heartrate_bpm=64.25)
EMPTY_ROOM = edge_vitals(2, presence=False, n_persons=4, motion=True)


def two_rooms(_):
    return map(vitals_packet, (RESIDENT, EMPTY_ROOM))


@pytest.fixture(params=["http", "stdio"])
def connect(request, home):
    @contextmanager
    def connect(server):
        home.env["RUVIEW_SENSING_SERVER_URL"] = server.url
        for agent in ("anonymous", "local"):
            home.grant(agent, "all")
        if request.param == "stdio":
            with home.stdio() as client:
                yield client
        else:
            with home.serve() as bridge:
                yield bridge.client()

    return connect


def answer(client, tool, wanted=None, **arguments):
    """The first answer that is `ok`, or that holds what is wanted."""

    def ask():
        result = client.attempt(tool, **arguments) or {}
        return (wanted or {"ok": True}).items() <= result.items() and result

    return wait_for(ask)


def mqtt_options(broker):
    return "--mqtt", "--mqtt-host", "127.0.0.1", "--mqtt-port", broker.port


def test_the_simulator_is_marked(tmp_path, connect):
    with SensingServer(tmp_path, "simulate") as server, connect(server) as client:
        now = answer(client, "presence.now", {"present": True})
        assert (now["node_id"], now["simulated"]) == ("sim-1", True)
        poses = wait_for(lambda: answer(client, "pose.latest")["persons"])
        assert (len(poses[0]["keypoints"]), poses[0]["origin"]) == (17, "template")


def test_values_staleness_and_a_restart(tmp_path, home, connect):
    home.env["RUVIEW_API_TOKEN"] = "secret"
    home.configure("history.departure_hold_s = 1")
    with SensingServer(tmp_path, "esp32", token="secret") as server, connect(server) as client:
        with server.hearing(two_rooms):
            rates = {"breathing_rate_bpm": 15.5, "heartrate_bpm": 64.25, "presence": True}
            answer(client, "vitals.get_all", rates, node_id="1")
            empty = {"presence": False, "n_persons": 0, "reason": "nobody_present"}
            answer(client, "vitals.get_all", empty, node_id="2")
            answer(client, "node.status", {"listed_active": True, "rssi": -52}, node_id="1")
        stale = answer(client, "presence.now", {"reason": "stale"}, node_id="1")
        assert stale["last_seen_ms"] < 4500, "stale before the server itself says offline"
        wait_for(lambda: client.call("node.list")["upstreams"][0]["source"] == "offline")
        for fail, recover in ((server.stop, server.start), (server.freeze, server.thaw)):
            fail()
            answer(client, "node.status", {"link_state": "reconnecting"}, node_id="1")
            recover()
            with server.hearing(two_rooms):
                answer(client, "presence.now", {"present": True}, node_id="1")


@needs_samples
def test_the_real_recording(tmp_path, connect):
    with SensingServer(tmp_path, "esp32") as server, connect(server) as client:
        wait_for(lambda: client.call("node.list")["upstreams"][0]["state"] == "connected")
        for line in lines(SAMPLES / "real/edge_vitals.2026-04-03.jsonl"):
            frame = line["frame"]
            server.send(vitals_packet(frame))
            sent = {key: frame[key] for key in ("motion_energy", "rssi", "motion")}
            got = answer(client, "vitals.get_all", sent, node_id=str(frame["node_id"]))
            assert got["presence"] is not False
            for rate in ("breathing_rate_bpm", "heartrate_bpm"):
                assert got[rate] == (frame[rate] if frame["presence"] else None)
        answer(client, "presence.now", {"reason": "stale"}, node_id="1")


async def test_csi_edge_and_mixed_nodes_keep_their_own_verdicts(tmp_path):
    def packets(count):
        edge = [vitals_packet(f) for f in (RESIDENT, EMPTY_ROOM) if count % 25 == 1]
        return [*edge, csi_packet(2, count), csi_packet(3, count)]

    with SensingServer(tmp_path, "esp32") as server:
        async with open_sensing(settings_in(tmp_path, server=server.url)) as rig:
            await until(lambda: rig.link() and rig.link().state == "connected")
            with server.hearing(packets, every_s=0.02):
                await until(lambda: rig.cache.counts["frames"] > 500 and rig.fresh("3").present)
            verdicts = {(n.node_id, n.presence.present) for n in rig.written if n.presence}
            assert verdicts - {("3", False)} == {("1", True), ("2", False), ("3", True)}
            assert [rig.node(n).sources for n in "123"] == [("edge",), ("edge", "csi"), ("csi",)]
            assert not rig.cache.counts["malformed"]


async def test_the_simulator_takes_over_from_dead_hardware_without_touching_its_node(tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        SensingServer(tmp_path, "auto", *mqtt_options(broker)) as up,
    ):
        async with open_sensing(settings_in(tmp_path, server=up.url, broker=broker.url)) as rig:
            await until(lambda: rig.fresh("sim-1") and rig.cache.counts["distrusted"] > 20)
            assert list(rig.cache.nodes) == ["sim-1"]
            with up.hearing(lambda _: [vitals_packet(RESIDENT)]):
                await until(lambda: rig.fresh() and not rig.fresh("sim-1"))
            await until(lambda: not rig.fresh())
            last, distrusted = rig.node().heard, rig.cache.counts["distrusted"]
            await until(lambda: rig.fresh("sim-1") and rig.cache.counts["distrusted"] > distrusted)
            await trio.sleep(3)
            assert rig.node().heard is last
            assert {n.heart_rate.bpm for n in rig.written if n.node_id == "1"} == {64.25}


async def test_mqtt_alone_goes_stale_and_survives_a_new_client_id(tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        SensingServer(tmp_path, "esp32", *mqtt_options(broker)) as up,
    ):
        async with open_sensing(settings_in(tmp_path, broker=broker.url)) as rig:
            entity_ids = set()
            for _ in range(2):
                # Edge packets make a phantom device, which can take the server's whole rate limit.
                with up.hearing(lambda count: [csi_packet(RESIDENT["node_id"], count)], 0.05):
                    await until(lambda: rig.fresh() and rig.fresh().present)
                entity_ids.add(rig.node().device.entity_ids["no_movement"])
                await until(lambda: not rig.fresh())
                count = rig.cache.counts["mqtt_messages"]
                await until(lambda count=count: rig.cache.counts["mqtt_messages"] > count + 80)
                assert not rig.fresh()
                up.stop()
                up.start()
            assert (list(rig.cache.nodes), len(entity_ids)) == (["1"], 2)
            assert not rig.cache.counts["malformed"]


@pytest.mark.parametrize(
    ("name", "source", "packets", "types"),
    [
        ("simulated", "simulate", lambda _: [], {"sensing_update"}),
        ("edge", "esp32", two_rooms, {"sensing_update", "edge_vitals"}),
        ("csi", "esp32", lambda count: [csi_packet(3, count)], {"sensing_update"}),
    ],
)
async def test_it_sends_what_the_fixtures_hold(tmp_path, name, source, packets, types):
    with SensingServer(tmp_path, source) as server:
        async with open_messages(server.url, None) as messages:
            with server.hearing(packets, every_s=0.5):
                recorded = [
                    {"frame": json.loads(await anext(messages)), "t": round(time.time(), 3)}
                    for _ in range(5 if name == "edge" else 2)
                ]
    path = FIXTURES / f"{name}.jsonl"
    if os.environ.get("RECORD_FIXTURES"):
        path.write_text("".join(json.dumps(r, separators=(",", ":")) + "\n" for r in recorded))
    assert {line["frame"]["type"] for line in recorded} == types
    assert recorded[0]["frame"].keys() == lines(path)[0]["frame"].keys()
