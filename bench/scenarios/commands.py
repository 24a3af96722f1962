"""Commands.

From spawn to exit, with cached bytecode. Every command that `--help` lists is timed printing its
own help, which is its start-up. The common ones are also timed doing their work, beside a running
server.
"""

import re
import sys
from collections.abc import Iterator

from bench.harness import Bench
from bench.processes import Command
from bench.results import Row

AT_WORK = (
    ("policy", "show"),
    ("policy", "grant", "agent1", "vitals"),
    ("token", "list"),
)


def run(bench: Bench) -> Iterator[Row]:
    runs = bench.count(5)
    with bench.serving() as server:
        command = server.installation.command
        listing = command("--help").timed()[1].partition("Commands:")[2]
        if not (names := re.findall(r"^  (\S+)", listing, re.MULTILINE)):
            raise RuntimeError("`--help` lists no commands")
        yield Row("Python alone", Command([sys.executable, "-c", ""]).median_ms(runs), "ms")
        for words in (("--version",), ("--help",), *((name, "--help") for name in names), *AT_WORK):
            yield Row(f"`{' '.join(words)}`", command(*words).median_ms(runs), "ms")
