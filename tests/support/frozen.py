"""A bridge on the virtual clock, fed with records for its cache."""

import contextlib
import itertools
import json

import trio
import trio.testing

from ruview_actors.access.policy import POLL_INTERVAL_S
from ruview_actors.model.readings import Node, Presence, Primitive, PrimitiveState, Reading
from ruview_actors.model.times import now_ms

_STAMPS = itertools.count()


@contextlib.asynccontextmanager
async def frozen_bridge(home, clock):
    """A bridge whose time moves only by `advance`. The test itself must ask for `mock_clock`."""
    assert trio.lowlevel.current_clock() is clock
    async with home.open_bridge() as bridge:
        bridge.clock = clock
        yield bridge


async def settle():
    await trio.testing.wait_all_tasks_blocked()


async def advance(bridge, seconds):
    await settle()
    bridge.clock.jump(seconds)
    await settle()


async def reloaded(bridge):
    """Wait until an edit of the policy is in force."""
    before = bridge.policy.rules

    for _ in range(3000):
        if bridge.policy.rules is not before:
            return await settle()
        bridge.clock.jump(POLL_INTERVAL_S)
        await trio.testing.wait_all_tasks_blocked(0.01)  # the file is read in a thread
    raise AssertionError("the policy was never reloaded")


def reading(fresh_for_s=3.0):
    return {"at": trio.current_time(), "timestamp_ms": now_ms(), "fresh_for_s": fresh_for_s}


async def report(bridge, node_id="1", *, active=False, fall=False, fresh_for_s=1e6):
    """Send what ingest would of a node that publishes one primitive, and stays fresh."""
    heard = Reading(**reading(fresh_for_s) | {"timestamp_ms": now_ms() + next(_STAMPS)})
    old = bridge.cache.nodes.get(node_id)
    node = Node(
        node_id=node_id,
        server="",
        heard=heard,
        presence=Presence(
            **reading(fresh_for_s), present=True, n_persons=1, confidence=None, motion=None
        ),
        last_fall=heard if fall else old and old.last_fall,
        published={Primitive.ROOM_ACTIVE: (PrimitiveState(active, "as told"), heard.at + 1e6)},
    )
    await bridge.cache.ref.send(node)
    await settle()


class Collector:
    """A stream that keeps what it is sent."""

    def __init__(self):
        self.messages, self.closed = [], False

    def send_event(self, message, event_id=None):
        self.messages.append(json.loads(message))

    def close(self):
        self.closed = True
