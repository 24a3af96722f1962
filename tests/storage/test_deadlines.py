"""No statement waits for ever: for a disk, a server, or a client that holds the write lock."""

import os
import signal
import threading
from contextlib import closing, contextmanager

import pytest

from ruview_actors.history.backlog import Batch
from ruview_actors.history.minutes import Figure, Slice
from ruview_actors.history.store import Store
from ruview_actors.storage import postgres as client
from ruview_actors.storage import sqlite
from ruview_actors.storage.sql import Schema, StorageError, Unconfirmed, open_store

SCHEMA = Schema("ruview_notes", 7, ["CREATE TABLE notes (body TEXT)"])


@contextmanager
def frozen_backend(store):
    """Of the tests' own server. To the client it is as if the cable had been pulled."""
    os.kill(pid := store._link.info.backend_pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_command_gives_up_on_a_file_that_hangs(tmp_path, monkeypatch):
    with closing(open_store(tmp_path / "notes.db", SCHEMA)) as store:
        hang = threading.Event()
        store._database.create_function("hang", 0, hang.wait)
        monkeypatch.setattr(sqlite, "DISK_S", 0.05)
        for query in ("SELECT hang()", "SELECT 1"):
            with pytest.raises(StorageError, match="does not answer"):
                store.execute(query)
        hang.set()
        store._watcher._latest.result()


def test_a_slow_statement_and_a_silent_server_are_given_up_on(server_url):
    with closing(open_store(server_url, SCHEMA)) as store:
        store.execute("SELECT set_config('statement_timeout', '200', false)")
        with pytest.raises(StorageError, match="statement timeout"):
            store.execute("SELECT pg_sleep(60)")
        store._link.statement_s = 0
        with frozen_backend(store), pytest.raises(StorageError, match="does not answer"):
            store.execute("SELECT 1")
        assert store.execute("SELECT 1") == [(1,)]


def test_a_client_that_froze_loses_the_write_lock_and_its_write(server_url):
    with (
        closing(open_store(server_url, SCHEMA)) as frozen,
        closing(open_store(server_url, SCHEMA, statement_s=60)) as other,
    ):

        def write_and_freeze():
            with frozen.transaction():
                frozen.execute("INSERT INTO notes VALUES ('late')")
                other.execute("INSERT INTO notes VALUES ('meanwhile')")

        with pytest.raises(StorageError):
            write_and_freeze()
        assert frozen.execute("SELECT body FROM notes") == [("meanwhile",)]


def test_seconds_count_once_when_the_answer_to_a_commit_is_lost(home, database_url, monkeypatch):
    home.env["RUVIEW_DATABASE_URL"] = database_url
    batch = Batch([], [], [Slice("1", 0, {Figure.KNOWN: [(0, 20)]})], {}, None)
    execute = client.Link.execute

    def lose_the_answer(link, script):
        cursor = execute(link, script)
        if "COMMIT" in script:
            link.close()
            execute(link, "SELECT 1")
        return cursor

    with closing(Store(home.settings())) as store:
        with monkeypatch.context() as patch:
            patch.setattr(client.Link, "execute", lose_the_answer)
            with pytest.raises(Unconfirmed):
                store.write(batch, lambda event: (), {})
        store.write(batch, lambda event: (), {})
        assert store.minutes_of("1", 0, 1)[Figure.KNOWN] == 20


def test_a_purge_owns_up_to_a_reader_who_keeps_erased_rows(server_url):
    with (
        closing(open_store(server_url, SCHEMA)) as store,
        closing(open_store(server_url, SCHEMA)) as reader,
    ):
        store.execute("INSERT INTO notes VALUES ('private')")
        with reader.snapshot():
            reader.execute("SELECT 1")
            store.execute("DELETE FROM notes")
            store._statement_s, patience_s = 0, store._statement_s
            assert not store.scrub()
        store._statement_s = patience_s
        assert store.scrub()
