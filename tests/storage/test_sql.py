"""What every store relies on, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ruview_actors.storage.sql import Schema, StorageError, open_store

FIRST = "CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT, extra BLOB)"
SCHEMA = Schema(
    "ruview_notes", 7, [FIRST, "CREATE TABLE tally (n INTEGER); INSERT INTO tally VALUES (0)"]
)


@pytest.fixture
def store(place):
    with closing(open_store(place, SCHEMA)) as opened:
        yield opened


def test_values_come_back_as_they_were_given(store):
    rows = [(2**62, "100% '?' :x %s \\ é😀; --", b"\0'\xff"), (1, None, b"")]
    with store.transaction():
        store.executemany("INSERT INTO notes VALUES (?, ?, ?)", rows)
    assert store.execute("SELECT * FROM notes ORDER BY id DESC") == rows
    assert store.execute("SELECT id FROM notes WHERE id = :flag", {"flag": True}) == [(1,)]
    assert store.execute("DELETE FROM notes WHERE id BETWEEN ?1 AND ?1", (1,)).rowcount == 1


def test_those_who_start_at_once_migrate_once_and_lose_no_write(place):
    def count(_):
        with closing(open_store(place, SCHEMA)) as store:
            for _ in range(10):
                with store.transaction():
                    ((n,),) = store.execute("SELECT n FROM tally")
                    store.execute("UPDATE tally SET n = ?", (n + 1,))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    with closing(open_store(place, SCHEMA)) as store:
        assert store.execute("SELECT n FROM tally") == [(40,)]


def test_an_older_format_is_upgraded_and_a_newer_one_refused(place):
    older = SCHEMA._replace(migrations=[FIRST])
    with closing(open_store(place, older)) as store:
        store.execute("INSERT INTO notes VALUES (1, 'kept', NULL)")
    with closing(open_store(place, SCHEMA)) as store:
        assert store.execute("SELECT body, n FROM notes, tally") == [("kept", 0)]
    with pytest.raises(StorageError, match="format 2 is newer"):
        open_store(place, older)


def test_a_failed_transaction_leaves_nothing_and_only_a_write_is_news(store, place):
    with closing(open_store(place, SCHEMA)) as other:
        before = other.version()
        with pytest.raises(ZeroDivisionError), store.transaction():
            store.execute("UPDATE tally SET n = 1").rowcount / 0
        with store.transaction():
            assert store.execute("SELECT n FROM tally") == [(0,)]
        assert other.version() == before
        with other.snapshot():
            assert other.execute("SELECT n FROM tally") == [(0,)]
            store.execute("UPDATE tally SET n = 2")
            assert other.execute("SELECT n FROM tally") == [(0,)]
        assert other.version() != before


def test_a_restart_of_the_server_costs_no_statement(postgres, server_url):
    with closing(open_store(server_url, SCHEMA)) as store:
        with postgres.stopped():
            pass
        store.execute("UPDATE tally SET n = 1")
        with postgres.stopped(), pytest.raises(StorageError, match="refused"):
            store.version()
        assert store.execute("SELECT n FROM tally") == [(1,)]
