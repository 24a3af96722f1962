"""Two minutes under load.

1,000 clients make 10,000 calls a second in 2026-07-28, for long enough that whatever the server
does now and then is met. Our own pause is the most CPU time between two chances to answer. The
worst answer also holds the host's stalls, which the peer's shows.
"""

import os
import re
import signal
import sys
from collections.abc import Iterator

from bench.builds import SOURCES
from bench.clients import Era, varied
from bench.contenders import RUST
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group
from bench.product import installed
from bench.results import Row, at_most, figure, under

_TIMED = (sys.executable, "-P", str(SOURCES / "peers" / "timing_steps.py"))


def run(bench: Bench) -> Iterator[Row]:
    calls = [each for call in HOUSEHOLD.presence_calls() for each in varied(call)]
    with installed(bench.generator, HOUSEHOLD) as home, home.serving(_TIMED) as server:
        group = Group(server.clients(1000, Era.STATELESS), [calls], 10_000)
        bench.load(group, 5)
        os.kill(server.process.pid, signal.SIGUSR1)
        ours = bench.load(group, 120, warmup_s=5)
        pause_ms, task = re.findall(r"longest step: (\S+) ms in (.*)", server.process.output())[-1]
    with RUST.enter(bench, Era.STATELESS, HOUSEHOLD) as peer:
        rust = bench.load(Group(peer.clients(1000), [peer.calls], 10_000), 120, warmup_s=10)
    note = f"ours: {ours.spread}; the Rust SDK's: {rust.spread}"
    yield Row("p99 over the Rust SDK's", ours.p99_ms / rust.p99_ms, "x", at_most(2), note)
    yield Row("Our longest pause", float(pause_ms), "ms", under(5), f"in `{task}`")
    note = f"the Rust SDK's is {figure(rust.max_ms, 'ms')}"
    yield Row("Our worst answer", ours.max_ms, "ms", None, note)
