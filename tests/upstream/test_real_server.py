"""The product against RuView's own sensing server."""

import json
import os
import time
from contextlib import contextmanager

import pytest
import trio

from ruview_actors.demo.firmware import Firmware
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
        return all(result.get(k) == v for k, v in (wanted or {"ok": True}).items()) and result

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


def recorded():
    return lines(SAMPLES / "real/edge_vitals.2026-04-03.jsonl")


def generated():
    nodes = Firmware(1), Firmware(2)
    return [{"t": t, "frame": n.packet(burst=t == 3)} for t in range(10) for n in nodes]


@pytest.mark.parametrize("with_csi", [False, True])
@pytest.mark.parametrize("source", [generated, pytest.param(recorded, marks=needs_samples)])
def test_a_room_in_use_is_never_empty(tmp_path, home, source, with_csi):
    """At the recording's own pace. It holds no CSI, so that is made up."""
    packets = source()
    home.configure('[rooms.Lounge]\nnodes = ["1", "2"]')
    home.grant("anonymous", "all")
    with SensingServer(tmp_path, "esp32") as server:
        home.env["RUVIEW_SENSING_SERVER_URL"] = server.url
        with (
            home.serve() as bridge,
            home.started("wait", "absent", "--url", bridge.url) as gate,
            server.hearing(lambda n: [csi_packet(i, n) for i in (1, 2) if with_csi], 0.05),
        ):
            client, with_rates = bridge.client(), 0
            wait_for(lambda: client.call("node.list")["upstreams"][0]["state"] == "connected")
            start = time.monotonic() - packets[0]["t"]
            for line in packets:
                time.sleep(max(0, start + line["t"] - time.monotonic()))
                server.send(vitals_packet(frame := line["frame"]))
                sent = {"motion_energy": pytest.approx(frame["motion_energy"])}
                got = answer(client, "vitals.get_all", sent, node_id=str(frame["node_id"]))
                assert got["presence"] is not False
                assert got["heartrate_bpm"] == (frame["heartrate_bpm"] if got["presence"] else None)
                with_rates += bool(got["heartrate_bpm"])
                assert client.call("home.status")["rooms"][0]["state"] != "empty"
            assert with_rates > len(packets) / 2
            assert gate.poll() is None
            [room] = client.call("home.status")["rooms"]
            assert room["state"] == "occupied"
            assert (
                {"presence", "rates"} <= set(room["can_tell"]) <= {"presence", "rates", "stillness"}
            )
            verdicts = client.call("node.status", node_id="1")["verdicts"]
            assert {each["source"] for each in verdicts} == {"edge", *["csi"] * with_csi}
            assert with_csi or "stillness" not in room["can_tell"]


async def test_csi_edge_and_mixed_nodes_keep_their_own_verdicts(tmp_path):
    def packets(count):
        edge = [vitals_packet(f) for f in (RESIDENT, EMPTY_ROOM) if count % 25 == 1]
        return [*edge, csi_packet(2, count), csi_packet(3, count)]

    with SensingServer(tmp_path, "esp32") as server:
        async with open_sensing(settings_in(tmp_path, server=server.url)) as rig:
            await until(lambda: rig.link() and rig.link().state == "connected")
            with server.hearing(packets, every_s=0.02):
                await until(lambda: rig.cache.counts["frames"] > 500 and rig.fresh("3").present)
                await until(lambda: rig.fresh("2").present)
            own = [(n.node_id, each) for n in rig.written for each in n.verdicts]
            edge = {(node_id, each.present) for node_id, each in own if each.sources == ("edge",)}
            assert edge == {("1", True), ("2", False)}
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
