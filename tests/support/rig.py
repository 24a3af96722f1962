"""A whole bridge on a virtual clock. Its links read real frames, from memory and not a socket."""

import contextvars
import json
import math
import time
from contextlib import asynccontextmanager, closing
from datetime import datetime

import attrs
import msgspec
import trio
import trio.testing

from ruview_actors.bridge import open_bridge
from ruview_actors.history.journal import Selection
from ruview_actors.history.minutes import Figure
from ruview_actors.history.store import Store
from ruview_actors.history.summary import SummaryRequest, summarise
from ruview_actors.history.writer import Role
from ruview_actors.model.nodes import ALL_NODES, NodeFilter, NodeId
from ruview_actors.model.readings import Node, Presence, Rate, Reading
from ruview_actors.model.times import now_ms
from ruview_actors.network.failures import LinkError
from ruview_actors.settings.layout import visible_rooms
from ruview_actors.settings.resolved import load_settings
from tests.support.frames import edge_vitals

DEADLINE_S = 60
_STALLED_S = 3
DATABASE = {}  # set by the fixture `on_both`
EVERYTHING = {"everyone": [{"scopes": ["all"]}]}


def environment(directory):
    return {
        "RUVIEW_HOME": str(directory),
        "RUVIEW_SENSING_SERVER_URL": "http://line.invalid",
        "RUVIEW_MQTT_URL": "off",
        **DATABASE,
    }


def settings_for(directory, config=""):
    directory.mkdir(exist_ok=True)
    (directory / "config.toml").write_text(config)
    settings = load_settings(environment(directory))
    # The policy stays a file: no database could confirm it as fast as virtual time passes.
    return attrs.evolve(settings, home=attrs.evolve(settings.home, config_url=None))


def grant_all(directory):
    directory.mkdir(exist_ok=True)
    (directory / "policy.json").write_text(json.dumps(EVERYTHING))


async def primitive(rig, node_id, name):
    return await rig.call("primitives.get", {"node_id": node_id, "primitive": name})


def unix(text):
    return datetime.fromisoformat(text).timestamp()


def stored_events(settings, **selection):
    with closing(Store(settings)) as store:
        return store.journal.page(Selection(**selection), 0, 100_000)


def packet(node_id, present=True, *, motion=False, fall=False, **more):
    """One `edge_vitals`, with no rates unless they are given."""
    return edge_vitals(
        int(NodeId.parse(node_id).local),
        presence=present,
        motion=motion,
        fall_detected=fall,
        n_persons=more.pop("n_persons", int(present)),
        breathing_rate_bpm=more.pop("breathing", 0),
        heartrate_bpm=more.pop("heart_rate", 0),
        **more,
    )


class Line:
    """Stands in for the socket to one sensing server."""

    def __init__(self):
        self.up = True
        self._sender, self._receiver = trio.open_memory_channel(math.inf)

    def send(self, *frames):
        for frame in frames:
            self._sender.send_nowait(json.dumps(frame))

    def cut(self):
        self.up = False
        self._sender.send_nowait(None)

    async def __anext__(self):
        if (message := await self._receiver.receive()) is None:
            raise LinkError("the server closed the connection")
        return message

    def __aiter__(self):
        return self


LINES = contextvars.ContextVar("lines")  # of the bridge whose task asks, by address


@asynccontextmanager
async def open_line(url, token):
    if not (line := LINES.get()[url]).up:
        raise LinkError("connection refused")
    yield line


def connect_lines(monkeypatch):
    async def no_rest(self, url):
        pass

    monkeypatch.setattr("ruview_actors.sensing.links.server.open_messages", open_line)
    monkeypatch.setattr("ruview_actors.sensing.links.server.ServerLink._poll", no_rest)


def lines_for(settings):
    """Call it before opening the bridge. Returns them by server."""
    lines = {server.name: Line() for server in settings.servers}
    LINES.set({server.urls[0]: lines[server.name] for server in settings.servers})
    return lines


class Wall(trio.abc.Clock):
    """A virtual clock for Trio, which the wall clock follows. It moves only when told to."""

    def __init__(self, monkeypatch):
        self._now = 0.0
        self.set("2027-01-10T12:00Z")
        monkeypatch.setattr(time, "time", lambda: self.offset + self._now)
        connect_lines(monkeypatch)

    def set(self, iso_time):
        self.offset = unix(iso_time) - self._now

    def jump(self, seconds):
        self._now += seconds

    def start_clock(self):
        """It is never running."""

    def current_time(self):
        return self._now

    def deadline_to_sleep_time(self, deadline):
        return 0 if deadline <= self._now else 3600


