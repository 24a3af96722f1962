"""Calls a second.

`presence.now` on 64 connections in closed loop, one session each in 2025-11-25. Our server checks
a token, applies policy, audits and ingests three nodes. The peers return a constant. The bare echo
speaks no MCP and shows what Trio and httptools allow.
"""

from collections import defaultdict
from collections.abc import Iterator

from bench.clients import Era
from bench.contenders import CEILING, GO, OURS, PYTHON, RUST, RVAGENT, TYPESCRIPT_1, TYPESCRIPT_2
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group, Timing
from bench.results import Bars, Row, at_least, figure

CONTENDERS = (OURS, RUST, GO, TYPESCRIPT_1, TYPESCRIPT_2, PYTHON, RVAGENT, CEILING)
SCRIPTED = (TYPESCRIPT_1, TYPESCRIPT_2, PYTHON, RVAGENT)


def run(bench: Bench) -> Iterator[Row | Bars]:
    rounds: defaultdict[tuple[Era, str], list[Timing]] = defaultdict(list)
    for _ in bench.rounds:
        for contender in CONTENDERS:
            for era in contender.eras:
                with contender.enter(bench, era, HOUSEHOLD) as entrant:
                    group = Group(entrant.clients(64), [entrant.calls])
                    rounds[era, contender.name].append(bench.load(group, 2, contender.warmup_s))

    rates: dict[str, dict[str, float]] = {era: {} for era in Era}
    for era in Era:
        for contender in CONTENDERS:
            measure = f"{era}: {contender.name}"
            if not (timings := rounds.get((era, contender.name))):
                yield Row(measure, None, note="does not speak this version")
                continue
            timing = Timing.median_of(timings)
            rates[era][contender.name] = timing.per_s
            ends = (figure(pick(each.per_s for each in timings), "") for pick in (min, max))
            note = f"rounds {' to '.join(ends)}; {timing.spread}"
            yield Row(measure, timing.per_s, "calls/s", note=note)
        yield from _ratios(era, {**rates[Era.SESSIONS], **rates[era]})
    yield Bars("throughput", "presence.now on 64 connections", "calls/s", rates)


def _ratios(era: Era, rates: dict[str, float]) -> Iterator[Row]:
    fastest = max((GO, *SCRIPTED), key=lambda peer: rates[peer.name])
    for words, peer, factor in (
        ("the Rust SDK", RUST, 2),
        ("the Go SDK", GO, 4),
        ("rvagent", RVAGENT, 10),
        (f"the fastest peer but Rust ({fastest.name})", fastest, 2),
    ):
        note = "" if era in peer.eras else f"against its {Era.SESSIONS} figure"
        ratio = rates[OURS.name] / rates[peer.name]
        yield Row(f"{era}: ours over {words}", ratio, "x", at_least(factor), note)
