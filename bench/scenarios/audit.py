"""Audit queries.

A trail of twenty days, in which one agent is rare. Tool calls come one at a time; commands are
timed from spawn to exit.
"""

from collections.abc import Iterator
from contextlib import closing

from bench.clients import fields, tool
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group
from bench.product import installed
from bench.results import Row, under
from ruview_actors.access.trail import AuditEntry, Trail
from ruview_actors.model.times import now_ms

SPAN_MS = 20 * 86_400_000


def run(bench: Bench) -> Iterator[Row]:
    for rows in (bench.count(50_000), bench.count(500_000)):
        with installed(bench.generator, HOUSEHOLD) as installation:
            with closing(Trail(installation.home.audit_file)) as trail:
                trail.append(_entries(rows))
            for words in (("audit",), ("audit", "verify")):
                elapsed_ms = installation.command(*words).median_ms(len(bench.rounds))
                yield Row(f"{rows:,} rows: `{' '.join(words)}`", elapsed_ms, "ms")
            queries = {
                "one agent": tool("policy.audit_log", fields(agent_id="agent1"), agent_id="agent1"),
                "a rare agent": tool("policy.audit_log", fields(agent_id="rare"), agent_id="rare"),
                "since a time": tool(
                    "policy.audit_log",
                    fields(agent_id="agent2"),
                    agent_id="agent2",
                    since_ts=now_ms() - SPAN_MS // 2,
                ),
            }
            with installation.serving() as server:
                auditor, *readers = server.clients(17)
                for name, call in queries.items():
                    timing = bench.load(Group([auditor], [[call]]), 0.5, warmup_s=0.1)
                    measure = f"{rows:,} rows: `policy.audit_log`, {name}"
                    yield Row(measure, timing.median_ms, "ms", note=timing.tail)
                reading = Group(readers, [HOUSEHOLD.presence_calls()], per_s=2000)
                timing = bench.load_together([reading, Group([auditor], [[*queries.values()]])], 1)[
                    0
                ]
                measure = f"{rows:,} rows: `presence.now` beside constant queries"
                yield Row(measure, timing.median_ms, "ms", under(1), timing.tail)


def _entries(rows: int) -> Iterator[AuditEntry]:
    first_ms = now_ms() - SPAN_MS
    for row in range(rows):
        agent = "rare" if row % 5000 == 0 else f"agent{row % 8}"
        at_ms = first_ms + SPAN_MS * row // rows
        yield AuditEntry(
            at_ms, agent, "presence.now", str(row % 3 + 1), True, "granted", row % 40 + 1
        )
