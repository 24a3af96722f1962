"""Faulty clients.

Sixteen healthy clients offer 1,000 `presence.now` calls a second between them. Beside them, a new
faulty client comes every 50 ms, of one kind at a time. Those that stall stay until the row ends.
Each p99 is the median of three rounds. The faults are the ones that the tests use, in
`tests/faults/bad_clients.py`.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from bench.harness import Bench
from bench.load import Group, Timing
from bench.results import Row, figure, under
from tests.faults.bad_clients import STALLS, Refused, refused_requests
from tests.server.transport.wire import Wire

SECONDS = 1.5
GAP_S = 0.05


def run(bench: Bench) -> Iterator[Row]:
    with bench.serving() as server, ThreadPoolExecutor(1) as pool:
        fleet, port = server.installation.fleet, server.port
        healthy = Group(server.clients(16), [fleet.presence_calls()], per_s=1000)
        auth = {"Authorization": f"Bearer {server.installation.tokens[0]}"}

        def timed() -> Timing:
            return Timing.median_of([bench.load(healthy, SECONDS) for _ in bench.rounds])

        def beside(fault: Callable[[], object]) -> tuple[Timing, float]:
            """The healthy clients' timing, and the median milliseconds that `fault` took."""
            load, took = pool.submit(timed), []
            while not load.done():
                began = time.perf_counter()
                fault()
                took.append((time.perf_counter() - began) * 1000)
                time.sleep(GAP_S)
            return load.result(), statistics.median(took)

        def row(name: str, timing: Timing, note: str = "") -> Row:
            note += f"server at {figure(server.process.resident_mb(), 'MB')}"
            return Row(f"Healthy clients' p99, beside: {name}", timing.p99_ms, "ms", under(5), note)

        yield row("nothing", timed())
        for name, refused in refused_requests(**auth).items():
            timing, took_ms = beside(partial(_get_refused, port, refused))
            yield row(name, timing, f"refused in {figure(took_ms, 'ms')}; ")
        for stall in STALLS:
            with ExitStack() as stalled:
                timing, _ = beside(partial(_hold, stalled, partial(stall, port, **auth)))
                yield row(stall.__name__.replace("_", " "), timing)


def _get_refused(port: int, refused: Refused) -> None:
    with Wire(port) as wire:
        response = wire.ask(refused.request)
    if response.status != refused.status or refused.cause not in response.problem:
        raise RuntimeError(f"wanted {refused.status} but got {response.body[:200]!r}")


def _hold(stalled: ExitStack, stall: Callable[[], Wire]) -> None:
    stalled.callback(stall().reset)
