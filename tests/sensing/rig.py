"""Sensing and the household alone: fed by hand on the virtual clock, or running its real links."""

import json
from contextlib import asynccontextmanager
from pathlib import Path
from unittest import mock

import pytest
import trio
import trio.testing

from ruview_actors.access.policy import Policy
from ruview_actors.duty.clock import Clock
from ruview_actors.household.actor import Household
from ruview_actors.household.snapshot import NodeView
from ruview_actors.model.readings import Node, Primitive
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.router import Router
from ruview_actors.sensing.links.broker import BrokerMessages
from ruview_actors.sensing.tree import sensing_tree
from ruview_actors.sensing.wire.frames import decode_frame
from ruview_actors.sensing.wire.stream import Stream
from ruview_actors.sensing.wire.topics import parse_topic
from ruview_actors.settings.resolved import load_settings
from supervisors import Child, Supervisor, open_tree

SAMPLES = Path(__file__).parents[3] / "shared" / "upstream" / "samples"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "upstream"
NOON_MS = 1_800_014_400_000  # 2027-01-15 12:00 UTC
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="upstream's samples are absent")


def settings_in(directory, config="", server="off", broker="off", **environment):
    (directory / "config.toml").write_text(config)
    urls = {"RUVIEW_SENSING_SERVER_URL": server, "RUVIEW_MQTT_URL": broker}
    return load_settings({"RUVIEW_HOME": str(directory), **urls, **environment})


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Running:
    def __init__(self, settings):
        self.cache, self.policy = Cache(), Policy(settings)
        self.household = Household(settings, self.cache, self.policy, lambda *_: None)
        self.crashes = []
        self.written = []  # every Node record, in order
        self.views = []  # and every NodeView whose primitives changed

    def node(self, node_id="1"):
        return self.cache.nodes.get(node_id)

    def fresh(self, node_id="1", field="presence"):
        """The reading if it is fresh now, and otherwise None."""
        reading = getattr(self.node(node_id), field, None)
        return reading if reading and reading.is_fresh(trio.current_time()) else None

    def view(self, node_id="1"):
        return self.household.snapshot(trio.current_time()).nodes[node_id]

    def state(self, primitive, node_id="1"):
        return self.view(node_id).primitives[Primitive(primitive)]

    def link(self, kind="server", name=""):
        return self.cache.upstreams.get((kind, name))

    def falls(self, node_id="1"):
        records = (node for node in self.written if node.node_id == node_id and node.last_fall)
        return len({id(node.last_fall) for node in records})

    @asynccontextmanager
    async def run(self, *children):
        def note(event):
            if event.kind == "crashed":
                self.crashes.append(event)

        root = Supervisor(
            "root", [self.cache.child(), self.household.child(), *children], max_restarts=100
        )
        with (
            self.cache.changes.listening(Node, lambda _, node: self.written.append(node)),
            self.household.changes.listening(NodeView, lambda _, view: self.views.append(view)),
        ):
            async with open_tree(root, on_event=note) as self.tree:
                yield self
        assert not self.crashes


def open_sensing(settings):
    """A test that means to crash an actor clears `crashes`."""
    running = Running(settings)
    clock = Clock(settings.home)
    return running.run(sensing_tree(settings, running.cache, running.policy, clock, lambda: None))


class Fed(Running):
    """Real ingest actors with no link. The wall clock starts at NOON_MS."""

    def __init__(self, settings):
        super().__init__(settings)
        self.router = Router(settings, self.cache, self.policy)
        self.stream = Stream(self.cache.counts)
        self.messages = BrokerMessages(70)
        self._clock = trio.lowlevel.current_clock()
        self._started_at = trio.current_time()

    def wall_s(self):
        return NOON_MS / 1000 + self._clock.current_time() - self._started_at

    @property
    def wall_ms(self):
        return round(self.wall_s() * 1000)

    def read(self, frame):
        decoded = decode_frame(frame if isinstance(frame, str | bytes) else json.dumps(frame))
        return self.stream.read(decoded, trio.current_time(), self.wall_ms) if decoded else []

    async def deliver(self, news):
        for seen in news:
            await self.router.deliver("", seen)
        await trio.testing.wait_all_tasks_blocked()

    async def send(self, *frames):
        await self.deliver([seen for frame in frames for seen in self.read(frame)])

    async def publish(self, topic, payload, retain=False, qos=0):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        if parsed := parse_topic(topic, "homeassistant"):
            now = trio.current_time()
            news = self.messages.read(parsed, payload.encode(), retain, now, self.wall_ms)
            await self.deliver(news)

    async def hold(self, seconds, *frames, every_s=1):
        """Send edge frames, or what a function returns, at an interval."""
        for _ in range(round(seconds / every_s)):
            await trio.sleep(every_s)
            await self.send(*(frame() if callable(frame) else frame for frame in frames))


@asynccontextmanager
async def open_fed(directory, config=""):
    fed = Fed(settings_in(directory, config))
    with mock.patch("time.time", fed.wall_s):
        async with fed.run(fed.router.supervisor, Child("falls", fed.router.see_falls_through)):
            yield fed
