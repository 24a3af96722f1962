"""Our server and the peers, behind one interface."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import attrs

from bench import product
from bench.builds import CARGO, SOURCES, built
from bench.clients import Call, Client, Era, compact, fields, in_text, open_clients, tool, varied
from bench.harness import Bench
from bench.processes import Command, Process, free_port, running
from bench.upstream import Fleet, Upstream

# The same members as our answer.
_ANSWER = {
    "ok": True,
    "node_id": "1",
    "timestamp_ms": 1_800_000_000_000,
    "age_ms": 12,
    "simulated": False,
    "present": True,
    "sensed_now": True,
    "last_sensed_ms": 1_800_000_000_000,
    "room": "1",
    "n_persons": 1,
    "confidence": 0.62,
}
_ENVIRONMENT = {"BENCH_ANSWER": compact(_ANSWER), "NODE_ENV": "production", "GOGC": "400"}
_CONSTANT_CALL = tool("presence.now", fields(node_id="1", present=True), node_id="1")
# The default young generation makes V8 collect far more often than a server needs to.
_NODE = ("node", "--max-semi-space-size=64")
_NPM = ("npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund")


@attrs.frozen
class Entrant:
    """A contender that is listening."""

    process: Process
    clients: Callable[[int], list[Client]]
    calls: Sequence[Call]


@attrs.frozen
class Peer:
    name: str
    command: Callable[[Bench, str, Era], Command]  # given a port, or "stdio"
    eras: tuple[Era, ...] = tuple(Era)
    warmup_s: float = 0.3
    call: Call = _CONSTANT_CALL

    @contextmanager
    def enter(self, bench: Bench, era: Era, fleet: Fleet) -> Iterator[Entrant]:
        port = free_port()
        with running(self.command(bench, str(port), era)) as process:
            process.wait_for_port(port)
            yield Entrant(
                process, lambda n: open_clients(port, era, ["unused"], n), varied(self.call)
            )


@contextmanager
def _enter_ours(bench: Bench, era: Era, fleet: Fleet) -> Iterator[Entrant]:
    with bench.serving(fleet) as server:
        calls = [each for call in fleet.presence_calls() for each in varied(call)]
        yield Entrant(server.process, lambda n: server.clients(n, era), calls)


@attrs.frozen
class Ours:
    name: str = product.NAME
    eras: tuple[Era, ...] = tuple(Era)
    warmup_s: float = 0.3
    enter: Callable[[Bench, Era, Fleet], AbstractContextManager[Entrant]] = _enter_ours


def _go(bench: Bench, port: str, era: Era) -> Command:
    program = built("peers/go", "go", "build", "-o", "peer", ".") / "peer"
    return Command([program, port, era], _ENVIRONMENT)


def _rust(bench: Bench, port: str, era: Era) -> Command:
    return Command([built("peers/rust", *CARGO) / "target/release/peer", port, era], _ENVIRONMENT)


def _turbo(bench: Bench, port: str, era: Era) -> Command:
    return Command([built("peers/turbomcp", *CARGO) / "target/release/peer", port], _ENVIRONMENT)


def _typescript(script: str) -> Callable[[Bench, str, Era], Command]:
    return lambda _, port, era: Command(
        [*_NODE, built("peers/node", *_NPM) / script, port, era], _ENVIRONMENT
    )


def _python(script: str) -> Callable[[Bench, str, Era], Command]:
    return lambda _, port, era: Command(
        [sys.executable, "-P", SOURCES / "peers" / script, port], _ENVIRONMENT
    )


def _rvagent(bench: Bench, port: str, era: Era) -> Command:
    """It has no constant tool: each call asks a REST route, which the generator answers."""
    vitals = compact(_ANSWER | {"presence": True})
    mock = Upstream.listen(bench.generator, {"/api/v1/vitals/1/latest": vitals})
    environment = {**_ENVIRONMENT, "RUVIEW_SENSING_SERVER_URL": mock.url}
    if port != "stdio":
        environment |= {"RVAGENT_HTTP_HOST": "127.0.0.1", "RVAGENT_HTTP_PORT": port}
    script = built("peers/node", *_NPM) / "node_modules/@ruvnet/rvagent/dist/index.js"
    return Command([*_NODE, script], environment)


_JIT_S = 8.0  # on one core, V8 keeps getting faster for about this long
OURS = Ours()
GO = Peer("Go SDK", _go)
RUST = Peer("Rust SDK", _rust)
TURBO = Peer("TurboMCP", _turbo)
TYPESCRIPT_1 = Peer("TypeScript SDK 1", _typescript("sdk1.js"), (Era.SESSIONS,), _JIT_S)
TYPESCRIPT_2 = Peer("TypeScript SDK 2", _typescript("sdk2.js"), warmup_s=_JIT_S)
PYTHON = Peer("Python SDK", _python("python_sdk.py"))
RVAGENT = Peer(
    "rvagent",
    _rvagent,
    (Era.SESSIONS,),
    _JIT_S,
    attrs.evolve(_CONSTANT_CALL, expect=in_text(['"node_id": "1"', '"present": true'])),
)
CEILING = Peer("Bare Trio echo", _python("ceiling.py"))
