"""Whatever clients and the owner do, in whatever order, nothing is left behind."""

import contextlib
import json
import tempfile
from pathlib import Path

import psutil
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from supervisors import NotRunning
from tests.support.clients import MODERN, TASKS
from tests.support.frozen import advance, reloaded, report
from tests.support.home import Home

AGENTS = ("carer", "swarm")
VITALS = "ruview://nodes/1/vitals/latest"
STEPS = (
    *("open", "subscribe", "watch_resource", "stream", "listen", "poll", "task", "cancel"),
    *("drop", "delete", "expire", "revoke", "grant", "crash", "event"),
)


async def quiet():
    await trio.testing.wait_all_tasks_blocked(0.002)


def count_tasks(task=None):
    task = task or trio.lowlevel.current_root_task()
    return 1 + sum(count_tasks(t) for n in task.child_nurseries for t in n.child_tasks)


def pick(items, number):
    return items[number % len(items)] if items else None


class World:
    """Each step takes a number that picks whom or what it acts on."""

    def __init__(self, home, bridge, port, tokens):
        self.home, self.bridge, self.port, self.tokens = home, bridge, port, tokens
        self.sessions, self.subscriptions, self.sockets = [], [], []

    async def send(self, agent, session_id, method, params=None, *, verb="POST", tasks=False):
        headers = {"Host": "localhost", "Authorization": f"Bearer {self.tokens[agent]}"}
        params = dict(params or {})
        if session_id:
            headers["Mcp-Session-Id"] = session_id
        elif method != "initialize":
            headers |= {"MCP-Protocol-Version": MODERN, "Mcp-Method": method}
            headers["Mcp-Name"] = params.get("name", "")
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": TASKS if tasks else {},
            }
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers["Content-Length"] = len(body)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        sock = trio.socket.socket()
        self.sockets.append(stream := trio.SocketStream(sock))
        await sock.connect(("127.0.0.1", self.port))
        await stream.send_all(f"{verb} /mcp HTTP/1.1\r\n{lines}\r\n{body}".encode())
        return stream

    async def ask(self, *request, **options):
        reply = (await (await self.send(*request, **options)).receive_some()).decode()
        assert "-32603" not in reply
        return reply

    def caller(self, number):
        return pick([*self.sessions, *((agent, None) for agent in AGENTS)], number)

    async def open(self, number):
        agent = pick(AGENTS, number)
        reply = await self.ask(agent, None, "initialize", {"protocolVersion": "2025-11-25"})
        if session_id := reply.partition("Mcp-Session-Id: ")[2][:32]:
            self.sessions.append((agent, session_id))

    async def subscribe(self, number):
        agent, session_id = self.caller(number)
        call = {
            "name": "ruview_primitives_subscribe",
            "arguments": {"duration_s": 900 * number + 1},
        }
        if handle := (await self.ask(agent, session_id, "tools/call", call)).partition("sub_")[2]:
            self.subscriptions.append((agent, session_id, f"sub_{handle[:32]}"))

    async def use_handle(self, number, tool, how, **options):
        if chosen := pick(self.subscriptions, number):
            call = {"name": tool, "arguments": {"subscription_id": chosen[2]}}
            await how(chosen[0], chosen[1], "tools/call", call, **options)

    async def poll(self, number):
        await self.use_handle(number, "ruview_subscription_next", self.send)

    async def task(self, number):
        await self.use_handle(number, "ruview_subscription_next", self.send, tasks=True)

    async def cancel(self, number):
        await self.use_handle(number, "ruview_subscription_cancel", self.ask)

    async def watch_resource(self, number):
        await self.ask(*self.caller(number), "resources/subscribe", {"uri": VITALS})

    async def stream(self, number):
        await self.ask(*self.caller(number), "", verb="GET")

    async def listen(self, number):
        params = {"notifications": {"resourceSubscriptions": [VITALS]}}
        await self.ask(pick(AGENTS, number), None, "subscriptions/listen", params)

    async def delete(self, number):
        await self.ask(*self.caller(number), "", verb="DELETE")

    async def drop(self, number):
        if stream := pick(self.sockets[::-1], number):
            await stream.aclose()

    async def expire(self, number):
        await advance(self.bridge, 300 * (number + 1))

    async def change_policy(self, change, *arguments):
        before = (self.home.path / "policy.json").read_bytes()
        change(*arguments)
        if (self.home.path / "policy.json").read_bytes() != before:
            await reloaded(self.bridge)

    async def revoke(self, number):
        await self.change_policy(self.home.revoke, pick(AGENTS, number), "subscribe")

    async def grant(self, number):
        await self.change_policy(self.home.grant, pick(AGENTS, number), "all")

    async def crash(self, number):
        (sessions,) = (c for c in self.bridge.tree.snapshot().children if c.name == "sessions")
        paths = ["sessions", "cache", *(f"sessions/{child.name}" for child in sessions.children)]
        with contextlib.suppress(NotRunning):
            self.bridge.tree.kill(pick(paths[::-1], number))
        await advance(self.bridge, 1)

    async def event(self, number):
        await report(self.bridge, active=number % 2 == 0, fall=True)


async def play(home, clock, steps):
    tokens = {agent: home.token(agent) for agent in AGENTS}
    for agent in AGENTS:
        home.grant(agent, "all")
    async with home.open_server() as (bridge, url):
        bridge.clock, port = clock, int(url.rpartition(":")[2])

        def footprint():
            return {
                "tasks": count_tasks(),
                "sockets": len(psutil.Process().net_connections()),
                "sessions": len(bridge.sessions),
                "streams": bridge.sessions.streams.used,
                "subscriptions": bridge.subscriptions.quota.used,
            }

        await report(bridge)
        await quiet()
        baseline, world = footprint(), World(home, bridge, port, tokens)
        for step, number in [("open", 0), ("subscribe", 0), ("subscribe", 1), *steps]:
            await getattr(world, step)(number)
            await quiet()
        assert footprint() != baseline
        for stream in world.sockets:
            await stream.aclose()
        # A task holds its session until its subscription expires, and then the idle time runs.
        for _ in range(3):
            await quiet()
            await advance(bridge, 3601)
        await quiet()
        assert footprint() == baseline


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 6)), min_size=12, max_size=40))
def test_tasks_sockets_and_subscriptions_return_to_baseline(steps):
    clock = trio.testing.MockClock()
    with tempfile.TemporaryDirectory() as directory:
        trio.run(play, Home(Path(directory)), clock, steps, clock=clock)
