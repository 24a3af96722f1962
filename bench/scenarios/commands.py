"""Commands.

From spawn to exit, with cached bytecode. Every command that `--help` lists is timed printing its
own help, which is its start-up. The common ones are also timed doing their work, beside a running
server that shares their core. `call` and `wait` reach it over HTTP, with the official SDK. With
`--agent`, and in the last two rows, they use its local port, as they do by default.
"""

import re
import sys
from collections.abc import Iterator

import attrs

from bench.harness import Bench
from bench.processes import Command
from bench.results import Row, at_most

AT_WORK = (
    ("policy", "show"),
    ("policy", "grant", "agent1", "vitals"),
    ("token", "list"),
    ("connect", "claude-code"),
    ("call", "presence.now", "node_id=1"),
    ("call", "presence.now", "node_id=1", "--agent", "agent0"),
    ("wait", "present", "--node", "1", "--timeout", "10"),
)


def run(bench: Bench) -> Iterator[Row]:
    runs = bench.count(5)
    with bench.serving() as server:
        remote = {
            "RUVIEW_MCP_URL": f"http://127.0.0.1:{server.port}/mcp",
            "RUVIEW_MCP_TOKEN": server.client.token,
        }
        environment = {**server.installation.environment, **remote}
        command = attrs.evolve(server.installation, environment=environment).command
        listing = command("--help").timed()[1]
        if not (names := re.findall(r"^  ([a-z]+)  ", listing, re.MULTILINE)):
            raise RuntimeError("`--help` lists no commands")
        yield Row("Python alone", Command([sys.executable, "-c", ""]).median_ms(runs), "ms")
        times_ms = {}
        for words in (("--version",), ("--help",), *((name, "--help") for name in names), *AT_WORK):
            times_ms[words] = command(*words).median_ms(runs)
            yield Row(f"`{' '.join(words)}`", times_ms[words], "ms")
        for words in (AT_WORK[4], AT_WORK[6]):
            ratio = server.installation.command(*words).median_ms(runs) / times_ms["token", "list"]
            yield Row(f"`{words[0]}` beside `serve`, over `token list`", ratio, "x", at_most(1.5))
