"""Ingest.

The whole server's CPU time while frames arrive and nobody calls. Flat out, the generator sends
10,000 frames as fast as the server reads, and the clock stops once the last shows in an answer.
"""

import time
from collections.abc import Iterator

from bench.frames import sensing_update
from bench.harness import Bench
from bench.probes import csi_packet, flood, vitals_packet
from bench.results import Row, at_least, figure, under
from bench.upstream import Fleet

FLEETS = (
    (Fleet(nodes=3, csi_per_s=10), None),
    (Fleet(nodes=3, csi_per_s=50), under(3)),
    (Fleet(nodes=30, csi_per_s=10), None),
)


def run(bench: Bench) -> Iterator[Row]:
    for fleet, target in FLEETS:
        with bench.serving(fleet) as server:
            share = server.process.cpu_share(bench.seconds(4))
            for call in fleet.presence_calls():
                server.client.result(call)  # fails if the server has fallen silent
        measure = f"{fleet.nodes} nodes at {fleet.csi_per_s:g} frames/s each: share of a core"
        size = f"frames of {len(sensing_update(1, fleet.numbers)) / 1000:.0f} KB"
        yield Row(measure, share * 100, "%", target, size)
    with bench.serving(Fleet(nodes=3, csi_per_s=0, vitals_per_s=0)) as server:
        time.sleep(bench.seconds(4))
        share = server.process.cpu_share(bench.seconds(15))
    yield Row("At rest, with no frames: share of a core", share * 100, "%", under(0.3))
    with bench.serving(probe=True) as server:
        for name, packet, target in (
            ("`sensing_update` of 15 KB", csi_packet, at_least(5000)),
            ("`edge_vitals`", vitals_packet, None),
        ):
            per_s, cpu_us = flood(server, packet, bench.count(10_000))
            note = f"{figure(cpu_us, 'µs')} of CPU each"
            yield Row(f"{name}, flat out", per_s, "frames/s", target, note)
