"""The ingest actors: overload, crashes and silence."""

import pytest
import trio

from ruview_actors.sensing.ingest.merge import Merger
from tests.sensing.rig import open_fed
from tests.support.frames import bfld_update, edge_vitals


async def test_configured_nodes_are_known_before_they_report(tmp_path, autojump_clock):
    config = '[nodes.4]\nname = "hall"\n[rooms.bath]\nnodes = ["5"]'
    async with open_fed(tmp_path, config) as rig:
        await trio.sleep(0.01)
        assert {(n.node_id, n.heard) for n in rig.written} == {("4", None), ("5", None)}
        assert rig.state("room_active", "4").active is None


async def test_only_changes_of_primitives_are_published(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.hold(20, edge_vitals(heartrate_bpm=0))
        rig.views.clear()
        await rig.hold(20, edge_vitals(heartrate_bpm=0))
        assert rig.views == []
        await trio.sleep(3600)
        assert len(rig.views) == 1
        assert {state.active for state in rig.view().primitives.values()} == {None}
        await rig.send(edge_vitals(motion=True))
        assert rig.state("room_active").active


async def test_overload_coalesces_frames_but_no_fall_or_change_of_presence(
    tmp_path, autojump_clock
):
    frames = [edge_vitals(fall_detected=i % 97 == 0, presence=i != 1234) for i in range(5000)]
    async with open_fed(tmp_path) as rig:
        await rig.send(*frames)
        assert rig.falls() == 52
        assert [node.presence.present for node in rig.written].count(False) == 1
        assert len(rig.written) < 200
        assert rig.cache.counts["coalesced"] == 5000 - len(rig.written)


@pytest.mark.parametrize("victim", ["ingest/1", "ingest", "cache", "falls", "household"])
async def test_a_fall_in_flight_outlives_a_crash(tmp_path, autojump_clock, victim):
    async with open_fed(tmp_path) as rig:
        await rig.hold(3, edge_vitals())
        await rig.router.deliver("", *rig.read(edge_vitals(fall_detected=True)))
        rig.tree.kill(victim)
        await rig.hold(3, edge_vitals())
        assert rig.falls() == 1
        assert rig.fresh()
        assert rig.state("fall_risk_elevated").active
        rig.crashes.clear()


async def test_a_silent_node_turns_unavailable_even_if_its_supervisor_crashed(
    tmp_path, autojump_clock
):
    async with open_fed(tmp_path) as rig:
        await rig.hold(3, edge_vitals(motion=True))
        rig.tree.kill("ingest")
        await trio.sleep(4)
        assert rig.state("room_active").active is None
        rig.crashes.clear()


async def test_a_frame_that_crashes_one_node_leaves_the_others_alone(
    tmp_path, autojump_clock, monkeypatch
):
    observe = Merger.observe

    def fragile(self, seen):
        assert seen.rssi != -66
        return observe(self, seen)

    monkeypatch.setattr(Merger, "observe", fragile)
    async with open_fed(tmp_path) as rig:
        await rig.hold(5, edge_vitals(1, rssi=-66), edge_vitals(2), every_s=0.1)
        assert {event.path for event in rig.crashes} == {"ingest/1"}
        assert rig.fresh("2")
        await rig.send(edge_vitals(1, rssi=-66, fall_detected=True))
        await rig.hold(1, edge_vitals(1))
        assert rig.fresh("1")
        assert rig.falls() == 1
        rig.crashes.clear()


@pytest.mark.parametrize(
    "name",
    ["AA:BB:CC:00:11:22", "aa-bb-cc-00-11-22", "esp_aabbcc001122", "barn.1", "sim-1", "a\nb"],
)
async def test_a_bfld_source_that_names_a_mac_or_our_ids_gets_a_pseudonym(
    tmp_path, autojump_clock, name
):
    ids = []
    for home in ("one", "one", "other"):
        (tmp_path / home).mkdir(exist_ok=True)
        async with open_fed(tmp_path / home) as rig:
            await rig.send(bfld_update(name))
            ids += rig.cache.nodes
    assert all(node_id.startswith("bfld-") for node_id in ids)
    assert ids[0] == ids[1] != ids[2]
