"""A bridge with no upstream on a virtual clock, whose cache is fed by hand."""

import json
import time
from contextlib import asynccontextmanager, closing
from datetime import datetime

import attrs
import msgspec
import trio

from ruview_actors.bridge import open_bridge
from ruview_actors.history.journal import Selection
from ruview_actors.history.minutes import Figure
from ruview_actors.history.rooms import named_room, within
from ruview_actors.history.store import Store
from ruview_actors.history.summary import Question, summarise
from ruview_actors.model.readings import Node, Presence, Rate, Reading
from ruview_actors.model.times import now_ms
from ruview_actors.settings.resolved import load_settings

DEADLINE_S = 60


def environment(directory):
    return {
        "RUVIEW_HOME": str(directory),
        "RUVIEW_SENSING_SERVER_URL": "off",
        "RUVIEW_MQTT_URL": "off",
    }


def settings_for(directory, config=""):
    directory.mkdir(exist_ok=True)
    (directory / "config.toml").write_text(config)
    return load_settings(environment(directory))


def unix(text):
    return datetime.fromisoformat(text).timestamp()


def stored_events(settings, **selection):
    with closing(Store(settings)) as store:
        return store.journal.page(Selection(**selection), 0, 100_000)


def feed(cache, node_id, present=True, *, motion=False, fall=False, fresh=3.0, **more):
    """Write the record that one packet would make."""
    stamp = {"at": trio.current_time(), "timestamp_ms": now_ms(), "fresh_for_s": fresh}
    n_persons = more.pop("n_persons", int(present))
    more["presence"] = Presence(
        **stamp, present=present, n_persons=n_persons, confidence=None, motion=motion
    )
    for name in ("breathing", "heart_rate"):
        if name in more:
            more[name] = Rate(**stamp, bpm=more[name], confidence=None, reason=None)
    if fall:
        more["last_fall"] = Reading(**stamp)
    old = cache.nodes.get(node_id) or Node(node_id=node_id, server=node_id.rpartition(".")[0])
    cache.write(msgspec.structs.replace(old, heard=Reading(**stamp), **more))


class Wall(trio.abc.Clock):
    """A virtual clock for Trio, which the wall clock follows. It moves only when told to."""

    def __init__(self, monkeypatch):
        self._now = 0.0
        self.set("2027-01-10T12:00Z")
        monkeypatch.setattr(time, "time", lambda: self.offset + self._now)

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
    def __init__(self, bridge, wall):
        self.call, self.tree, self.wall = bridge.call, bridge.tree, wall
        services = bridge.services
        self.settings, self.cache = services.settings, services.cache
        self.policy, self.recorder = services.policy, services.recorder

    def feed(self, *arguments, **options):
        feed(self.cache, *arguments, **options)

    async def run(self, seconds, each=lambda: None, step=1):
        """Call `each`, then let a step of virtual time go by, for this many seconds."""
        for _ in range(round(seconds / step)):
            each()
            self.wall.jump(step)
            for _ in range(3):
                await trio.lowlevel.checkpoint()

    async def until(self, condition, step=0):
        """Let threads and sockets work, with `step` virtual seconds between looks."""
        deadline = time.monotonic() + DEADLINE_S
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            await trio.to_thread.run_sync(time.sleep, 0.002)
            self.wall.jump(step)
        return result

    async def settle(self):
        """Wait until everything observed so far is in the file."""
        self.recorder.watcher.flush()
        keeper = self.recorder.keeper
        await self.until(lambda: keeper.leading and not keeper.problem and not keeper.is_behind())

    async def events(self, kind=None):
        await self.settle()
        return stored_events(self.settings, kind=kind)

    async def kinds(self):
        return [event.kind for event in await self.events()]

    def room(self, name, granted=None):
        rooms = within(self.recorder.rooms(), granted)
        return self.recorder.room_status(named_room(rooms, name), trio.current_time())

    async def summary(self, since, until=None, *, node_id=None, room=None):
        await self.recorder.catch_up()
        rates = [Figure.BREATHING, Figure.HEART_RATE]
        question = Question(
            since=since, until=until, node_id=node_id, room=room, rates=lambda _: rates
        )
        use, recording = self.recorder.use, self.recorder.recording()
        return await summarise(self.settings, use, question, recording)

    async def set_policy(self, content):
        before = self.policy.rules
        draft = self.settings.home.policy_file.with_suffix(".new")
        draft.write_text(content if isinstance(content, str) else json.dumps(content))
        draft.replace(self.settings.home.policy_file)
        await self.until(lambda: self.policy.rules is not before, step=0.001)


@asynccontextmanager
async def open_rig(directory, wall, config="", *, demo=False):
    settings = attrs.evolve(settings_for(directory, config), demo=demo)
    async with open_bridge(settings) as bridge:
        yield Rig(bridge, wall)
