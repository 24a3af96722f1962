"""A greedy client.

One client keeps 1,000 pipelined `presence.now` calls in flight on one connection, with the rate
limit out of its way. Sixteen others offer 1,000 calls a second between them, and one more times
frames from their send until they are readable.
"""

from collections.abc import Iterator

from bench.harness import Bench
from bench.load import Group
from bench.probes import csi_packet, probe_cycle
from bench.results import Row, figure, under


def run(bench: Bench) -> Iterator[Row]:
    with bench.serving(probe=True) as server:
        calls = server.installation.fleet.presence_calls()
        pipeliner, watcher, *others = server.clients(18)
        greedy = Group([pipeliner], [calls], depth=1000)
        healthy = Group(others, [calls], per_s=1000)
        for condition, beside, target in (("alone", [], None), ("beside it", [greedy], under(25))):
            ingest = Group([watcher], [probe_cycle(server, csi_packet, 1)], per_s=37)
            timings = bench.load_together([healthy, ingest, *beside], 3)
            for name, timing in zip(("Other clients", "Frame to answer"), timings, strict=False):
                note = f"median {figure(timing.median_ms, 'ms')}"
                yield Row(f"{name}, {condition}: p99", timing.p99_ms, "ms", target, note)
        yield Row("The greedy client", timings[-1].per_s, "calls/s")
