"""A whole bridge on real sockets, whose only sensors are Home Assistant's."""

from contextlib import asynccontextmanager, suppress

from ruview_actors.bridge import open_bridge
from ruview_actors.model.errors import Refusal
from ruview_actors.settings.resolved import load_settings
from tests.support.rig import stored_events
from tests.support.upstream import until


class Running:
    def __init__(self, bridge):
        self.bridge, self.call = bridge, bridge.call

    async def answers(self, tool, arguments, **wanted):
        """Wait for an answer that holds what is wanted."""

        async def ask():
            with suppress(Refusal):
                answer = await self.call(tool, arguments)
                return wanted.items() <= answer.items() and answer

        return await until(ask)

    async def room(self, name, state):
        async def ask():
            [room] = (await self.call("home.status", {"room": name}))["rooms"]
            return room["state"] == state and room

        return await until(ask)

    async def sensor(self, name, on):
        """Wait until the cache has this state; None is unavailable."""
        nodes = self.bridge.cache.nodes
        await until(lambda: name in nodes and getattr(nodes[name].presence, "present", None) is on)

    async def falls(self):
        await self.bridge.history.catch_up(with_minutes=True)
        return stored_events(self.bridge.settings, kind="fall")


@asynccontextmanager
async def open_running(home, config):
    home.configure(config)
    async with open_bridge(load_settings(home.env)) as bridge:
        yield Running(bridge)
