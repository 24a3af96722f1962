"""Subscriptions read by long poll, on the virtual clock."""

import contextlib

import pytest
import trio

from ruview_actors.model.errors import Refusal
from ruview_actors.model.readings import Keypoint, Person, Poses
from ruview_actors.sessions.subscription import CAPACITY
from tests.support.frozen import advance, frozen_bridge, reading, reloaded, report, settle


@pytest.fixture
def watching(home, mock_clock):
    home.grant("local", "subscribe", "pose")

    @contextlib.asynccontextmanager
    async def subscribed(tool="primitives.subscribe", duration_s=600, **arguments):
        async with frozen_bridge(home, mock_clock) as bridge, trio.open_nursery() as nursery:
            await report(bridge)
            started = await bridge.call(tool, {"duration_s": duration_s, **arguments})
            yield Watcher(bridge, nursery, started)
            nursery.cancel_scope.cancel()

    return subscribed


class Watcher:
    def __init__(self, bridge, nursery, started):
        self.bridge, self.started, self._nursery = bridge, started, nursery
        self.id = started["subscription_id"]

    async def next(self, agent="local", **arguments):
        arguments = {"subscription_id": self.id, "wait_s": 0, **arguments}
        return await self.bridge.call("subscription.next", arguments, agent=agent)

    async def poll(self, wait_s=None):
        """Start a long poll. The list gets its page, or its refusal."""
        outcomes = []

        async def wait():
            try:
                outcomes.append(await self.next(wait_s=wait_s))
            except Refusal as refusal:
                outcomes.append(refusal)

        self._nursery.start_soon(wait)
        await settle()
        return outcomes


def show(bridge, x=None):
    persons = () if x is None else (Person(1, 0.9, (Keypoint("nose", x, 1, 0, 0),), "template"),)
    bridge.cache.write(
        Poses(server="", simulator=False, node_id="1", persons=persons, confidence=1, **reading())
    )


async def test_a_long_poll_returns_on_the_first_event_and_consumes_nothing(watching, mock_clock):
    async with watching() as watcher:
        waiting = await watcher.poll()
        assert waiting == []
        await report(watcher.bridge, fall=True)
        await settle()
        assert [event["type"] for event in waiting[0]["events"]] == ["fall", "primitive"]
        assert await watcher.next() == waiting[0]
        assert (await watcher.next(cursor=waiting[0]["next_cursor"]))["events"] == []


@pytest.mark.parametrize(("asked", "waited"), [(None, 25), (3, 3), (500, 50)])
async def test_a_quiet_long_poll_is_an_empty_success(watching, mock_clock, asked, waited):
    async with watching() as watcher:
        waiting = await watcher.poll(asked)
        await advance(watcher.bridge, waited - 0.1)
        assert waiting == []
        await advance(watcher.bridge, 0.2)
        assert (waiting[0]["events"], waiting[0]["ended"]) == ([], None)


async def test_a_filter_keeps_falls_with_the_fall_primitive(watching, mock_clock):
    async with watching(primitive="fall_risk_elevated") as watcher:
        await report(watcher.bridge, active=True, fall=True)
        fall, risk = (await watcher.next())["events"]
        assert (fall["type"], risk["primitive"]) == ("fall", "fall_risk_elevated")
        assert fall["event_id"] == risk["event_id"]


async def test_every_state_change_is_delivered_or_counted_as_dropped(watching, mock_clock):
    async with watching() as watcher:
        for number in range(CAPACITY + 44):
            await report(watcher.bridge, active=number % 2 == 0)
        cursor, events, dropped = 0, [], 0
        while (page := await watcher.next(cursor=cursor))["events"]:
            cursor, dropped = page["next_cursor"], dropped + page["dropped"]
            events += page["events"]
        assert (len(events), dropped) == (CAPACITY, 44)
        assert events[-1]["active"] is False


async def test_pose_frames_are_coalesced_but_a_visit_between_polls_is_kept(watching, mock_clock):
    async with watching("pose.subscribe") as watcher:
        for x in (None, 1, 2, 3, None, None, 4, 5, 6):
            show(watcher.bridge, x)
        page = await watcher.next()
        seen = [[p["keypoints"][0]["x"] for p in event["persons"]] for event in page["events"]]
        assert seen == [[1], [], [4], [6]]
        assert page["dropped"] == 5


async def test_the_policy_caps_the_duration_and_the_policy_tool_agrees(watching, mock_clock):
    async with watching(duration_s=86_400) as watcher:
        assert watcher.started["expires_at"] - watcher.started["started_at"] == 3_600_000
        question = {"topic": "primitives", "duration_s": 86_400}
        verdict = await watcher.bridge.call("policy.can_subscribe", question)
        assert (verdict["allowed"], verdict["max_duration_s"]) == (True, 3600)


