"""The lease as PostgreSQL grants it, and a bridge that loses the database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ruview_actors.duty.claim_table import ClaimTable, read_replicas
from ruview_actors.duty.claims import Deposed
from ruview_actors.duty.handover import Claim, DutyState
from ruview_actors.history.store import HISTORY
from ruview_actors.history.writer import Role
from ruview_actors.storage.sql import ServerError, open_store
from tests.duty.asking import alerted, fall, stored_falls
from tests.support.upstream import until

LAPSE = "UPDATE ruview_duty.lease SET until = now(); UPDATE ruview_duty.claims SET until = now()"


@pytest.fixture
def beat(server_url):
    """Whether the process of that name is granted the lease, and whom it sees."""
    boards = {name: ClaimTable(server_url, list) for name in "abcdefgh"}

    def beat(name, state=DutyState.BIDDING):
        others, granted = boards[name].exchange(name, Claim(state=state))
        return granted, set(others)

    beat.boards = boards
    yield beat
    for board in boards.values():
        board.withdraw()


def test_it_passes_on_when_it_is_given_up_or_lapses(beat, postgres, database_url, server_url):
    assert beat("a", DutyState.WAITING) == (False, set())
    assert beat("b") == (True, {"a"})
    assert beat("a") == (False, {"b"})
    assert beat("b", DutyState.WAITING) == (False, {"a"})
    assert beat("a") == (True, {"b"})
    postgres.sql(LAPSE, database_url)
    assert beat("b") == (True, set())
    assert beat("a", DutyState.HOLDING) == (False, {"b"})
    beat.boards["b"].withdraw()
    assert beat("a") == (True, set())
    assert [each.is_on_duty for each in read_replicas(server_url)] == [True]


def test_of_many_that_bid_at_once_one_gets_it(beat, postgres, database_url):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: beat(name, DutyState.WAITING), beat.boards))
        for _ in range(10):
            postgres.sql(LAPSE, database_url)
            assert sum(granted for granted, _ in pool.map(beat, beat.boards)) == 1


def test_it_is_renewed_but_does_not_pass_during_a_write(beat, postgres, database_url, server_url):
    assert beat("a")[0]
    assert not beat("b")[0]
    with closing(open_store(server_url, HISTORY)) as history:
        with history.transaction():
            history.execute("SELECT set_config('idle_in_transaction_session_timeout', '0', true)")
            beat.boards["a"].fence("a", history)
            assert beat("a")[0]
            postgres.sql(LAPSE, database_url)
            with pytest.raises(ServerError, match="timeout"):
                beat("b")
        assert beat("b")[0]
        with pytest.raises(Deposed), history.transaction():
            beat.boards["a"].fence("a", history)


async def test_a_holder_whose_clock_stood_still_writes_nothing(
    home, postgres, database_url, monkeypatch
):
    """As in a virtual machine that was paused, it believes that it still has the lease."""
    home.env["RUVIEW_DATABASE_URL"] = database_url
    async with home.open_bridge() as bridge:
        writer = bridge.history.writer
        await until(lambda: writer.role is Role.LEADING)
        monkeypatch.setattr(ClaimTable, "exchange", lambda *_: ({}, True))
        taken = "UPDATE ruview_duty.lease SET holder = 'another', until = 'infinity'"
        await until(lambda: not writer.backlog)
        postgres.sql(taken, database_url)
        written = postgres.sql("SELECT written_ms FROM ruview_history.watch", database_url)
        term = writer.lease.term
        await bridge.household.checkpoint()
        await until(lambda: writer.lease.term > term)
        assert not writer.problem
    assert postgres.sql("SELECT written_ms FROM ruview_history.watch", database_url) == written


async def test_falls_are_told_while_the_database_is_lost(
    home, upstream, webhook, postgres, database_url
):
    home.env["RUVIEW_DATABASE_URL"] = database_url
    home.configure(webhook.rule())
    webhook.status = 503
    async with home.open_bridge() as bridge:
        upstream.send(fall(1))
        await until(lambda: webhook.refused)
        with postgres.stopped():
            await until(lambda: bridge.history.writer.problem)
            assert "PostgreSQL cannot be used" in bridge.readiness.problems()[0]
            webhook.status = 200
            upstream.send(fall(2))
            await until(lambda: len(alerted(webhook)) == 2)
        await until(lambda: not bridge.history.writer.problem)
        sent = "SELECT count(sent_ms) FROM ruview_history.deliveries"
        await until(lambda: postgres.sql(sent, database_url) == "2")
    told = sorted((each["node_id"], each["stored"], each["event_id"]) for each in alerted(webhook))
    first, second = stored_falls(home)
    assert told == [("1", True, first.event_id), ("2", False, second.event_id)]


async def test_only_the_failures_of_the_one_on_duty_count(home, upstream, webhook, either_url):
    home.env["RUVIEW_DATABASE_URL"] = either_url
    home.configure(webhook.rule())
    webhook.status = 503
    async with home.open_bridge() as first, home.open_bridge() as second:
        await until(lambda: upstream.clients == 2)
        upstream.send(fall())
        await until(lambda: first.alerts.problems() and second.alerts.problems())
        (other,) = (
            each.history.writer for each in (first, second) if not each.history.writer.lease.is_held
        )
        other.serves, refused = True, webhook.refused
        await until(lambda: other.role is Role.LEADING and webhook.refused > refused)
        webhook.status = 200
        await until(lambda: not (first.alerts.problems() or second.alerts.problems()))
