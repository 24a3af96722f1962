"""Latency under load.

`presence.now` in open loop, one connection for each client. The Go and Rust SDKs run in the era in
which each is faster. The bare echo shows what the machine and the generator add.
"""

from collections import defaultdict
from collections.abc import Iterator

import attrs

from bench.clients import Era
from bench.contenders import CEILING, GO, OURS, RUST
from bench.harness import Bench
from bench.load import Group, Timing
from bench.results import Bars, Row, Target, figure, under
from bench.upstream import Fleet

FIELD = (
    (OURS, Era.SESSIONS),
    (OURS, Era.STATELESS),
    (RUST, Era.STATELESS),
    (GO, Era.SESSIONS),
    (CEILING, Era.STATELESS),
)


@attrs.frozen
class Load:
    clients: int
    per_s: int
    nodes: int
    median: Target
    p99: Target | None


LOADS = (Load(256, 5000, 3, under(1), None), Load(1000, 10_000, 16, under(0.5), under(2)))


def run(bench: Bench) -> Iterator[Row | Bars]:
    for load in LOADS:
        rounds = defaultdict(list)
        for _ in bench.rounds:
            for contender, era in FIELD:
                with contender.enter(bench, era, Fleet(load.nodes)) as entrant:
                    group = Group(entrant.clients(load.clients), [entrant.calls], load.per_s)
                    rounds[f"{contender.name}, {era}"].append(bench.load(group, 2))
        timings = {name: Timing.median_of(each) for name, each in rounds.items()}
        offered = f"{load.clients:,} clients, {load.per_s:,} calls/s"
        for name, timing in timings.items():
            measure = f"{offered}: {name}"
            if name.startswith(OURS.name):
                note = f"{load.nodes} nodes; {figure(timing.per_s, 'answers/s')}"
                yield Row(f"{measure}, median", timing.median_ms, "ms", load.median, note)
                worst = f"worst {figure(timing.max_ms, 'ms')}"
                yield Row(f"{measure}, p99", timing.p99_ms, "ms", load.p99, worst)
            else:
                yield Row(f"{measure}, median", timing.median_ms, "ms", note=timing.tail)
    series = {
        "median": {name: timing.median_ms for name, timing in timings.items()},
        "p99": {name: timing.p99_ms for name, timing in timings.items()},
    }
    yield Bars("latency", offered, "ms", series, logarithmic=True)
