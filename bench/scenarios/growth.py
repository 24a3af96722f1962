"""Growth.

`presence.now` at 2,000 calls a second in open loop, spread over every node, session and agent.
Flat is taken to mean at most 1.5 times the smallest case. Each session has its own connection.
Nodes send one vitals packet a second, 25 nodes to a server. The cost of a write is measured with
the fleet in the cache but silent.
"""

from collections.abc import Iterator
from functools import partial

from bench.harness import HOUSEHOLD, Bench
from bench.load import Group, Timing
from bench.probes import flood, vitals_packet
from bench.product import Server
from bench.results import Bars, Row, at_most, figure
from bench.upstream import Fleet, feed

FLAT = at_most(1.5)


def run(bench: Bench) -> Iterator[Row | Bars]:
    by_nodes, by_sessions, by_agents, write_us = {}, {}, {}, []
    for nodes, servers in ((1, 1), (25, 4), (25, bench.count(40))):
        fleet = Fleet(nodes, servers, csi_per_s=0)
        with bench.serving(fleet, probe=True) as server:
            by_nodes[len(fleet.ids)] = _read(bench, server, 64)
            feed([*server.installation.upstreams.values()], [])
            server.process.wait_for("the backlog", partial(_is_idle, server))
            write_us.append(flood(server, vitals_packet, bench.seconds(1))[1])
    for sessions in (1, 100, bench.count(10_000)):
        with bench.serving(HOUSEHOLD) as server:
            by_sessions[sessions] = _read(bench, server, sessions)
    for agents in (1, 1000):
        with bench.serving(HOUSEHOLD, agents=agents) as server:
            by_agents[agents] = _read(bench, server, 1000)

    medians = {}
    for noun, timings in (("Nodes", by_nodes), ("Sessions", by_sessions), ("Agents", by_agents)):
        for size, timing in timings.items():
            medians[f"{noun}: {size:,}"] = timing.median_ms
            yield Row(f"{noun}: {size:,}, median", timing.median_ms, "ms", note=timing.tail)
        ratio = timings[max(timings)].median_ms / timings[1].median_ms
        yield Row(f"{noun}: {max(timings):,} over 1", ratio, "x", FLAT)
    costs = f"{figure(write_us[-1], 'µs')} and {figure(write_us[0], 'µs')}"
    measure = f"CPU for a write: {max(by_nodes):,} nodes over 1"
    yield Row(measure, write_us[-1] / write_us[0], "x", FLAT, costs)
    yield Bars("growth", "Median latency of presence.now", "ms", {"median": medians})


def _is_idle(server: Server) -> bool:
    return server.process.cpu_share(0.2) < 0.1


def _read(bench: Bench, server: Server, sessions: int) -> Timing:
    calls = server.installation.fleet.presence_calls(max_age_ms=60_000)
    clients = server.clients(sessions)
    # A slice each, so that even a short run reaches every node.
    scripts = [calls[first::sessions] for first in range(min(sessions, len(calls)))]
    return bench.load(Group(clients, scripts, per_s=2000), 2)
