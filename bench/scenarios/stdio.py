"""stdio.

One call at a time over pipes, timed by a Python loop whose own few microseconds count for every
contender. The first answer is the one to `initialize`, timed from the spawn. Ours is compared with
whichever TypeScript SDK and era is fastest.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

import attrs

from bench.clients import INITIALIZE, INITIALIZED, Call, Era
from bench.contenders import OURS, RVAGENT, TYPESCRIPT_1, TYPESCRIPT_2
from bench.harness import HOUSEHOLD, Bench
from bench.processes import Command, Process, running
from bench.product import installed
from bench.results import Bars, Row, at_most, figure, under

PEERS = (TYPESCRIPT_1, TYPESCRIPT_2, RVAGENT)


@attrs.frozen
class Entry:
    name: str
    era: Era
    command: Command
    call: Call
    warmup_s: float


def run(bench: Bench) -> Iterator[Row | Bars]:
    trips, starts = defaultdict(list), defaultdict(list)
    with installed(bench.generator, HOUSEHOLD) as installation:
        ours = installation.command("stdio", "--agent", "agent0")
        field = [Entry(OURS.name, era, ours, HOUSEHOLD.presence_calls()[0], 0.3) for era in Era]
        field += [
            Entry(peer.name, era, peer.command(bench, "stdio", era), peer.call, peer.warmup_s / 2)
            for peer in PEERS
            for era in peer.eras
        ]
        for _ in bench.rounds:
            for entry in field:
                trips[f"{entry.name}, {entry.era}"].append(_round_trip_us(bench, entry))
        for _ in range(bench.count(10)):
            for entry in field:
                if entry.era is Era.SESSIONS:
                    starts[entry.name].append(_first_answer_ms(entry.command))
        with installation.serving():
            beside_ms = median(_first_answer_ms(ours) for _ in range(bench.count(10)))
            with running(ours, piped=True) as process:
                _checked(process, Era.SESSIONS, INITIALIZE)
                beside_mb = process.resident_mb()

    trip = {name: median(times) for name, times in trips.items()}
    start = {name: median(times) for name, times in starts.items()}
    yield from (Row(f"Round trip: {name}", time_us, "µs") for name, time_us in trip.items())
    typescript = min(time_us for name, time_us in trip.items() if name.startswith("TypeScript"))
    for era in Era:
        ratio = trip[f"{OURS.name}, {era}"] / typescript
        yield Row(f"Round trip: ours in {era} over TypeScript's", ratio, "x")
    yield from (Row(f"First answer: {name}", time_ms, "ms") for name, time_ms in start.items())
    ratio = start[OURS.name] / start[RVAGENT.name]
    yield Row("First answer: ours over rvagent's", ratio, "x", at_most(1))
    ratio, note = beside_ms / start[RVAGENT.name], figure(beside_ms, "ms")
    yield Row("First answer beside `serve`: ours over rvagent's", ratio, "x", at_most(0.5), note)
    yield Row("Memory beside `serve`", beside_mb, "MB", under(25))
    yield Bars("stdio", "Median round trip on stdio", "µs", {"median": trip})


def _send(process: Process, line: bytes) -> None:
    assert process.popen.stdin
    process.popen.stdin.write(line + b"\n")
    process.popen.stdin.flush()


def _exchange(process: Process, era: Era, call: Call) -> tuple[float, str]:
    """The seconds that it took, and the answer."""
    assert process.popen.stdout
    line = call.encoded(era)
    began = time.perf_counter()
    _send(process, line)
    answer = process.popen.stdout.readline()
    return time.perf_counter() - began, answer.decode()


def _checked(process: Process, era: Era, call: Call) -> float:
    seconds, answer = _exchange(process, era, call)
    call.check(answer)
    return seconds


def _first_answer_ms(command: Command) -> float:
    began = time.perf_counter()
    with running(command, piped=True) as process:
        _checked(process, Era.SESSIONS, INITIALIZE)
        return (time.perf_counter() - began) * 1000


def _round_trip_us(bench: Bench, entry: Entry) -> float:
    era, call = entry.era, entry.call
    with running(entry.command, piped=True) as process:
        if era is Era.SESSIONS:
            _checked(process, era, INITIALIZE)
            _send(process, INITIALIZED.encoded(era))
        process.wait_for("a reading", lambda: call.is_answered_by(_exchange(process, era, call)[1]))

        def trips(seconds: float) -> list[float]:
            times, end = [], time.monotonic() + bench.seconds(seconds)
            while time.monotonic() < end:
                times.append(_checked(process, era, call))
            return times

        trips(entry.warmup_s)
        return median(trips(0.5)) * 1e6
