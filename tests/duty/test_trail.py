"""The audit trail is bounded in bytes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ruview_actors.access.audit import SEAL_INTERVAL_S
from ruview_actors.access.trail import SEVERAL, AuditEntry, Tampered, Trail
from ruview_actors.model.times import now_ms


@pytest.fixture
def trail(place):
    with closing(Trail(place)) as opened:
        if isinstance(place, Path):
            opened._database.execute("PRAGMA synchronous = OFF")
        yield opened


def asking(agent, nodes, allowed=True, tool="primitives.all_active"):
    reason = "granted" if allowed else "not granted: primitives"
    return [AuditEntry(now_ms(), agent, tool, str(node), allowed, reason) for node in nodes]


def rows(trail, agent):
    return trail.newest(agent=agent, since_ms=0, before_id=None, limit=10**6)


def size(trail, place):
    if isinstance(place, Path):
        trail._database.checkpoint()
        return place.stat().st_size
    assert trail._database.scrub()
    return trail._database.execute("SELECT pg_total_relation_size('audit')")[0][0]


def test_a_steady_poller_costs_under_a_megabyte_a_day_and_every_call_counts(trail, place):
    periods = 86_400 // SEAL_INTERVAL_S
    for _ in range(periods):
        for _ in range(5):
            trail.count(asking("gate", range(6)) + asking("gate", range(6), tool="a.b"), 64e6)
        assert sum(row.count for row in rows(trail, "gate")) % 60 == 0
        trail.seal()
    assert sum(row.count for row in rows(trail, "gate")) == periods * 60
    assert size(trail, place) < 400_000
    assert len(list(trail.verify())) == trail.row_count()


def test_asking_for_a_thousand_nodes_with_no_grant_writes_few_rows(trail):
    for node in range(1000):
        trail.count(asking("prober", [node], allowed=False), 64e6)
    found = rows(trail, "prober")
    assert (len(found), found[0].node_id, sum(row.count for row in found)) == (33, SEVERAL, 1000)


def test_a_flood_pushes_out_nobody_else(trail, place):
    trail.count(asking("carer", range(10)), 500_000)
    for period in range(300):
        trail.count(asking("flood", range(200), tool=f"tool.{period % 30}"), 500_000)
        trail.seal()
        trail.prune(0, 500_000)
    assert len(rows(trail, "carer")) == 10
    assert sum(row.count for row in rows(trail, "flood")) == 60_000
    assert size(trail, place) < 500_000


def test_past_the_cap_the_oldest_go_and_the_chain_holds(trail, place):
    for agent in range(100):
        trail.count(asking(f"agent-{agent}", range(100)), 300_000)
    while trail.prune(0, 300_000):
        pass
    assert 200_000 < size(trail, place) < 320_000
    assert (len(rows(trail, "agent-0")), len(rows(trail, "agent-99"))) == (0, 100)
    assert len(list(trail.verify())) == trail.row_count()


def test_several_writers_keep_one_chain_and_every_count(trail, place):
    def write(agent):
        with closing(Trail(place)) as own:
            for number in range(30):
                own.count(asking(agent, range(3)), 64e6)
                if number % 7 == 0:
                    own.seal()
                    own.prune(0, 64e6)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, ["a", "b", "b"]))
    assert [sum(row.count for row in rows(trail, agent)) for agent in "ab"] == [90, 180]
    assert len(list(trail.verify())) == trail.row_count()
    trail._database.execute("UPDATE audit SET allowed = 0 WHERE id = 5")
    with pytest.raises(Tampered, match="row 5 was changed"):
        list(trail.verify())
