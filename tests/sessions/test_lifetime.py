import gc
from contextlib import closing

import pytest
import trio

from ruview_actors.access import edits
from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.model.errors import Refusal
from ruview_actors.sessions.follower import Follower
from ruview_actors.sessions.registry import ABANDONED_AFTER_S
from tests.support.clients import HttpClient
from tests.support.frames import edge_vitals
from tests.support.frozen import advance, frozen_bridge, reloaded, settle
from tests.support.upstream import until, wait_for

CARER, SWARM = Identity("carer", LOCAL), Identity("swarm", LOCAL)


async def test_a_session_ends_after_its_idle_time_counted_from_the_last_call(home, mock_clock):
    async with frozen_bridge(home, mock_clock) as bridge:
        session = bridge.sessions.of_agent(CARER)
        await advance(bridge, 1799)
        await bridge.call("node.list", agent="carer")
        await advance(bridge, 1799)
        assert not session.closed
        await advance(bridge, 2)
        assert session.closed
        assert len(bridge.sessions) == 0


async def test_a_hold_keeps_a_session_alive_and_its_release_restarts_the_count(home, mock_clock):
    async with frozen_bridge(home, mock_clock) as bridge:
        session = bridge.sessions.open(CARER)
        with session.held():
            await advance(bridge, 10_000)
        await advance(bridge, 1799)
        assert not session.closed
        await advance(bridge, 2)
        assert session.closed


async def test_a_session_is_useless_to_another_agent(home):
    async with home.open_bridge() as bridge:
        sessions = bridge.sessions
        session = sessions.open(CARER)
        assert sessions.find(session.key, CARER) is session
        assert sessions.find(session.key, SWARM) is None


async def test_at_its_cap_an_agent_loses_its_longest_idle_session_that_is_not_held(
    home, mock_clock
):
    home.configure("[limits]\nsessions_per_agent = 3")
    async with frozen_bridge(home, mock_clock) as bridge:
        sessions = bridge.sessions
        other = sessions.open(CARER)
        held, touched, idle = (sessions.open(SWARM) for _ in range(3))
        with held.held():
            touched.touch(mock_clock.current_time())
            sessions.open(SWARM)
            assert [s.closed for s in (other, held, touched, idle)] == [False, False, False, True]


async def test_at_the_total_cap_only_an_abandoned_session_of_another_agent_gives_way(
    home, mock_clock
):
    home.configure("[limits]\nsessions = 2")
    async with frozen_bridge(home, mock_clock) as bridge:
        sessions = bridge.sessions
        first, second = sessions.open(SWARM), sessions.open(SWARM)
        with pytest.raises(Refusal, match="Too many sessions"):
            sessions.open(CARER)
        await advance(bridge, ABANDONED_AFTER_S + 1)
        sessions.open(CARER)
        assert (first.closed, second.closed) == (True, False)


async def test_revoking_a_token_ends_its_sessions_only(home, mock_clock):
    tokens = [home.token(agent).encode() for agent in ("carer", "swarm")]
    async with frozen_bridge(home, mock_clock) as bridge:
        carer, swarm = (bridge.sessions.open(bridge.policy.rules.identify(t)) for t in tokens)
        home.edit(lambda document: edits.revoke_tokens(document, "swarm"))
        await reloaded(bridge)
        assert (carer.closed, swarm.closed) == (False, True)


async def test_abandoned_sessions_are_reaped_with_memory_flat_over_rounds(home, mock_clock):
    live_objects = []
    async with frozen_bridge(home, mock_clock) as bridge:
        for _ in range(3):
            for _ in range(5000):
                bridge.sessions.open(SWARM)
            await settle()
            assert len(bridge.sessions) == 5000
            await advance(bridge, 1801)
            assert len(bridge.sessions) == 0
            gc.collect()
            live_objects.append(len(gc.get_objects()))
    assert live_objects[2] - live_objects[0] < 1000


async def test_ended_subscriptions_leave_no_cycle_for_the_collector(home, upstream):
    home.grant("anonymous", "all")
    upstream.stream(lambda: edge_vitals(1, fall_detected=True))

    def followers():
        return sum(Follower in type(each).__mro__ for each in gc.get_objects())

    def visit(url):
        with closing(HttpClient(f"{url}/mcp", None, "2025-11-25")) as client:
            wait_for(lambda: client.attempt("presence.now", max_age_ms=60_000).get("ok"))
            client.rpc("resources/subscribe", uri="ruview://nodes/1/vitals/latest")
            handle = client.call("primitives.subscribe", duration_s=60)["subscription_id"]
            home.grant("anonymous", "all", "pause")
            wait_for(lambda: "error" not in client.attempt("policy.pause"))
            client.call("policy.resume")
            assert client.call("subscription.next", subscription_id=handle)["events"]
            assert followers() == 2
            client.http("DELETE")

    gc.collect()
    gc.disable()
    try:
        async with home.open_server() as (_, url):
            await trio.to_thread.run_sync(visit, url)
            await until(lambda: not followers(), 5)
    finally:
        gc.enable()
