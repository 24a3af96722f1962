"""The Python side of the native load generator in `generator/`."""

import json
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from bench.builds import CARGO, built
from bench.clients import Call, Change, Client
from bench.processes import GENERATOR_CORE, Command, Process, running
from bench.results import figure


@attrs.frozen
class Group:
    """Clients that behave alike."""

    clients: Sequence[Client]
    scripts: Sequence[Sequence[Call]]  # dealt to the clients in turn; each is called in a cycle
    per_s: float | None = None  # over all clients, in open loop; None is closed loop
    depth: int = 1  # requests in flight on each connection

    def plan(self) -> dict[str, Any]:
        era = self.clients[0].era
        return {
            "heads": [client.head() for client in self.clients],
            "scripts": [[call.plan(era) for call in script] for script in self.scripts],
            "per_s": self.per_s,
            "depth": self.depth,
        }


@attrs.frozen
class Timing:
    median_ms: float
    p99_ms: float
    max_ms: float
    per_s: float = 0
    repeats: float = 0  # calls that did not yet show their change, for each one that did

    @classmethod
    def median_of(cls, rounds: Sequence["Timing"]) -> "Timing":
        return cls(*map(statistics.median, zip(*map(attrs.astuple, rounds), strict=True)))

    @property
    def tail(self) -> str:
        return f"p99 {figure(self.p99_ms, 'ms')}"

    @property
    def spread(self) -> str:
        return f"median {figure(self.median_ms, 'ms')}, {self.tail}"


@attrs.frozen
class Generator:
    process: Process

    def ask(self, command: str, **arguments: object) -> Any:
        pipes = self.process.popen
        assert pipes.stdin
        assert pipes.stdout
        pipes.stdin.write(json.dumps({"command": command, **arguments}).encode() + b"\n")
        pipes.stdin.flush()
        answer = json.loads(pipes.stdout.readline())
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer["result"]

    def load(self, groups: Sequence[Group], seconds: float, warmup_s: float) -> list[Timing]:
        """Run all groups at once. Raises at the first wrong answer."""
        reports = self.ask(
            "load",
            port=groups[0].clients[0].port,
            seconds=seconds,
            warmup_s=warmup_s,
            groups=[group.plan() for group in groups],
        )
        return [Timing(**report) for report in reports]

    def push(
        self,
        port: int,
        streams: Sequence[str],
        changes: Sequence[Change],
        rounds: int,
        gap_s: float,
    ) -> Timing:
        """Open event streams with these requests, and time each change's way to each of them."""
        plans = [attrs.asdict(change) for change in changes]
        return Timing(
            **self.ask(
                "push", port=port, requests=streams, changes=plans, rounds=rounds, pause_s=gap_s
            )
        )


@contextmanager
def open_generator() -> Iterator[Generator]:
    program = built("generator", *CARGO) / "target" / "release" / "generator"
    with running(Command([program], core=GENERATOR_CORE), piped=True) as process:
        yield Generator(process)
