"""A temporary home, and the ways to run the product in it."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import attrs

from ruview_actors.access import edits
from ruview_actors.access.document import Grant
from ruview_actors.access.policy_file import edit_policy
from ruview_actors.access.scopes import Scope
from ruview_actors.bridge import open_bridge
from ruview_actors.model.times import iso_utc, now_ms
from ruview_actors.server.serving import open_server
from ruview_actors.settings.home import Home as Place
from ruview_actors.settings.resolved import load_settings, with_database
from tests.support.clients import HttpClient, StdioClient

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "ruview_actors"]


class Home:
    def __init__(self, path):
        self.path = path
        path.mkdir(mode=0o700, exist_ok=True)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("RUVIEW_", "RVAGENT_", "PYTHONDONTWRITEBYTECODE"))
        }
        self.env |= {
            "RUVIEW_HOME": str(path),
            "RUVIEW_SENSING_SERVER_URL": "off",
            "RUVIEW_MQTT_URL": "off",
            "RVAGENT_HTTP_PORT": "0",
            "PYTHONPATH": str(ROOT),
        }

    def configure(self, toml):
        (self.path / "config.toml").write_text(toml, encoding="utf-8")

    def edit(self, change):
        edit_policy(with_database(Place.at(self.path), self.env, None), change)

    def grant(self, agent, *scopes, nodes=None, for_s=None, max_subscription_s=None):
        expires = None if for_s is None else iso_utc(now_ms() + int(for_s * 1000))
        grant = Grant(
            tuple(map(Scope, scopes)), nodes and tuple(nodes), expires, max_subscription_s
        )
        self.edit(lambda document: edits.grant(document, agent, grant))

    def revoke(self, agent, *scopes):
        self.edit(lambda document: edits.revoke(document, agent, tuple(map(Scope, scopes))))

    def pause(self, paused=True):
        self.edit(lambda document: attrs.evolve(document, paused=paused))

    def token(self, agent):
        token = edits.new_token()
        self.edit(lambda document: edits.add_token(document, agent, token))
        return token

    def settings(self):
        return load_settings(self.env)

    def open_bridge(self):
        """`async with`: the whole tree in this process, with no transport."""
        return open_bridge(self.settings())

    def open_server(self):
        """`async with ... as (bridge, base_url)`: the same behind HTTP."""
        return open_server(self.settings())

    def run(self, *arguments, input="", timeout=90):
        """A command, run to its end."""
        return subprocess.run(
            [*COMMAND, *map(str, arguments)],
            env=self.env,
            input=input,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )

    @contextlib.contextmanager
    def started(self, *arguments, **options):
        """A command in the background, stopped on leaving the block. `.log()` is its stderr."""
        with (
            tempfile.NamedTemporaryFile() as log,
            subprocess.Popen(
                [*COMMAND, *map(str, arguments)],
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                **options,
            ) as process,
        ):
            process.log = lambda: Path(log.name).read_text()
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(30)
                finally:
                    process.kill()
                    print(process.log())

    @contextlib.contextmanager
    def serve(self, *arguments, **options):
        with self.started("serve", *arguments, **options) as process:
            greeting = process.stdout.readline().decode()
            match = re.search(r"(https?://\S+)/mcp", greeting)
            assert match, process.log()
            server = Server(process, match[1])
            try:
                yield server
            finally:
                for client in server.clients:
                    client.close()

    @contextlib.contextmanager
    def stdio(self, *arguments, version="2025-11-25"):
        with self.started("stdio", *arguments) as process:
            yield StdioClient(process, version)


class Server:
    def __init__(self, process, base_url):
        self.process = process
        self.base_url = base_url
        self.url = f"{base_url}/mcp"
        self.port = int(base_url.rpartition(":")[2])
        self.clients = []

    def client(self, token=None, version="2026-07-28"):
        self.clients.append(HttpClient(self.url, token, version))
        return self.clients[-1]
