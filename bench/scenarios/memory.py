"""Memory.

Resident memory with three live nodes and no vectors, under the default limits. An idle session has
no connection open. A session counts as held if it still answers after all have been opened.
"""

from collections.abc import Iterator

from bench.harness import Bench
from bench.load import Group
from bench.reads import reads
from bench.results import Row, at_least, figure, under


def run(bench: Bench) -> Iterator[Row]:
    with bench.serving() as server:
        yield Row("After start", server.process.resident_mb(), "MB", under(60))
        calls = [call for named in reads(server.installation.fleet).values() for call in named]
        server.wait_for(*calls)
        bench.load(Group(server.clients(64), [calls]), 3)
        yield Row("After every read under load", server.process.resident_mb(), "MB", under(60))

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