class Rig:
    def __init__(self, bridge, wall, lines):
        self.bridge, self.wall, self.lines = bridge, wall, lines
        self.tree, self.settings, self.cache = bridge.tree, bridge.settings, bridge.cache
        self.policy, self.history, self.alerts = bridge.policy, bridge.history, bridge.alerts

    def feed(self, node_id, *arguments, **options):
        self.lines[NodeId.parse(node_id).server].send(packet(node_id, *arguments, **options))

    async def report(self, node_id, fresh_for_s, present, motion, bpm=None, fall=False):
        """As ingest would, but fresh for longer than it allows, so that days take few packets."""
        stamp = {"at": trio.current_time(), "timestamp_ms": now_ms(), "fresh_for_s": fresh_for_s}
        seen = Presence(**stamp, present=present, n_persons=1, confidence=None, motion=motion)
        node = msgspec.structs.replace(
            self.cache.nodes.get(node_id) or Node.unheard(node_id),
            heard=Reading(**stamp),
            presence=seen,
            breathing=Rate(**stamp, bpm=bpm, confidence=None, reason=None),
            **({"last_fall": Reading(**stamp)} if fall else {}),
        )
        await self.cache.ref.deliver(node)

    async def call(self, *arguments, **options):
        await self.quiet()
        return await self.bridge.call(*arguments, **options)

    async def quiet(self):
        await trio.testing.wait_all_tasks_blocked()

    async def run(self, seconds, each=lambda: None, step=1):
        """Call `each`, then let a step of virtual time go by, for this many seconds."""
        for _ in range(round(seconds / step)):
            each()
            await self.quiet()
            self.wall.jump(step)
        await self.quiet()

    async def until(self, condition, step=0):
        """Let threads and sockets work, with `step` virtual seconds between looks."""
        began = time.monotonic()
        while not (result := condition()):
            waited_s = time.monotonic() - began
            assert waited_s < DEADLINE_S, "the condition never came true"
            await trio.to_thread.run_sync(time.sleep, 0.002)
            # A lease that virtual time has outrun is taken up again only as more of it passes.
            self.wall.jump(step or 0.002 * (waited_s > _STALLED_S))
        return result

    async def settle(self):
        """Wait until everything observed so far is in the file."""
        await self.quiet()
        writer = self.history.writer
        await self.until(lambda: writer.role is Role.LEADING and not writer.problem)
        await self.bridge.household.checkpoint()
        await self.quiet()
        await self.until(lambda: not (writer.backlog or writer.backlog.has_checkpoint))

    async def events(self, kind=None):
        await self.settle()
        return stored_events(self.settings, kind=kind)

    async def kinds(self):
        return [event.kind for event in await self.events()]

    async def room(self, name, nodes=None):
        await self.quiet()
        snapshot = self.bridge.household.snapshot(trio.current_time())
        granted = NodeFilter(nodes and frozenset(nodes))
        (room,) = visible_rooms(snapshot.rooms, granted, name)
        return snapshot.room(room, granted)

    async def news(self, subscribed):
        """What a subscription has delivered since this was last asked."""
        handle = {"subscription_id": subscribed["subscription_id"], "wait_s": 0}
        page = await self.call("subscription.next", handle | {"cursor": subscribed.get("at", 0)})
        subscribed["at"] = page["next_cursor"]
        return page["events"]

    async def crash(self, path):
        """Kill an actor, and wait for its restart."""
        await self.quiet()
        monitor = self.tree.monitor(path)
        self.tree.kill(path)
        await monitor.wait()
        await self.run(0.25, step=0.25)

    def open_falls(self):
        return list(self.history.open_incidents(ALL_NODES)[0])

    async def summary(self, since, until=None, *, node_id=None, room=None):
        await self.quiet()
        await self.history.catch_up(with_minutes=True)
        rates = [Figure.BREATHING, Figure.HEART_RATE]
        question = SummaryRequest(
            since=since, until=until, node_id=node_id, room=room, rates=lambda _: rates
        )
        use, recording = self.history.use, self.history.recording()
        return await summarise(self.settings, use, question, recording)

    async def set_policy(self, content):
        await self.quiet()
        before = self.policy.rules
        draft = self.settings.home.policy_file.with_suffix(".new")
        draft.write_text(content if isinstance(content, str) else json.dumps(content))
        draft.replace(self.settings.home.policy_file)
        await self.until(lambda: self.policy.rules is not before)
        await self.quiet()  # all have heard of it before the clock moves on


@asynccontextmanager
async def open_rig(directory, wall, config="", *, demo=False):
    settings = attrs.evolve(settings_for(directory, config), demo=demo)
    lines = lines_for(settings)
    async with open_bridge(settings) as bridge:
        rig = Rig(bridge, wall, lines)
        await rig.quiet()
        yield rig
        await rig.quiet()


def fleet_of(count):
    """Configuration and ids for more nodes than one server can carry."""
    names = [f"s{number}" for number in range(-(-count // 250))]
    config = "".join(f'[servers.{name}]\nurl = "http://{name}.invalid"\n' for name in names)
    return config, [f"{names[number // 250]}.{number % 250}" for number in range(count)]
