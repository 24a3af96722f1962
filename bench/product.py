"""Runs ruview_actors as its users do: a subprocess with a home, tokens and a live upstream."""

import re
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from bench import frames
from bench.clients import Call, Client, Era, open_clients
from bench.load import Generator
from bench.processes import Command, Process, running
from bench.upstream import Fleet, Upstream, playing
from ruview_actors.access import edits
from ruview_actors.access.document import Document, Grant, render
from ruview_actors.access.scopes import Scope
from ruview_actors.settings.home import Home

NAME = "ruview_actors"
PROBE = "probe"  # a server that sends only what a measurement tells it to

# A second after it connects, the server imports its HTTP client for the first REST poll.
_SETTLING_S = 1.7


@attrs.frozen
class Installation:
    """A home that `serve` and the other commands can run in."""

    home: Home
    fleet: Fleet
    upstreams: Mapping[str, Upstream]
    tokens: Sequence[str]  # of agent0, agent1, …, who hold every scope
    environment: Mapping[str, str]

    def command(self, *words: str, python: Sequence[str] = (sys.executable,)) -> Command:
        return Command([*python, "-m", NAME, *words], self.environment)

    @contextmanager
    def serving(self, python: Sequence[str] = (sys.executable,)) -> Iterator["Server"]:
        """Enters once every node of the fleet answers."""
        with running(self.command("serve", "--port", "0", python=python)) as process:
            url = re.compile(r"http://127\.0\.0\.1:(\d+)/mcp")
            port = process.wait_for("the server's URL", lambda: url.search(process.output()))[1]
            server = Server(self, process, int(port))
            if self.fleet.csi_per_s or self.fleet.vitals_per_s:
                # Nodes are heard in order, so each server's last one stands for all.
                calls = self.fleet.presence_calls(max_age_ms=60_000)
                server.wait_for(*calls[self.fleet.nodes - 1 :: self.fleet.nodes])
            yield server


@attrs.frozen
class Server:
    installation: Installation
    process: Process
    port: int
    _started: float = attrs.field(factory=time.monotonic, init=False)

    def clients(self, number: int, era: Era = Era.SESSIONS) -> list[Client]:
        time.sleep(max(0, self._started + _SETTLING_S - time.monotonic()))
        return open_clients(self.port, era, self.installation.tokens, number)

    @property
    def client(self) -> Client:
        """For single calls."""
        return Client(self.port, Era.STATELESS, self.installation.tokens[0])

    def wait_for(self, *calls: Call) -> None:
        """Repeat each call until it gets its expected answer."""
        for call in calls:

            def is_answered(call: Call = call) -> bool:
                return call.is_answered_by(self.client.answer(call))

            try:
                self.process.wait_for("an answer", is_answered)
            except RuntimeError:
                self.client.result(call)  # raises with the answer that it does get


@contextmanager
def installed(
    generator: Generator,
    fleet: Fleet,
    *,
    agents: int = 8,
    probe: bool = False,
    config: str = "",
    environment: Mapping[str, str] | None = None,
) -> Iterator[Installation]:
    """`config` is TOML for config.toml. `probe` adds a silent server of that name."""
    with tempfile.TemporaryDirectory() as directory, playing(generator, fleet) as upstreams:
        if probe:
            upstreams = {**upstreams, PROBE: Upstream.listen(generator, frames.rest_routes([]))}
        home = Home.at(Path(directory))
        servers = (f'[servers.{name}]\nurl = "{up.url}"' for name, up in upstreams.items() if name)
        home.config_file.write_text("\n".join([config, *servers]))
        tokens = [edits.new_token() for _ in range(agents)]
        home.policy_file.write_bytes(render(_policy(tokens)))
        for path in (home.config_file, home.policy_file):
            path.chmod(0o600)
        variables = {
            "HOME": directory,
            "RUVIEW_HOME": directory,
            "RUVIEW_SENSING_SERVER_URL": upstreams[""].url,
            "RUVIEW_MQTT_URL": "off",
            "RUVIEW_RATE_LIMIT": "1000000",
        }
        yield Installation(home, fleet, upstreams, tokens, {**variables, **(environment or {})})


def _policy(tokens: Sequence[str]) -> Document:
    template = edits.grant(Document(), "agent", Grant((Scope.ALL, Scope.AUDIT)))
    # One edit after another would check the whole document each time.
    agents = {
        f"agent{number}": edits.add_token(template, "agent", token).agents["agent"]
        for number, token in enumerate(tokens)
    }
    return Document(require_token=True, agents=agents)
