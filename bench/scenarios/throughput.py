"""Calls a second.

`presence.now` on 64 connections in closed loop, one session each in 2025-11-25. No request repeats:
each has its own id and `_meta`, and arguments and lengths vary. Our server checks a token, applies
policy, audits and ingests three nodes, with its rate limit raised. The peers return a constant. The
bare echo speaks no MCP, and has a Trio task for each socket.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from bench.clients import Era
from bench.contenders import (
    CEILING,
    GO,
    OURS,
    PYTHON,
    RUST,
    RVAGENT,
    TURBO,
    TYPESCRIPT_1,
    TYPESCRIPT_2,
)
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group, Timing
from bench.results import Bars, Row, at_least, figure

PEERS = (RUST, TURBO, GO, TYPESCRIPT_1, TYPESCRIPT_2, PYTHON, RVAGENT)
CONTENDERS = (OURS, *PEERS, CEILING)


def run(bench: Bench) -> Iterator[Row | Bars]:
    rounds: defaultdict[tuple[Era, str], list[tuple[Timing, float]]] = defaultdict(list)
    for _ in bench.rounds:
        for contender in CONTENDERS:
            for era in contender.eras:
                with contender.enter(bench, era, HOUSEHOLD) as entrant:
                    group = Group(entrant.clients(64), [entrant.calls])
                    bench.load(group, contender.warmup_s, 0)
                    used_s, began = entrant.process.cpu_s(), time.perf_counter()
                    timing = bench.load(group, 2, 0)
                    share = (entrant.process.cpu_s() - used_s) / (time.perf_counter() - began)
                    rounds[era, contender.name].append((timing, share / timing.per_s * 1e6))

    rates: dict[str, dict[str, float]] = {era: {} for era in Era}
    for era in Era:
        for contender in CONTENDERS:
            if era in contender.eras:
                timings, cpu_us = zip(*rounds[era, contender.name], strict=True)
                timing = Timing.median_of(timings)
                rates[era][contender.name] = timing.per_s
                ends = (figure(pick(each.per_s for each in timings), "") for pick in (min, max))
                cpu = figure(statistics.median(cpu_us), "µs")
                note = f"{cpu} of CPU a call; rounds {' to '.join(ends)}; {timing.spread}"
                yield Row(f"{era}: {contender.name}", timing.per_s, "calls/s", note=note)
        fastest = max(PEERS, key=lambda peer, era=era: rates[era].get(peer.name, 0)).name
        ratio = rates[era][OURS.name] / rates[era][fastest]
        yield Row(f"{era}: ours over the fastest peer ({fastest})", ratio, "x", at_least(2))
    yield Bars("throughput", "presence.now on 64 connections", "calls/s", rates)
