"""Falls and history.

A fall is timed from the upstream's send of one flagged packet to the webhook's read of the alert,
which includes the commit to disk. The summary covers a month of ten nodes, each with rates, about
100 events a day and frequent short gaps. Sixteen clients offer 1,000 `presence.now` calls a second
while one more asks for five such summaries a second.
"""

import random
import statistics
import time
from collections.abc import Iterator
from contextlib import closing

from bench import frames
from bench.clients import fields, tool
from bench.harness import Bench
from bench.load import Group
from bench.product import installed
from bench.results import Row, figure, under
from bench.upstream import Fleet
from ruview_actors.history.backlog import Batch
from ruview_actors.history.minutes import RECORDER, Figure, Slice
from ruview_actors.history.store import Store
from ruview_actors.model.events import Event, EventKind
from ruview_actors.settings.resolved import Settings, load_settings
from tests.support.upstream import FakeUpstream, wait_for
from tests.support.webhook import Webhook

DAYS = 30
FLEET = Fleet(nodes=10, csi_per_s=2)


def run(bench: Bench) -> Iterator[Row]:
    yield _fall_to_webhook(bench)
    with installed(bench.generator, FLEET, config="[history]\nrecord_vitals = true") as home:
        _fill(load_settings(home.environment))
        size = home.home.history_file.stat().st_size
        with home.serving() as server:
            asker, *others = server.clients(17)
            month = tool("history.summary", fields(omitted_rooms=0), since=f"{DAYS}d")
            summaries = Group([asker], [[month]], per_s=5)
            reads = Group(others, [FLEET.presence_calls(max_age_ms=60_000)], per_s=1000)
            alone = bench.load(reads, 5)
            beside, summary = bench.load_together([reads, summaries], 10, warmup_s=2)
    yield Row("30-day, 10-node summary: median", summary.median_ms, "ms", under(50), summary.tail)
    yield Row("Cache reads alone: median", alone.median_ms, "ms", under(1), alone.tail)
    yield Row("Cache reads beside summaries: median", beside.median_ms, "ms", under(1), beside.tail)
    yield Row("Disk for each node and day", size / DAYS / FLEET.nodes / 1000, "KB")


def _fall_to_webhook(bench: Bench) -> Row:
    with FakeUpstream() as upstream, Webhook() as webhook:
        config = f'{webhook.rule()}[servers.falls]\nurl = "{upstream.url}"'
        with bench.serving(config=config):
            upstream.wait_connected()
            delays_ms = []
            # Another node each time, as one node's flags would be a single burst.
            for node in range(1 + bench.count(100)):
                upstream.send(frames.edge_vitals(node))
                time.sleep(0.05)
                sent = time.perf_counter()
                upstream.send(frames.edge_vitals(node, fall_detected=True))
                wait_for(lambda node=node: len(webhook.arrivals) > node)
                delays_ms.append((webhook.arrivals[node] - sent) * 1000)
    first, *rest = delays_ms
    note = f"worst {figure(max(rest), 'ms')}; {figure(first, 'ms')} just after start-up"
    return Row("Fall packet to webhook: median", statistics.median(rest), "ms", under(50), note)


def _fill(settings: Settings) -> None:
    rng, end = random.Random(0), int(time.time())
    start = end - DAYS * 86_400
    with closing(Store(settings)) as store:
        watched = Slice(RECORDER, 0, {Figure.KNOWN: [(start, end)]})
        store.write(Batch([], [], [watched], {}, None), lambda _: (), {})
        for node_id in FLEET.ids:
            known = _runs(rng, start, end, on_s=3600, off_s=10)
            stays = _runs(rng, start, end, on_s=900, off_s=800)
            moving = [run for a, b in stays for run in _runs(rng, a, b, on_s=30, off_s=120)]
            runs = {Figure.KNOWN: known, Figure.OCCUPIED: stays, Figure.MOVING: moving}
            minutes = [minute for a, b in stays for minute in range(a // 60, b // 60)]
            means = {
                Figure.BREATHING: {minute: rng.gauss(15, 2) for minute in minutes},
                Figure.HEART_RATE: {minute: rng.gauss(70, 8) for minute in minutes},
            }
            claims = [_claim(node_id, s, s == stay[0]) for stay in stays for s in stay]
            piece = Slice(node_id, 0, runs | {Figure.STILL: known}, means)
            store.write(Batch([], claims, [piece], {}, None), lambda _: (), {})


def _runs(
    rng: random.Random, start: int, end: int, *, on_s: int, off_s: int
) -> list[tuple[int, int]]:
    runs = []
    while start < end:
        stop = min(end, start + rng.randint(1, 2 * on_s))
        runs.append((start, stop))
        start = stop + rng.randint(1, 2 * off_s)
    return runs


def _claim(node_id: str, unix_s: int, arrived: bool) -> Event:
    return Event(
        event_id=f"ev_{node_id}_{unix_s}",
        kind=EventKind.ARRIVED if arrived else EventKind.LEFT,
        node_id=node_id,
        node_ids=(node_id,),
        room=node_id,
        timestamp_ms=unix_s * 1000,
        simulated=False,
    )
