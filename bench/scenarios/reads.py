"""Every other read.

64 sessions of eight agents ask about sixteen live nodes in turn, with varied arguments. The median
is at 5,000 calls a second in open loop. The rate is in closed loop, as a multiple of
`presence.now`'s. BFLD reads are under MQTT.
"""

from collections.abc import Iterator

from bench.harness import Bench
from bench.reads import measure_reads, reads
from bench.results import Row
from bench.upstream import Fleet

FLEET = Fleet(nodes=16)


def run(bench: Bench) -> Iterator[Row]:
    others = {name: calls for name, calls in reads(FLEET).items() if name != "presence.now"}
    with bench.serving(FLEET, config=FLEET.rooms(2)) as server:
        yield from measure_reads(bench, server, others)
