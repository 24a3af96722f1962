"""Replicas on PostgreSQL.

The database runs on this machine, on the generator's core, with fsync on. Calls a second are
`presence.now` on 64 connections, on each database by turns. A change is timed from the request to
one replica until another shows it. The load is what PostgreSQL's own statistics count, as the
difference that more replicas, more nodes or an agent make.
"""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from bench import frames
from bench.clients import compact, tool
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group
from bench.product import PROBE, Installation, Server, installed
from bench.results import Row, at_least, figure, under
from bench.upstream import Fleet
from tests.support.postgres import Postgres

LARGE = Fleet(nodes=25, servers=8, csi_per_s=0)
WINDOW_S = 15  # from one of the recorder's checkpoints to the next
UNITS = ("transactions/s", "rows read/s", "rows written/s", "bytes of log/s")
_EVENT_ID = re.compile(r"ev_\w+")
_COUNTS = """
    SELECT xact_commit + xact_rollback, tup_returned + tup_fetched,
        tup_inserted + tup_updated + tup_deleted, pg_current_wal_insert_lsn() - '0/0'
    FROM pg_stat_database WHERE datname = '{}'"""


def run(bench: Bench) -> Iterator[Row]:
    with Postgres(fsync="on") as postgres:
        with _home(bench, postgres, HOUSEHOLD) as home, home.serving() as first:
            yield _calls(bench, first)
            alone = _load(bench, postgres, home, time.sleep)
            yield from _rows("One replica with 3 nodes", alone)
            group = Group(first.clients(8), [HOUSEHOLD.presence_calls()], per_s=800)
            asked = _load(bench, postgres, home, lambda s: bench.generator.load([group], s, 0))
            yield from _rows("Each agent that keeps asking about 3 nodes", asked, alone, 8)
            with ExitStack() as stack:
                others = [stack.enter_context(home.serving()) for _ in range(3)]
                four = _load(bench, postgres, home, time.sleep)
                yield from _rows("Each further replica", four, alone, 3)
                query = "SELECT count(*) - 1 FROM pg_stat_activity WHERE client_port > 0"
                yield Row("Each replica: connections", int(postgres.sql(query)) / 4)
                yield from _changes(bench, home, others[0], first)
        with _home(bench, postgres, LARGE) as home, home.serving():
            time.sleep(bench.seconds(WINDOW_S))  # past the first writing of each node
            large = _load(bench, postgres, home, time.sleep)
            yield from _rows("Each further node", large, alone, len(LARGE.ids) - 3)


@contextmanager
def _home(bench: Bench, postgres: Postgres, fleet: Fleet) -> Iterator[Installation]:
    with (
        postgres.database() as url,
        installed(
            bench.generator, fleet, probe=True, environment={"RUVIEW_DATABASE_URL": url}
        ) as home,
    ):
        home.command("policy", "import", str(home.home.policy_file)).timed()
        home.command("policy", "grant", "agent0", "pause", "acknowledge").timed()
        yield home


def _calls(bench: Bench, on_postgres: Server) -> Row:
    with bench.serving(probe=True) as on_sqlite:
        calls = [HOUSEHOLD.presence_calls()]
        groups = [Group(server.clients(64), calls) for server in (on_postgres, on_sqlite)]
        rounds = [[bench.load(each, 1).per_s for each in groups] for _ in range(bench.count(5))]
    ours, base = map(statistics.median, zip(*rounds, strict=True))
    note = f"{figure(ours, 'calls/s')} and {figure(base, 'calls/s')}"
    return Row("Calls a second, PostgreSQL over SQLite", ours / base, "x", at_least(0.9), note)


def _load(
    bench: Bench, postgres: Postgres, home: Installation, spend: Callable[[float], object]
) -> list[float]:
    query = _COUNTS.format(home.environment["RUVIEW_DATABASE_URL"].rpartition("/")[2])
    time.sleep(bench.seconds(2))  # the statistics lag
    before, began = postgres.sql(query).split("|"), time.perf_counter()
    spend(bench.seconds(WINDOW_S))
    after, seconds = postgres.sql(query).split("|"), time.perf_counter() - began
    return [(int(new) - int(old)) / seconds for old, new in zip(before, after, strict=True)]


def _rows(
    name: str, load: list[float], base: list[float] | None = None, among: int = 1
) -> Iterator[Row]:
    shares = [max(0, a - b) / among for a, b in zip(load, base or [0] * len(load), strict=True)]
    yield Row(name, shares[0], UNITS[0], note="; ".join(map(figure, shares[1:], UNITS[1:])))


def _changes(bench: Bench, home: Installation, one: Server, other: Server) -> Iterator[Row]:
    def status() -> str:
        return compact(other.client.answer(tool("home.status", [])))

    def delay_ms(name: str, shows: Callable[[], bool], **arguments: object) -> float:
        began = time.perf_counter()
        one.client.result(tool(name, [], **arguments))
        while not shows():
            if time.perf_counter() - began > 10:
                raise RuntimeError(f"{name} never reached the other replica")
        return (time.perf_counter() - began) * 1000

    acknowledgements, pauses = [], []
    for node in range(1, bench.count(10) + 1):
        home.upstreams[PROBE].burst([[frames.edge_vitals(node, fall_detected=True)]], 1)
        event_id = other.process.wait_for("the fall", lambda: _EVENT_ID.search(status()))[0]
        time.sleep(0.2)
        gone = lambda: not _EVENT_ID.search(status())  # noqa: E731
        acknowledgements.append(delay_ms("events.acknowledge", gone, event_id=event_id))
    for _ in acknowledgements:
        time.sleep(0.1)
        pauses.append(delay_ms("policy.pause", lambda: "has paused" in status()))
        delay_ms("policy.resume", lambda: "has paused" not in status())
    for name, delays in (("An acknowledgement", acknowledgements), ("A pause", pauses)):
        note = f"median {figure(statistics.median(delays), 'ms')} of {len(delays)}"
        yield Row(f"{name} holds on another replica: slowest", max(delays), "ms", under(1000), note)
