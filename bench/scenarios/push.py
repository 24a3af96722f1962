"""Push.

From the upstream's send of one frame to each subscriber's read of its event, over all subscribers
and frames. One thread reads every stream, and its time counts. The stalled reader has the same
subscription, and a socket that it let fill up beforehand.
"""

import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import attrs

from bench import frames
from bench.builds import SOURCES
from bench.clients import Call, Change, Client, Era, compact, fields, tool
from bench.harness import Bench
from bench.load import Timing
from bench.probes import csi_packet, probe_cycle, vitals_packet
from bench.processes import Command, free_port, running
from bench.product import PROBE, Server
from bench.results import Row, at_most, figure, under
from bench.upstream import Upstream

NODE = f"{PROBE}.1"
URI = f"ruview://nodes/{NODE}/vitals/latest"


@attrs.frozen
class Way:
    name: str
    era: Era
    subscribe: Call
    changes: Callable[[Server], list[Change]]
    frames: int = 100
    gap_s: float = 0.015

    def stream_request(self, client: Client) -> str:
        """Subscribes if that is a step of its own."""
        if self.era is Era.STATELESS:
            return client.request(self.subscribe)
        client.result(self.subscribe)
        return client.head("GET") + "\r\n"


def _vitals_changes(server: Server) -> list[Change]:
    probes = probe_cycle(server, vitals_packet, 1)
    return [attrs.evolve(call.change, shows=URI) for call in probes if call.change]


def _pose_changes(server: Server) -> list[Change]:
    probe_cycle(server, csi_packet, 1)
    upstream = server.installation.upstreams[PROBE]
    return [
        upstream.change([frames.sensing_update(1, (1, 2, 3), nose_x=x)], *fields(x=x))
        for x in (400.5, 410.5, 420.5)
    ]


RESOURCE = Way(
    "`resources/subscribe`",
    Era.SESSIONS,
    Call("resources/subscribe", {"uri": URI}),
    _vitals_changes,
)
LISTEN = Way(
    "`subscriptions/listen`",
    Era.STATELESS,
    Call("subscriptions/listen", {"notifications": {"resourceSubscriptions": [URI]}}),
    _vitals_changes,
)
# Poses are coalesced to ten a second, so these frames come more slowly.
POSE = Way(
    "`pose.subscribe`",
    Era.SESSIONS,
    tool("pose.subscribe", node_id=NODE, duration_s=600),
    _pose_changes,
    frames=30,
    gap_s=0.12,
)


def run(bench: Bench) -> Iterator[Row]:
    for way in (RESOURCE, LISTEN, POSE):
        for subscribers in (64, bench.count(1000)):
            for stalled in (False, True) if way is RESOURCE else (False,):
                timing = _measure(bench, way, subscribers, stalled)
                measure = f"{way.name} to {subscribers:,}{' and a stalled reader' * stalled}"
                if subscribers == 64:
                    yield Row(f"{measure}: median", timing.median_ms, "ms", under(1), timing.tail)
                else:
                    note = f"median {figure(timing.median_ms, 'ms')}"
                    yield Row(f"{measure}: p99", timing.p99_ms, "ms", under(25), note)
                    if way is RESOURCE and not stalled:
                        bare = _bare_loop(bench, subscribers)
                        note = f"the loop's median is {figure(bare.median_ms, 'ms')}"
                        ratio = timing.median_ms / bare.median_ms
                        yield Row(
                            f"{measure}: over a bare loop of sends", ratio, "x", at_most(1.3), note
                        )


def _bare_loop(bench: Bench, subscribers: int) -> Timing:
    upstream, port = Upstream.listen(bench.generator, {}), free_port()
    update = {"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": URI}}
    script, event = SOURCES / "peers" / "bare_push.py", f"id: 100\ndata: {compact(update)}\n\n"
    words = [sys.executable, script, str(port), upstream.url.rpartition(":")[2], event]
    with running(Command(words)) as process:
        process.wait_for_port(port)
        streams = ["GET / HTTP/1.1\r\n\r\n"] * subscribers
        change = upstream.change([frames.edge_vitals(1)], URI)
        return bench.generator.push(
            port, streams, [change], bench.count(RESOURCE.frames), RESOURCE.gap_s
        )


def _measure(bench: Bench, way: Way, subscribers: int, stalled: bool) -> Timing:
    with bench.serving(probe=True) as server:
        changes = way.changes(server)
        with _stalled_reader(server, way) if stalled else nullcontext():
            streams = [way.stream_request(each) for each in server.clients(subscribers, way.era)]
            rounds = bench.count(way.frames)
            return bench.generator.push(server.port, streams, changes, rounds, way.gap_s)


@contextmanager
def _stalled_reader(server: Server, way: Way) -> Iterator[None]:
    (client,) = server.clients(1)
    with socket.socket() as reader:
        # Small segments keep the kernel's buffers small on both sides.
        reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
        reader.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
        reader.connect(("127.0.0.1", server.port))
        reader.sendall(way.stream_request(client).encode())
        poses = tool("pose.subscribe", node_id="1", duration_s=600)
        fillers = [client.result(poses)["subscription_id"] for _ in range(10)]

        def is_full() -> bool:
            before = _unsent_bytes(server.port, reader.getsockname()[1])
            time.sleep(0.4)
            return 0 < before == _unsent_bytes(server.port, reader.getsockname()[1])

        server.process.wait_for("the stalled reader's socket to fill", is_full)
        for filler in fillers:
            client.result(tool("subscription.cancel", subscription_id=filler))
        yield


def _unsent_bytes(from_port: int, to_port: int) -> int:
    for line in Path("/proc/net/tcp").read_text().splitlines():
        _, local, remote, _, queues, *_ = line.split()
        if local.endswith(f":{from_port:04X}") and remote.endswith(f":{to_port:04X}"):
            return int(queues.partition(":")[0], 16)
    return 0
