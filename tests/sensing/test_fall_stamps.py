"""A fall is stamped by the server's clock, so that bridges on several machines name it alike."""

import pytest
import trio

from tests.sensing.rig import open_fed
from tests.support.frames import edge_vitals, entity_topic, sensing_update, stamped

SERVER_S = 1_700_000_000.25  # years from the bridge's clock


async def test_by_the_update_just_before_it(tmp_path, autojump_clock):
    async with open_fed(tmp_path) as fed:

        async def stamp_after(server_s):
            await fed.send(sensing_update(1, edge=True, timestamp=server_s))
            await trio.sleep(20)
            await fed.send(edge_vitals(1, fall_detected=True))
            assert fed.view().last_fall_ms == pytest.approx(fed.wall_ms, abs=1)
            return fed.node().last_fall.timestamp_ms

        assert await stamp_after(SERVER_S) == SERVER_S * 1000
        assert await stamp_after(SERVER_S + 1) == fed.wall_ms  # it was silent since the last fall
        assert await stamp_after(SERVER_S + 40) == (SERVER_S + 40) * 1000


@pytest.mark.parametrize("ts", [SERVER_S, 1e308, -1])
async def test_by_its_time_on_mqtt(tmp_path, autojump_clock, ts):
    async with open_fed(tmp_path) as fed:
        payload = stamped(SERVER_S, event_type="fall_detected") | {"ts": ts}
        await fed.publish(entity_topic("fall"), payload)
        assert fed.node().last_fall.timestamp_ms == (ts * 1000 if ts == SERVER_S else fed.wall_ms)
