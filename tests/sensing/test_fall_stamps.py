"""A fall is stamped by the server's clock, so that bridges on several machines name it alike."""

import pytest
import trio

from tests.sensing.rig import open_fed
from tests.support.frames import edge_vitals, entity_topic, sensing_update, stamped

SERVER_S = 1_700_000_000.25  # years from the bridge's clock


@pytest.mark.parametrize(("age_s", "is_the_servers"), [(1, True), (5, False)])
async def test_by_the_update_just_before_it(tmp_path, autojump_clock, age_s, is_the_servers):
    async with open_fed(tmp_path) as fed:
        await fed.send(sensing_update(2, timestamp=SERVER_S))
        await trio.sleep(age_s)
        await fed.send(edge_vitals(1, fall_detected=True))
        expected_ms = SERVER_S * 1000 if is_the_servers else fed.wall_ms
        assert fed.node().last_fall.timestamp_ms == expected_ms
        assert fed.view().last_fall_ms == pytest.approx(fed.wall_ms, abs=1)

        await trio.sleep(1)
        await fed.send(edge_vitals(1, fall_detected=True))
        assert fed.node().last_fall.timestamp_ms == fed.wall_ms


@pytest.mark.parametrize("ts", [SERVER_S, 1e308, -1])
async def test_by_its_time_on_mqtt(tmp_path, autojump_clock, ts):
    async with open_fed(tmp_path) as fed:
        payload = stamped(SERVER_S, event_type="fall_detected") | {"ts": ts}
        await fed.publish(entity_topic("fall"), payload)
        assert fed.node().last_fall.timestamp_ms == (ts * 1000 if ts == SERVER_S else fed.wall_ms)