async def test_expiry_ends_a_waiting_call_and_then_the_handle(watching, mock_clock):
    async with watching(duration_s=10) as watcher:
        waiting = await watcher.poll()
        await advance(watcher.bridge, 10.1)
        assert waiting[0]["ended"] == "expired"
        with pytest.raises(Refusal, match="no such subscription"):
            await watcher.next()


async def test_a_fall_just_before_expiry_can_still_be_read_for_a_minute(watching, mock_clock):
    async with watching(duration_s=10) as watcher:
        await report(watcher.bridge, fall=True)
        await advance(watcher.bridge, 11)
        await report(watcher.bridge, fall=True)
        page = await watcher.next()
        assert (len(page["events"]), page["ended"]) == (2, "expired")
        await advance(watcher.bridge, 61)
        assert watcher.bridge.subscriptions.quota.used == 0


async def test_a_foreign_handle_looks_like_an_unknown_one(watching, mock_clock):
    async with watching() as watcher:
        with pytest.raises(Refusal) as foreign:
            await watcher.next(agent="other")
        await watcher.bridge.call("subscription.cancel", {"subscription_id": watcher.id})
        with pytest.raises(Refusal) as cancelled:
            await watcher.next()
        assert foreign.value.code == "UNKNOWN_SUBSCRIPTION"
        assert foreign.value.message == cancelled.value.message


async def test_revocation_refuses_a_waiting_call_and_ends_the_subscription(
    home, watching, mock_clock
):
    async with watching() as watcher:
        waiting = await watcher.poll(50)
        home.revoke("local", "primitives")
        await reloaded(watcher.bridge)
        assert waiting[0].code == "POLICY_DENIED"
        assert watcher.bridge.subscriptions.quota.used == 0


async def test_a_subscription_ends_with_its_idle_session_unless_a_call_waits(
    home, watching, mock_clock
):
    home.configure("[limits]\nsession_ttl_s = 20")
    async with watching() as watcher:
        waiting = await watcher.poll(50)
        await advance(watcher.bridge, 50.1)
        assert waiting[0]["ended"] is None
        await advance(watcher.bridge, 20.1)
        assert watcher.bridge.subscriptions.quota.used == 0


async def test_a_fleet_subscription_follows_new_nodes_but_only_granted_ones(
    home, watching, mock_clock
):
    home.grant("local", "fleet", nodes=["1", "2"])
    async with watching() as watcher:
        for node_id in "23":
            await report(watcher.bridge, node_id, fall=True)
        page = await watcher.next()
        assert watcher.started["node_id"] is None
        assert ({event["node_id"] for event in page["events"]}, page["dropped"]) == ({"2"}, 0)


async def test_without_fleet_several_nodes_need_a_name(watching, mock_clock):
    async with watching() as watcher:
        await report(watcher.bridge, "2")
        with pytest.raises(Refusal, match="Give node_id, one of: 1, 2"):
            await watcher.bridge.call("primitives.subscribe", {"duration_s": 5})
        question = {"topic": "primitives", "duration_s": 5}
        assert not (await watcher.bridge.call("policy.can_subscribe", question))["allowed"]


async def test_subscribing_says_when_a_node_could_not_tell(watching, mock_clock):
    async with watching() as watcher:
        assert "no ability to report a fall: 1" in watcher.started["caveats"][0]
        await report(watcher.bridge, fall=True, fresh_for_s=3)
        again = {"duration_s": 5}
        assert (await watcher.bridge.call("primitives.subscribe", again))["caveats"] == []
        await advance(watcher.bridge, 4)
        later = await watcher.bridge.call("primitives.subscribe", again)
        assert later["caveats"] == ["These nodes are silent now: 1."]


async def test_subscriptions_are_capped_for_each_agent(home, watching, mock_clock):
    home.configure("[limits]\nsubscriptions_per_agent = 1")
    home.grant("other", "subscribe")
    async with watching() as watcher:
        with pytest.raises(Refusal, match="limit is 1 for one agent"):
            await watcher.bridge.call("primitives.subscribe", {"duration_s": 5})
        assert await watcher.bridge.call("primitives.subscribe", {"duration_s": 5}, agent="other")


async def test_a_callback_keeps_its_subscription_for_as_long_as_was_promised(
    home, watching, mock_clock, webhook
):
    home.configure(f'[callbacks]\nallowed = ["{webhook.url}"]\nsecret = "s"')
    async with watching(duration_s=3600, callback_url=webhook.url) as watcher:
        await advance(watcher.bridge, 3599)
        assert watcher.bridge.subscriptions.quota.used == 1
        assert (await watcher.next())["ended"] is None
