"""What the frames of a WebSocket make of a node."""

import pytest
import trio

from ruview_actors.model.readings import Source
from ruview_actors.sensing.wire.frames import decode_frame
from ruview_actors.sensing.wire.values import Malformed
from tests.sensing.rig import open_fed
from tests.support.frames import (
    edge_vitals,
    fused_vitals,
    node_features,
    person,
    pose_data,
    sensing_update,
    simulated_update,
)


async def test_a_repeated_tick_refreshes_nothing(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        frame = sensing_update()
        await rig.send(frame)
        first = rig.fresh()
        await rig.hold(2, frame, every_s=0.1)
        assert rig.node().presence is first
        assert not rig.fresh()
        assert rig.cache.counts["repeats"] == 20


async def test_an_offline_frame_is_no_data_even_when_relabelled(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        frame = sensing_update()
        await rig.send(frame | {"source": "esp32:offline"}, frame)
        assert not rig.cache.nodes


async def test_a_repeat_stays_one_after_a_reconnect_but_a_restart_is_news(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        frame = sensing_update(tick=7, timestamp=100.0)
        await rig.send(frame)
        await trio.sleep(2)
        rig.stream.reconnected()
        await rig.send(frame)
        assert not rig.fresh()
        rig.stream.reconnected()
        await rig.send(sensing_update(tick=7, timestamp=200.0))
        assert rig.fresh()
        await trio.sleep(2)
        await rig.send(sensing_update(tick=1))
        assert rig.fresh()


async def test_the_first_frame_may_be_a_repeat_so_it_keeps_its_age(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.send(sensing_update(timestamp=rig.wall_ms / 1000 - 4))
        assert trio.current_time() - rig.node().presence.at == pytest.approx(4, abs=0.01)
        assert not rig.fresh()


@pytest.mark.parametrize("jump_s", [-86_400, -3, 3, 86_400])
async def test_the_servers_clock_does_not_decide_freshness(tmp_path, autojump_clock, jump_s):
    async with open_fed(tmp_path) as rig:
        await rig.send(sensing_update(timestamp=rig.wall_ms / 1000))
        await rig.hold(
            2, lambda: sensing_update(timestamp=rig.wall_ms / 1000 + jump_s), every_s=0.1
        )
        assert rig.fresh().timestamp_ms == rig.wall_ms
        await trio.sleep(1.1)
        assert not rig.fresh()


async def test_another_nodes_packets_do_not_refresh_a_dead_one(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.send(sensing_update(2))
        heard = rig.node("2").heard
        for age_ms in range(100, 8000, 100):
            await trio.sleep(0.1)
            await rig.send(sensing_update(1, others=[node_features(2, last_seen_ms=age_ms)]))
        assert rig.node("2").heard is heard
        assert rig.fresh("1")


async def test_presence_and_rates_are_the_nodes_own(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        for _ in range(5):
            await rig.send(sensing_update(1, others=[node_features(2, "absent", 20)]))
            await trio.sleep(0.02)
            empty = sensing_update(2, "absent", others=[node_features(1, last_seen_ms=20)])
            empty["vital_signs"]["breathing_rate_bpm"] = 29.0
            await rig.send(empty)
            await trio.sleep(0.02)
        assert {(n.node_id, n.presence.present) for n in rig.written} == {("1", True), ("2", False)}
        assert {n.breathing.bpm for n in rig.written if n.node_id == "1"} == {14.3}
        assert (rig.node("2").breathing.reason, rig.node("2").presence.n_persons) == (
            "nobody_present",
            0,
        )


async def test_rates_go_to_nobody_when_two_nodes_share_a_millisecond(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.send(sensing_update(1, others=[node_features(2)]))
        assert [(n.presence.present, n.breathing) for n in rig.cache.nodes.values()] == [
            (True, None)
        ] * 2


async def test_an_edge_only_node_is_not_called_absent_by_the_csi_classifier(
    tmp_path, autojump_clock
):
    async with open_fed(tmp_path) as rig:
        await rig.send(sensing_update(2, others=[node_features(1, last_seen_ms=400, edge=True)]))
        assert rig.node("1").presence is None
        await rig.hold(5, edge_vitals(1), lambda: sensing_update(1, edge=True))
        assert all(n.presence.present for n in rig.written if n.presence)
        assert rig.node().sources == (Source.EDGE,)


async def test_a_mixed_node_follows_its_firmware_until_that_falls_silent(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        for _ in range(5):
            await rig.send(edge_vitals(), sensing_update(edge=True))
            await rig.hold(1, lambda: sensing_update(1, "absent"), every_s=0.1)
        assert {(n.presence.present, n.breathing.bpm) for n in rig.written} == {(True, 14.25)}
        await rig.hold(2.5, lambda: sensing_update(1, "absent"), every_s=0.1)
        assert rig.fresh().present is False


async def test_the_pooled_head_count_is_not_given_to_each_of_two_nodes(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        other = node_features(2, last_seen_ms=9)
        await rig.send(sensing_update(others=[other], estimated_persons=2))
        assert rig.node().presence.n_persons is None
        other = node_features(2, "absent", last_seen_ms=9)
        await rig.send(sensing_update(others=[other], estimated_persons=2, persons=[person()] * 5))
        assert rig.node().presence.n_persons == 2


async def test_the_simulator_has_its_own_node(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.send(sensing_update(1, "absent"))
        real = rig.node()
        tick = simulated_update()
        await rig.send(tick, tick | {"source": "esp32:offline"}, tick | {"source": "esp32"})
        assert rig.node() is real
        assert rig.node("sim-1").simulator
        assert rig.stream.simulating
        assert rig.cache.poses_of(real).persons == ()
        assert rig.cache.poses_of(rig.node("sim-1")).persons


@pytest.mark.parametrize("name", ["simulated", "Home:offline"])
async def test_a_networks_name_is_neither_kept_nor_obeyed(tmp_path, autojump_clock, name):
    async with open_fed(tmp_path) as rig:
        await rig.send(simulated_update(source=f"wifi:{name}"))
        assert (list(rig.cache.nodes), rig.stream.source) == (["1"], "wifi")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"breathing_rate_bpm": 0.0}, "no_estimate"),
        ({"breathing_rate_bpm": None}, "withheld_upstream"),
        ({"breathing_rate_bpm": 655.35}, "implausible"),
        ({"presence": False, "n_persons": 4}, "nobody_present"),
    ],
)
async def test_a_missing_rate_has_a_reason(tmp_path, autojump_clock, changes, reason):
    async with open_fed(tmp_path) as rig:
        await rig.send(edge_vitals(**changes))
        assert (rig.node().breathing.bpm, rig.node().breathing.reason) == (None, reason)


@pytest.mark.parametrize(
    ("intervals", "fresh_for_s"),
    [
        ([0.02] * 9, 1),
        ([1.01] * 9, 3.03),
        ([10] * 9, 15),
        ([0.1, 0.9] * 5, 2.7),
        ([0.02] * 5 + [9, 0.02], 1),
        ([1] * 5 + [600], 3),
    ],
)
async def test_freshness_is_three_usual_intervals(tmp_path, autojump_clock, intervals, fresh_for_s):
    async with open_fed(tmp_path) as rig:
        for interval in (1, *intervals):
            await rig.hold(interval, edge_vitals(), every_s=interval)
        assert rig.node().presence.fresh_for_s == pytest.approx(fresh_for_s)


async def test_a_radar_node_claims_presence_only_from_its_radar(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        none = {"mmwave": {"type": 2, "targets": 0}}
        await rig.send(fused_vitals(1), fused_vitals(2, 0, **none), fused_vitals(3, 4, **none))
        verdicts = [n.presence and n.presence.present for n in map(rig.node, "123")]
        assert verdicts == [True, False, None]
        assert (rig.node().heart_rate.bpm, rig.node().heart_rate.confidence) == (68.5, 0.9)


async def test_the_window_is_bounded_and_even(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.hold(700, edge_vitals(), every_s=0.25)
        times = rig.node().breathing.window.times
        assert len(times) == pytest.approx(1200, abs=2)
        assert times[-1] - times[0] <= 600


async def test_skeletons_follow_the_nodes_presence_and_not_the_senders(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        lingering = {"edge": True, "persons": [person()]}
        await rig.send(edge_vitals(1), edge_vitals(2, presence=False))
        await rig.send(sensing_update(2, "absent", **lingering))
        assert len(rig.cache.poses["", False].persons) == 1
        await rig.send(edge_vitals(1, presence=False), sensing_update(1, "absent", **lingering))
        assert rig.cache.poses["", False].persons == ()


@pytest.mark.parametrize(("count", "kept"), [(0, 0), (5, 5), (33, 33), (5000, 133)])
async def test_any_number_of_keypoints_is_taken(tmp_path, autojump_clock, count, kept):
    async with open_fed(tmp_path) as rig:
        await rig.send(edge_vitals(), pose_data([person(count=count)]))
        assert len(rig.cache.poses["", False].persons[0].keypoints) == kept


@pytest.mark.parametrize("mark", [2, 3, "restricted", "Anonymous", "novel"])
async def test_private_keypoints_are_dropped_wherever_the_mark_is(tmp_path, autojump_clock, mark):
    one_marked = person()
    one_marked["keypoints"][0]["privacy_class"] = mark
    async with open_fed(tmp_path) as rig:
        for frame, kept in [
            (sensing_update(privacy_class=mark), 0),
            (sensing_update(persons=[person(privacy_class=mark)]), 0),
            (pose_data(privacy_class=mark), 0),
            (sensing_update(persons=[one_marked]), 16),
            (sensing_update(privacy_class=1), 17),
        ]:
            await rig.send(frame)
            assert len(rig.cache.poses["", False].persons[0].keypoints) == kept


async def test_bad_skeletons_do_not_cost_the_frame_its_presence(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.send(sensing_update(persons="wifi:HomeNet"))
        assert rig.fresh().present
        assert rig.cache.counts["malformed"] == 1


async def test_a_fall_survives_a_bad_figure_beside_it(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.send(edge_vitals(fall_detected=True, n_persons=-1, presence=None))
        assert (rig.falls(), rig.node().presence) == (1, None)
        assert rig.state("fall_risk_elevated").active


@pytest.mark.parametrize(
    "message",
    [
        "",
        "{",
        "[]",
        b"\xff",
        '{"type":"edge_vitals"}',
        '{"a":' + "[" * 100_000,
        '{"type":"\\ud800"}',
    ],
    ids=range(7),
)
def test_garbage_is_malformed(message):
    with pytest.raises(Malformed):
        decode_frame(message)
