"""The household's state machine, by itself.

A year of one resident is replayed through it: eight rooms with a sensor each, which report every
change and otherwise stay fresh. The live figure is for a node that sends 50 frames a second.
"""

import random
import tempfile
import time
from collections.abc import Iterator

from bench.harness import Bench
from bench.results import Row, figure, under
from ruview_actors.household.machine import Machine
from ruview_actors.household.reports import Report
from ruview_actors.settings.resolved import load_settings

REPORTS_A_DAY = 450
START = 1_800_000_000.0


def run(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        settings = load_settings({"RUVIEW_HOME": home})
    rng, machine, now = random.Random(0), Machine(settings, START), START
    count, sensed = bench.count(365 * REPORTS_A_DAY), dict.fromkeys("12345678", False)
    began = time.process_time()
    for _ in range(count):
        now += rng.expovariate(REPORTS_A_DAY / 86_400)
        node_id = rng.choice("12345678")
        sensed[node_id] ^= True
        machine.report(node_id, _report(now, sensed[node_id], 1e8), now)
        machine.take_output()
    seconds = time.process_time() - began
    note = f"{count:,} reports at {figure(seconds / count * 1e6, 'µs')}"
    yield Row("Replay of a year", seconds, "s", under(10), note)

    machine, began = Machine(settings, START), time.process_time()
    for frame in range(count):
        now = START + frame / 50
        machine.report("1", _report(now, True, 1), now)
    yield Row("A live frame", (time.process_time() - began) / count * 1e6, "µs")


def _report(now: float, present: bool, fresh_s: float) -> Report:
    until = now + fresh_s
    return Report(
        heard_at=now, heard_until_at=until, read_at=now, fresh_until_at=until, present=present
    )
