"""Two minutes under load.

1,000 clients make 10,000 calls a second in 2026-07-28, for long enough that whatever the server
does now and then is met. The worst answer bounds the longest pause, but holds the host's own stalls
too, which the peer's shows.
"""

from collections.abc import Iterator

from bench.clients import Era
from bench.contenders import OURS, RUST
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group
from bench.results import Row, at_most, figure, under


def run(bench: Bench) -> Iterator[Row]:
    timings = []
    for contender in (OURS, RUST):
        with contender.enter(bench, Era.STATELESS, HOUSEHOLD) as entrant:
            group = Group(entrant.clients(1000), [entrant.calls], 10_000)
            timings.append(bench.load(group, 120, warmup_s=10))
    ours, rust = timings
    note = f"ours: {ours.spread}; the Rust SDK's: {rust.spread}"
    yield Row("p99 over the Rust SDK's", ours.p99_ms / rust.p99_ms, "x", at_most(2), note)
    note = f"the Rust SDK's is {figure(rust.max_ms, 'ms')}"
    yield Row("Our worst answer", ours.max_ms, "ms", under(5), note)
