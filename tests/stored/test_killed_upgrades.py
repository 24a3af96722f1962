"""An upgrade is killed before each of its statements in turn, and the next start finishes it."""

import contextlib
import pickle
import sqlite3
import subprocess
import sys

import pytest

from ruview_actors.access.trail import AUDIT
from ruview_actors.history.store import HISTORY
from ruview_actors.storage.sqlite import SqliteConnection
from tests.stored.write_home import HOMES
from tests.support.home import ROOT

# Leaves N.db as a kill before statement N left it. The last is one that was not killed.
KILLER = """
import itertools, os, pickle, shutil, sqlite3, sys
from pathlib import Path
from ruview_actors.storage.sqlite import SqliteConnection

schema, connect = pickle.load(sys.stdin.buffer), sqlite3.connect

def doomed(*arguments, **options):
    database, statements = connect(*arguments, **options), itertools.count()
    database.set_trace_callback(lambda _: next(statements) == last and os.kill(os.getpid(), 9))
    return database

sqlite3.connect = doomed
for last in itertools.count():
    file = shutil.copy(sys.argv[1], Path(sys.argv[2], f"{last:03}.db"))
    if not os.fork():
        SqliteConnection(file, schema).close()
        os._exit(0)
    if os.waitstatus_to_exitcode(os.wait()[1]) != -9:
        break
"""


def format_and_rows(file):
    with contextlib.closing(sqlite3.connect(file)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0], list(database.iterdump())


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
@pytest.mark.parametrize(("name", "schema"), [("history.db", HISTORY), ("audit.db", AUDIT)])
def test_it_ends_as_one_that_was_not_killed(tmp_path, name, schema):
    command = [sys.executable, "-c", KILLER, HOMES / "0.1.0" / name, tmp_path]
    subprocess.run(command, input=pickle.dumps(schema), cwd=ROOT, check=True)
    *killed, spared = sorted(tmp_path.glob("*.db"))
    latest, expected = len(schema.migrations), format_and_rows(spared)
    assert expected[0] == latest
    # Some are cut between two formats, and some inside each step.
    assert {format_and_rows(file)[0] for file in killed} >= set(range(1, latest))
    for file in killed:
        SqliteConnection(file, schema).close()
        assert format_and_rows(file) == expected, file.name
