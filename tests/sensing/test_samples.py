"""Every sample of upstream's messages, and frames recorded from the real server."""

import json

import pytest
import trio

from ruview_actors.network.failures import LinkError
from ruview_actors.network.http import open_http_client
from ruview_actors.sensing.links import rest
from tests.sensing.rig import FIXTURES, SAMPLES, lines, needs_samples, open_fed
from tests.support.frames import edge_vitals
from tests.support.upstream import FakeUpstream

WITHHELD, EMPTY = "withheld_upstream", "nobody_present"
NEIGHBOUR = {"2": (False, 0, None, None)}
# node id -> present, persons, and each rate or why it is null; then the number of skeletons
FRAMES = {
    "ws/B.edge_vitals.authorized": ({"1": (None, None, 14.25, 72.4137)}, None),
    "ws/B.edge_vitals.privacy_mode": ({"1": (None, None, WITHHELD, WITHHELD)}, None),
    "ws/B.edge_vitals.withheld": ({"1": (None, None, WITHHELD, WITHHELD)}, None),
    "ws/B.sensing_update.privacy_mode": ({"1": (True, 1, WITHHELD, WITHHELD)} | NEIGHBOUR, 2),
    "ws/B.sensing_update.simulated": ({"sim-1": (True, 1, WITHHELD, WITHHELD)}, 1),
    "ws/B.sensing_update.uncalibrated": ({"1": (True, 1, WITHHELD, WITHHELD)} | NEIGHBOUR, 2),
    "ws/edge_fused_vitals": ({"5": (True, 1, 15.2, 68.4)}, None),
    "ws/edge_vitals": ({"1": (True, 1, 14.25, 72.4137)}, None),
    "ws/edge_vitals.fall": ({"1": (True, 1, 18.5, 88.2352)}, None),
    "ws/edge_vitals.no_estimate": ({"2": (False, 0, EMPTY, EMPTY)}, None),
    "ws/edge_vitals.rates_without_presence": ({"1": (False, 0, 24.5, 80.5)}, None),
    "ws/sensing_update.empty_room_stale_nodes": (
        {"2": (False, 0, EMPTY, EMPTY), "3": None, "4": None},
        0,
    ),
    "ws/sensing_update.esp32_csi": ({"1": (True, 1, 14.3, 71.9)} | NEIGHBOUR, 2),
    "ws/sensing_update.esp32_edge": ({"1": (True, 1, 14.25, 72.4137)}, 1),
    "ws/sensing_update.simulated": ({"sim-1": (True, 1, 10.4, 78.9)}, 1),
    "ws/sensing_update.wifi": ({"0": (True, 1, "no_estimate", "signal_strength_only")}, 1),
    "real/sensing_update.2026-06-03": ({"1": (False, 0, 10.65, 44.5414)}, 0),
    "bfld/event.anonymous": ({"seed-01": (True, 1, None, None)}, None),
    "bfld/event.restricted": ({"seed-02": (True, 1, None, None)}, None),
} | {
    f"ws/{name}": ({}, None)
    for name in (
        "connection_established",
        "introspection",
        "pong",
        "vendor_frame.no_type_key",
        "wasm_event",
    )
}
POSES = {"B.pose_data": 2, "pose_data": 2, "pose_data.empty": 0, "pose_data.model_flag_set": 1}


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_text())


def digest(rig):
    def of(node):
        rates = [rate and (rate.bpm or rate.reason) for rate in (node.breathing, node.heart_rate)]
        if node.presence is None and any(rates):
            return None, None, *rates
        return (presence := rig.fresh(node.node_id)) and (
            presence.present,
            presence.n_persons,
            *rates,
        )

    return {node_id: of(node) for node_id, node in rig.cache.nodes.items()}


@needs_samples
def test_no_websocket_sample_is_left_out():
    names = {f"ws/{path.stem}" for path in SAMPLES.glob("ws/*.json")}
    assert names <= {*FRAMES, *(f"ws/{name}" for name in POSES)}


@needs_samples
@pytest.mark.parametrize("name", FRAMES)
async def test_frames(tmp_path, autojump_clock, name):
    nodes, skeletons = FRAMES[name]
    async with open_fed(tmp_path) as rig:
        await rig.send(sample(name))
        assert digest(rig) == nodes
        counts = [len(poses.persons) for poses in rig.cache.poses.values()]
        assert counts == ([] if skeletons is None else [skeletons])
        assert rig.falls() == name.endswith("fall")
        assert all(0 <= (n.presence.confidence or 0) <= 1 for n in rig.written if n.presence)


