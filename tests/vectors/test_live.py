import random

import pytest
from msgspec.structs import replace

from ruview_actors.vectors.live import LivePoses
from tests.support.upstream import until
from tests.vectors.poses import frame, keypoints


@pytest.fixture
def live():
    return LivePoses()


def a_round(live, *records):
    for record in records:
        live.notice(None, record)
    return [entry.vector_id for node_id in live.round() for entry in live.take(node_id)]


def test_a_round_takes_each_person_of_the_newest_frame(live):
    assert a_round(live, frame(1), frame(2, 3, timestamp_ms=7)) == ["1:0:7", "1:1:7"]
    assert a_round(live) == []


def test_a_person_standing_still_is_kept_once(live):
    rng, still = random.Random(0), keypoints(1)
    swaying = (tuple(replace(k, x=k.x + rng.gauss(0, 1)) for k in still) for _ in range(3000))
    assert [kept for skeleton in swaying for kept in a_round(live, frame(skeleton))] == ["1:0:1000"]


def test_what_is_no_skeleton_is_skipped(live):
    assert a_round(live, frame((), keypoints(1)[:5], 2)) == ["1:2:1000"]


def test_the_nodes_of_a_large_fleet_take_turns(live):
    fleet = [frame(1, node_id=str(number)) for number in range(40)]
    rounds = [a_round(live, *fleet) for _ in range(3)]
    assert list(map(len, rounds)) == [16, 16, 8]


async def test_nothing_seen_during_a_pause_is_kept(home, opened):
    async with opened() as agent:
        policy = agent.bridge.policy
        home.pause()
        await until(lambda: policy.rules.paused)
        agent.cache.write(frame(1, node_id="2"))
        home.pause(False)
        await until(lambda: not policy.rules.paused)
        after = await agent.see(2)
        assert await agent.search() == [after]
