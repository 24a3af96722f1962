"""Growth.

`presence.now` at 2,000 calls a second in open loop, spread over every node, session and agent.
Flat is taken to mean at most 1.5 times the smallest case. Each session has its own connection.
Nodes send one vitals packet a second, 25 nodes to a server. The cost of a write is measured with
the fleet in the cache but silent.
"""

from collections.abc import Iterator

from bench.clients import fields, tool
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group, Timing
from bench.probes import RATES, flood, vitals_packet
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
            _silence(server)
            write_us.append(flood(server, vitals_packet, bench.count(10_000))[1])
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


def _silence(server: Server) -> None:
    """Stop the fleet, and wait until the server has read all that it sent."""
    upstreams, fleet = server.installation.upstreams, server.installation.fleet
    feed([*upstreams.values()], [])
    shows = fields(breathing_rate_bpm=RATES[0])
    for name, first_node in zip(fleet.server_names, [*fleet.ids][:: fleet.nodes], strict=True):
        last = tool("vitals.get_breathing", shows, node_id=first_node)
        # Repeated, as a link that has fallen behind may be reconnecting.
        feed([upstreams[name]], [{"packets": [vitals_packet(1, RATES[0])], "per_s": 10}])
        server.wait_for(last)
        feed([upstreams[name]], [])


def _read(bench: Bench, server: Server, sessions: int) -> Timing:
    calls = server.installation.fleet.presence_calls(max_age_ms=60_000)
    clients = server.clients(sessions)
    # A slice each, so that even a short run reaches every node.
    scripts = [calls[first::sessions] for first in range(min(sessions, len(calls)))]
    return bench.load(Group(clients, scripts, per_s=2000), 2)
