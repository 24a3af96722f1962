"""Frames whose effect can be recognised in an answer, sent through the silent probe server."""

import time
from collections.abc import Callable, Sequence

import attrs

from bench import frames
from bench.clients import Call, fields, tool
from bench.product import PROBE, Server
from bench.upstream import feed

RATES = tuple(20.5 + step for step in range(8))  # no ordinary frame has these breathing rates

Frames = Callable[[int, float], list[str]]  # a node and a breathing rate -> a packet


def vitals_packet(node: int, rate: float) -> list[str]:
    return [frames.edge_vitals(node, breathing_rate_bpm=rate)]


def csi_packet(node: int, rate: float) -> list[str]:
    return [frames.sensing_update(node, range(node, node + 3), breathing=rate)]


def probe(server: Server, packet: Frames, node: int, rate: float) -> Call:
    """A packet, and the call that shows when it has been taken in."""
    node_id = f"{PROBE}.{node}"
    (shows,) = fields(breathing_rate_bpm=rate)
    change = server.installation.upstreams[PROBE].change(packet(node, rate), shows)
    call = tool("vitals.get_breathing", fields(node_id=node_id), node_id=node_id)
    return attrs.evolve(call, change=change)


def settle(server: Server, probes: Sequence[Call]) -> None:
    """Send the probes' packets until each shows."""
    upstream = [server.installation.upstreams[PROBE]]
    changes = [(call, call.change) for call in probes if call.change]
    packets = [change.packet for _, change in changes]
    feed(upstream, [{"packets": packets, "per_s": 10 * len(packets)}])
    server.wait_for(*(attrs.evolve(call, expect=[change.shows]) for call, change in changes))
    feed(upstream, [])


def probe_cycle(server: Server, packet: Frames, node: int) -> list[Call]:
    """Probes that each change what the one before left. The node is known on return."""
    probes = [probe(server, packet, node, rate) for rate in RATES]
    settle(server, probes[-1:])
    return probes


def flood(server: Server, packet: Frames, count: int) -> tuple[float, float]:
    """Send as fast as the server reads: packets a second, and its CPU microseconds for each."""
    packets = [packet(1, rate) for rate in RATES[1:]]
    settle(server, [probe(server, packet, 1, RATES[1])])
    last = probe(server, packet, 1, RATES[0])
    used, began = server.process.cpu_s(), time.perf_counter()
    server.installation.upstreams[PROBE].burst(packets, count)
    # The clock runs until a last packet shows, so frames that sit in buffers do not count.
    settle(server, [last])
    return count / (time.perf_counter() - began), (server.process.cpu_s() - used) / count * 1e6
