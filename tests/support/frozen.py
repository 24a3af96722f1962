"""A bridge on the virtual clock, fed by writing to its cache."""

import contextlib
import json

import trio
import trio.testing

from ruview_actors.access.policy import POLL_INTERVAL_S
from ruview_actors.model.readings import Node, Presence, Primitive, PrimitiveState, Reading
from ruview_actors.model.times import now_ms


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
    before = bridge.services.policy.rules

    for _ in range(3000):
        if bridge.services.policy.rules is not before:
            return await settle()
        bridge.clock.jump(POLL_INTERVAL_S)
        await trio.testing.wait_all_tasks_blocked(0.01)  # the file is read in a thread
    raise AssertionError("the policy was never reloaded")


def reading():
    return {"at": trio.current_time(), "timestamp_ms": now_ms(), "fresh_for_s": 3.0}


def report(bridge, node_id="1", *, active=False, fall=False):
    """Write what ingest would: a node that is present, with one primitive on or off."""
    presence = Presence(present=True, n_persons=1, confidence=None, motion=active, **reading())
    old = bridge.services.cache.nodes.get(node_id)
    bridge.services.cache.write(
        Node(
            node_id=node_id,
            server="",
            heard=presence,
            presence=presence,
            last_fall=Reading(**reading()) if fall else old and old.last_fall,
            primitives={Primitive.ROOM_ACTIVE: PrimitiveState(active, "as told")},
        )
    )


class Collector:
    """A stream that keeps what it is sent."""

    def __init__(self):
        self.messages, self.closed = [], False

    def send_event(self, message, event_id=None):
        self.messages.append(json.loads(message))

    def close(self):
        self.closed = True
