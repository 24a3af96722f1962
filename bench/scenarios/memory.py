"""Memory.

Resident memory with three live nodes and no vectors, under the default limits. "Every default
feature" adds a broker, a rule whose incident reaches a webhook, history, the dashboard and
`/metrics`. An idle session has no connection open. A session counts as held if it still answers
after all have been opened.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.request import Request, urlopen

from bench.clients import fields, tool
from bench.harness import HOUSEHOLD, Bench
from bench.load import Group
from bench.reads import reads
from bench.results import Row, at_least, figure, under
from tests.support.mosquitto import Mosquitto
from tests.support.upstream import wait_for
from tests.support.webhook import Webhook

_RULE = '[[rules]]\nname = "Soon"\nwhen = "stays"\nroom = "all"\nfor = "1s"\n'


def run(bench: Bench) -> Iterator[Row]:
    with bench.serving() as server:
        yield Row("After start", server.process.resident_mb(), "MB", under(60))
        calls = [call for named in reads(server.installation.fleet).values() for call in named]
        server.wait_for(*calls)
        bench.load(Group(server.clients(64), [calls]), 3)
        yield Row("After every read under load", server.process.resident_mb(), "MB", under(60))

    yield Row("With every default feature in use", _with_everything(bench), "MB", under(60))

    sessions = bench.count(10_000)
    # In a new process, where no freed memory can hide the growth.
    with bench.serving() as server:
        before = server.process.resident_mb()
        clients = server.clients(sessions)
        after = server.process.resident_mb()
        note = f"{figure(after, 'MB')} with {sessions:,}"
        yield Row("Each idle session", (after - before) * 1000 / sessions, "KB", under(10), note)
        call = server.installation.fleet.presence_calls()[0]
        with server.client.connect() as connection:
            held = sum(call.is_answered_by(client.post(connection, call)[0]) for client in clients)
        yield Row("Sessions held", held, "", at_least(sessions))


def _with_everything(bench: Bench) -> float:
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name)) as broker, Webhook() as hook:
        config = f"rooms.all.nodes = {list(HOUSEHOLD.ids)}\n{_RULE}{hook.rule()}"
        with bench.serving(config=config, environment={"RUVIEW_MQTT_URL": broker.url}) as server:
            calls = [call for named in reads(HOUSEHOLD).values() for call in named]
            server.wait_for(*calls)
            calls += [tool("history.summary", fields(partial=False), since="8h")]
            calls += [tool(name, fields(partial=False)) for name in ("history.days", "events.list")]
            bench.load(Group(server.clients(16), [calls], per_s=500), 3)
            wait_for(lambda: hook.arrivals)
            headers = {"Authorization": f"Bearer {server.client.token}"}
            for path in ("/", "/metrics"):
                url = f"http://127.0.0.1:{server.port}{path}"
                with urlopen(Request(url, headers=headers)) as page:
                    page.read()
            return server.process.resident_mb()
