"""Several bridges on one home. The locks and the file do not care that they share a process."""

from contextlib import AsyncExitStack

import trio

from ruview_actors.history.writer import Role
from ruview_actors.model.nodes import ALL_NODES
from ruview_actors.model.times import now_ms
from tests.support.rig import open_rig


def feed_all(rigs, *arguments, **options):
    for rig in rigs:
        rig.feed(*arguments, **options)


async def test_one_records_and_alerts_and_all_see_the_same(tmp_path, wall, webhook):
    async with AsyncExitStack() as stack:
        rigs = [
            await stack.enter_async_context(open_rig(tmp_path, wall, webhook.rule()))
            for _ in range(3)
        ]
        first, _, last = rigs
        feed_all(rigs, "1", fall=True)
        await first.until(lambda: all(rig.open_falls() for rig in rigs), step=0.01)
        roles = [rig.history.recording().by for rig in rigs]
        assert roles == ["this_process", "another_process", "another_process"]
        (event_id,) = {fall.event_id for rig in rigs for fall in rig.open_falls()}
        await first.until(lambda: webhook.requests)
        await last.history.acknowledge(event_id, ALL_NODES, "carer", "")
        await first.until(lambda: not any(rig.open_falls() for rig in rigs), step=0.01)
        await first.until(lambda: len(webhook.alerts) == 2, step=0.01)
    told = [(alert["kind"], alert["event_id"]) for alert in webhook.alerts]
    assert told == [("fall", event_id), ("acknowledged", event_id)]


async def run_until_cancelled(tmp_path, wall, task_status):
    with trio.CancelScope() as scope:
        async with open_rig(tmp_path, wall) as rig:
            task_status.started((rig, scope))
            await trio.sleep_forever()


async def test_a_takeover_loses_nothing_and_counts_nothing_twice(tmp_path, wall, nursery):
    first, scope = await nursery.start(run_until_cancelled, tmp_path, wall)
    async with open_rig(tmp_path, wall) as second:
        both = (first, second)
        await first.run(20, lambda: feed_all(both, "1", motion=True))
        await first.run(40, lambda: feed_all(both, "1", False))
        await first.settle()
        feed_all(both, "1", fall=True)
        await first.settle()  # or the second, seeing it unstored for seconds, stores it first
        await first.run(20, lambda: feed_all(both, "1"))
        scope.cancel()
        await second.until(lambda: first.history.writer.role is not Role.LEADING)
        second.feed("1", fall=True)  # the first never hears of this one
        await second.run(40, lambda: second.feed("1"))
        await second.until(lambda: second.history.writer.role is Role.LEADING, step=0.001)
        assert await second.kinds() == ["arrived", "left", "arrived", "fall", "primitive", "fall"]
        summary = await second.summary("2027-01-10T12:00Z", "2027-01-10T12:02Z")
        (room,) = summary.rooms
        assert (room.occupied_s, room.moving_s, room.no_data_s) == (80, 20, 0)
        assert (summary.not_recording_s, summary.recording.since_ms) == (0, summary.since_ms)


async def test_a_process_that_hears_no_node_makes_way(tmp_path, wall):
    async with open_rig(tmp_path, wall) as deaf, open_rig(tmp_path, wall) as hearing:
        await deaf.settle()
        hearing.feed("1", fall=True)
        await hearing.until(
            lambda: hearing.feed("1") or hearing.history.writer.role is Role.LEADING, 0.01
        )
        assert sorted(await hearing.kinds()) == ["arrived", "fall", "primitive"]
        assert deaf.history.writer.role is Role.STANDING_BY


async def test_a_newcomer_knows_since_when_from_the_one_that_was_there(tmp_path, wall):
    async with open_rig(tmp_path, wall) as first:
        await first.run(1, lambda: first.feed("1", False))
        arrived_ms = now_ms()
        await first.run(100, lambda: first.feed("1"))
        await first.settle()
        async with open_rig(tmp_path, wall) as second:
            second.feed("1")
            assert ((await second.room("1")).since_ms, (await second.room("1")).since_exact) == (
                arrived_ms,
                True,
            )


async def test_a_process_says_when_nothing_was_recording(tmp_path, wall):
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(60, lambda: rig.feed("1"))
    wall.jump(3600)
    async with open_rig(tmp_path, wall) as rig:
        await rig.run(60, lambda: rig.feed("1"))
        summary = await rig.summary("2027-01-10T12:00Z")
    assert "from 2027-01-10T12:01:00.000Z until 2027-01-10T13:01:00.000Z" in summary.recording.note
    ((gap,),) = [room.gaps for room in summary.rooms]
    assert (gap.reason, gap.no_data_s, summary.not_recording_s) == ("not_recording", 3600, 3600)
