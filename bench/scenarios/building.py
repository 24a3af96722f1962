"""Waiting, and tools of one's own.

Sessions of eight agents each hold a `home.wait` for one room to be occupied. The server's CPU is
compared with and without them, and the clock runs from the upstream's send to the last answer read.
The declared tool gives one room, as `home.status` does; 64 sessions call each in closed loop.
"""

import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median

from bench import frames
from bench.clients import fields, tool
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group
from bench.product import PROBE, Server, installed
from bench.results import Row, at_least, figure, under

PLUGIN = '''
from ruview_actors import Caller, tool
from ruview_actors.household.snapshot import RoomStatus
from ruview_actors.tools.home import StatusArguments

@tool("own.room", "A room", "presence")
def room(caller: Caller, arguments: StatusArguments) -> RoomStatus:
    """One room."""
    return caller.room(arguments.room)
'''


def run(bench: Bench) -> Iterator[Row]:
    yield _declared_tool(bench)
    waiters = bench.count(1000)
    rooms = "".join(f'rooms.r{n}.nodes = ["{PROBE}.{n}"]\n' for n in range(1, 4))
    with bench.serving(probe=True, config=rooms) as server:
        costs, times = zip(
            *(_wait(bench, server, waiters, node + 1) for node in bench.rounds), strict=True
        )
    yield Row(f"{waiters:,} waiting: more CPU at rest", median(costs), "%", under(0.5), "of a core")
    yield Row(f"{waiters:,} waiting: the last is answered after", median(times), "ms", under(25))


def _declared_tool(bench: Bench) -> Row:
    config = 'plugins.modules = ["own"]\n' + HOUSEHOLD.rooms(1)
    with installed(bench.generator, HOUSEHOLD, config=config) as installation:
        (folder := installation.home.config_dir / "plugins").mkdir()
        (folder / "own.py").write_text(PLUGIN)
        with installation.serving() as server:
            clients = server.clients(64)
            own, built_in = (
                bench.load(Group(clients, [[tool(name, fields(room="room0"), room="room0")]]), 3)
                for name in ("own.room", "home.status")
            )
    note = f"{figure(own.per_s, 'calls/s')} against {figure(built_in.per_s, 'calls/s')}"
    ratio = own.per_s / built_in.per_s
    return Row("A declared tool's rate, over a built-in one's", ratio, "x", at_least(1), note)


def _wait(bench: Bench, server: Server, waiters: int, node: int) -> tuple[float, float]:
    """The CPU that waiting adds, in per cent of a core, and milliseconds until all are answered."""
    call = tool("home.wait", fields(met=True), state="occupied", room=f"r{node}", wait_s=600)
    clients = server.clients(waiters)
    idle = server.process.cpu_share(bench.seconds(3))
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for client in clients:
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            connection.sendall(client.request(call).encode())
            selector.register(connection, selectors.EVENT_READ, bytearray())
        time.sleep(1)
        added = server.process.cpu_share(bench.seconds(3)) - idle
        began = time.perf_counter()
        server.installation.upstreams[PROBE].burst([[frames.edge_vitals(node, presence=True)]], 1)
        while selector.get_map():
            if not (ready := selector.select(10)):
                raise RuntimeError(f"{len(selector.get_map())} calls were never answered")
            for key, _ in ready:
                assert isinstance(key.fileobj, socket.socket)
                key.data.extend(key.fileobj.recv(65536))
                if b'"met":true' in key.data:
                    selector.unregister(key.fileobj)
        return max(0, added) * 100, (time.perf_counter() - began) * 1000