@needs_samples
@pytest.mark.parametrize("name", POSES)
async def test_poses(tmp_path, autojump_clock, name):
    async with open_fed(tmp_path) as rig:
        await rig.send(edge_vitals(), sample(f"ws/{name}"))
        [poses] = rig.cache.poses.values()
        shapes = [(len(person.keypoints), person.origin) for person in poses.persons]
        assert shapes == [(17, "template")] * POSES[name]
        assert poses.simulator == ("model" in name)


@needs_samples
@pytest.mark.parametrize(
    ("name", "fresh"), [("goes_offline", []), ("auto_falls_back_to_simulated", ["sim-1"])]
)
async def test_sequences(tmp_path, autojump_clock, name, fresh):
    async with open_fed(tmp_path) as rig:
        for frame in lines(SAMPLES / f"ws/sequence.{name}.jsonl"):
            await rig.hold(0.8, frame, every_s=0.8)
        assert [node_id for node_id in rig.cache.nodes if rig.fresh(node_id)] == fresh


@needs_samples
async def test_the_real_recording_is_never_stale_between_packets(tmp_path, autojump_clock):
    recording = lines(SAMPLES / "real/edge_vitals.2026-04-03.jsonl")
    async with open_fed(tmp_path) as rig:
        start = trio.current_time() - recording[0]["t"]
        for line in recording:
            await trio.sleep_until(start + line["t"])
            assert all(map(rig.fresh, rig.cache.nodes))
            await rig.send(frame := line["frame"])
            node = rig.node(str(frame["node_id"]))
            assert node.presence.present == frame["presence"]
            assert node.heart_rate.bpm == frame["heartrate_bpm"]


@needs_samples
@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("state", {"1": (False, 0, EMPTY, EMPTY), "2": (False, 0, None, None)}),
        ("B.state_and_primitives", {"1": (True, None, None, 71.9)}),
        ("never_emitted.primitives", {"1": None}),
        ("discovery", {}),
        ("phantom_device", {}),
        ("bfld.class2_anonymous", {"seed-01": (True, 1, None, None)}),
        ("bfld.class3_restricted", {"seed-02": (True, 1, None, None)}),
    ],
)
async def test_mqtt(tmp_path, autojump_clock, name, nodes):
    async with open_fed(tmp_path) as rig:
        for line in lines(SAMPLES / f"mqtt/{name}.jsonl"):
            payload = line["payload"].replace("2026-07-29T08:00:00.123", "2027-01-15T12:00:00.000")
            await rig.publish(line["topic"], payload)
        await rig.deliver(rig.messages.scans.overdue(trio.current_time() + 1))
        assert digest(rig) == nodes
        if name.startswith("B."):
            assert (rig.falls(), rig.state("room_active").source) == (1, "upstream")
        if name.startswith("never"):
            assert [s.active for s in rig.view().primitives.values()][6:] == [1, 0, 1, 1]
        if name.startswith("bfld"):
            assert rig.written[-1].bfld.privacy_class == int(name[10])


@needs_samples
async def test_rest():
    with FakeUpstream() as upstream:
        async with open_http_client(30) as client:

            async def ask(fetch, path, name, *token):
                upstream.rest[path] = sample(f"rest/{name}")
                return await fetch(client, upstream.url, *token)

            for name in ("health", "B.health"):
                assert (await ask(rest.fetch_health, "/health", name)).source == "esp32"
            for name, status in [
                ("status", rest.Status("esp32", 2)),
                ("B.status", rest.Status("esp32", 2)),
                ("status.simulated", rest.Status("simulated")),
            ]:
                assert await ask(rest.fetch_status, "/api/v1/status", name, None) == status
            for name, signals in [
                ("nodes", {"2": -67, "1": -52, "3": -71, "4": None}),
                ("B.nodes", {"1": -52, "4": None}),
                ("nodes.simulated", {}),
            ]:
                listings = await ask(rest.fetch_nodes, "/api/v1/nodes", name, None)
                assert {node: listing.rssi for node, listing in listings.items()} == signals
            with pytest.raises(LinkError, match="not RuView"):
                await ask(rest.fetch_health, "/health", "health_live")


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("simulated", {"sim-1"}),
        ("edge", {"1": (True, 1, 15.5, 64.25), "2": (False, 0, 14.25, 72.5)}),
        ("csi", {"3"}),
    ],
)
async def test_frames_recorded_from_the_real_server(tmp_path, autojump_clock, name, nodes):
    async with open_fed(tmp_path) as rig:
        await rig.send(*(line["frame"] for line in lines(FIXTURES / f"{name}.jsonl")))
        assert all(digest(rig).values())
        assert (digest(rig) if name == "edge" else set(digest(rig))) == nodes
        assert not rig.cache.counts["malformed"]
