"""What MQTT messages make of a node."""

import pytest
import trio

from tests.sensing.rig import open_fed
from tests.support.frames import edge_vitals, entity_topic, stamped

LATER = "wifi-densepose-0a1b2c3d"


async def report(rig, seconds, presence="ON", unix_s=None, **where):
    for _ in range(seconds):
        await trio.sleep(1)
        at = unix_s or rig.wall_ms / 1000
        if presence:
            await rig.publish(entity_topic("presence", **where), presence)
        await rig.publish(entity_topic("person_count", **where), stamped(at, n_persons=4))
        await rig.publish(entity_topic("motion_level", **where), stamped(at, level_pct=100))
        await rig.publish(entity_topic("heart_rate", **where), stamped(at, bpm=71, confidence=0.5))


async def scan(rig, *, risk, **changes):
    values = {"presence": "true", "motion": "0.42", "person_count": "1", "confidence": "0.91"}
    for entity, value in (values | changes | ({"identity_risk": risk} if risk else {})).items():
        await rig.publish(f"ruview/seed/bfld/{entity}/state", value)


async def test_mqtt_alone_gives_presence_and_rates_but_no_skeleton_count(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await report(rig, 2)
        presence, rate = rig.fresh(), rig.fresh(field="heart_rate")
        assert (presence.present, presence.n_persons, presence.motion) == (True, None, None)
        assert (rate.bpm, rate.confidence) == (71, None)
        await rig.publish(entity_topic("presence"), "OFF")
        assert (rig.fresh().n_persons, rig.node().heart_rate.reason) == (0, "nobody_present")


async def test_a_verdict_that_flaps_between_nodes_is_nobodys(tmp_path, autojump_clock):
    async def copied(seconds, *words):
        for _ in range(seconds):
            for word in words:
                for node in (1, 2):
                    await rig.publish(entity_topic("presence", node), word)
            await report(rig, 1, presence=None)

    async with open_fed(tmp_path) as rig:
        await copied(8, "ON", "OFF")
        assert (rig.fresh("1"), rig.fresh("2")) == (None, None)
        await copied(5, "ON")
        assert (rig.fresh("1").present, rig.fresh("2").present) == (True, True)


async def test_a_frozen_ts_is_never_fresh(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await report(rig, 5, unix_s=1000)
        assert rig.node().heard is None
        await report(rig, 3)
        frozen_s, heard = rig.wall_ms / 1000, rig.node().heard
        await report(rig, 20, unix_s=frozen_s)
        assert rig.node().heard.at == heard.at
        assert not rig.fresh()


async def test_a_server_whose_clock_is_wrong_is_still_heard(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        for unix_s in (5000, 5001, 40):
            await report(rig, 1, unix_s=unix_s)
        assert rig.fresh().at == trio.current_time()


async def test_retained_phantom_and_foreign_topics_make_no_node(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.publish(entity_topic("presence"), "ON", retain=True)
        await rig.publish(entity_topic("presence", kind="availability"), "online", retain=True)
        await rig.publish(entity_topic("presence", kind="config"), {"object_id": "a"}, retain=True)
        await rig.publish(entity_topic("rssi"), stamped(rig.wall_ms / 1000, dbm=-5), retain=True)
        await rig.publish(entity_topic("fall"), {"event_type": "fall_detected"}, retain=True)
        await rig.publish("ruview/seed/bfld/scan_result", {"presence": True}, retain=True)
        await rig.publish("ruview/seed/bfld/availability", "online", retain=True)
        await rig.publish("homeassistant/binary_sensor/zigbee-node1/presence/state", "ON")
        await report(rig, 2, node=None)
        await report(rig, 2, node=256)
        assert not rig.cache.nodes


async def test_a_retained_presence_counts_once_its_own_device_is_live(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.publish(entity_topic("presence", client="dead"), "OFF", retain=True)
        await rig.publish(entity_topic("presence", client=LATER), "ON", retain=True)
        await report(rig, 1, presence=None, client=LATER)
        assert (rig.fresh().present, rig.fresh().motion) == (True, True)
        await rig.publish(entity_topic("presence", 1, "availability", client=LATER), "offline")
        await report(rig, 4, presence=None, client=LATER)
        assert not rig.fresh()
        assert rig.node().device.available is False


async def test_a_node_keeps_its_id_when_the_client_id_changes(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        for client, word in (("wifi-densepose-1", "ON"), ("wifi-densepose-2", "OFF")):
            topic = entity_topic("presence", kind="config", client=client)
            await rig.publish(topic, {"object_id": f"X_{client}"}, retain=True)
            await report(rig, 2, word, client=client)
        assert list(rig.cache.nodes) == ["1"]
        assert rig.fresh().present is False
        assert rig.node().device.entity_ids == {"presence": "binary_sensor.x_wifi_densepose_2"}


@pytest.mark.parametrize(
    ("slug", "payload", "primitive", "score"),
    [
        ("no_movement", "ON", "no_movement", None),
        ("no_movement_safety", {"state": "ON", "confidence": 0.8}, "no_movement", 0.8),
        (
            "elderly_inactivity",
            {"state": True, "explanation": ["hr=131"]},
            "elderly_inactivity_anomaly",
            None,
        ),
        ("fall_risk_elevated", {"score": 71}, "fall_risk_elevated", 71),
        ("bed_exit", {"event_type": "bed_exit"}, "bed_exit", None),
    ],
)
async def test_upstreams_state_wins_until_it_lapses(
    tmp_path, autojump_clock, slug, payload, primitive, score
):
    async with open_fed(tmp_path) as rig:
        await rig.send(edge_vitals())
        await rig.publish(entity_topic(slug), payload, retain=True)
        assert not rig.state(primitive).active
        await rig.publish(entity_topic(slug), payload)
        state = rig.state(primitive)
        assert (state.active, state.source, state.score) == (True, "upstream", score)
        assert "131" not in state.explanation
        await rig.hold(151, edge_vitals())
        assert rig.state(primitive).source == "derived"


async def test_an_offline_primitive_is_withdrawn_at_once(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await rig.send(edge_vitals())
        await rig.publish(entity_topic("room_active"), "ON")
        await rig.publish(entity_topic("room_active", kind="availability"), "offline")
        assert rig.state("room_active").source == "derived"


async def test_upstreams_low_score_does_not_hide_a_fall(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        fall = stamped(5, event_type="fall_detected")
        await rig.publish(entity_topic("fall"), fall)
        await rig.publish(entity_topic("fall"), fall)
        await rig.publish(entity_topic("fall_risk_elevated"), {"score": 12.5})
        assert (rig.falls(), rig.state("fall_risk_elevated").active) == (1, True)


async def test_a_scans_class_is_inferred_and_an_old_risk_is_not_kept(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as rig:
        await scan(rig, risk="0.18", zone_activity='"hall"')
        first = rig.node("seed").bfld
        assert (first.privacy_class, first.identity_risk_score, first.n_frames) == (2, 0.18, 1)
        assert first.zone_activity == "hall"
        await scan(rig, risk=None, zone_activity='"aa:bb:cc:dd:ee:ff"')
        assert rig.node("seed").bfld is first
        await trio.sleep(0.3)
        await rig.deliver(rig.messages.scans.overdue(trio.current_time()))
        last = rig.node("seed").bfld
        assert (last.privacy_class, last.identity_risk_score, last.n_frames) == (3, None, 2)
        assert (last.class_inferred, last.zone_activity) == (True, None)


async def test_a_scan_result_is_taken_once_and_class_3_loses_its_risk(tmp_path, autojump_clock):
    result = {"identity_risk_score": 0.4, "privacy_class": 3, "n_frames": 90, "timestamp_ms": 5}
    async with open_fed(tmp_path) as rig:
        for _ in range(2):
            await rig.publish("ruview/seed/bfld/scan_result", result)
        [node] = rig.written
        assert (node.bfld.identity_risk_score, node.bfld.n_frames) == (None, 90)
        assert not node.bfld.class_inferred
