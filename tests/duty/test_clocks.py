"""Wall clocks that are wrong and then set, and a process that stands still."""

import sqlite3
import time
from contextlib import closing

import pytest

from ruview_actors.access.audit import FLUSH_INTERVAL_S
from ruview_actors.duty.calendar import Calendar
from ruview_actors.model.times import now_ms
from tests.duty.asking import (
    alerted,
    fall,
    grant_all,
    hears,
    is_leading,
    query,
    stored_falls,
    wait_until_sent,
)
from tests.support.faults import frozen
from tests.support.frames import edge_vitals
from tests.support.rig import open_rig
from tests.support.upstream import wait_for

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
TODAY = 1_800_000_000


def test_a_purge_by_a_fast_clock_swallows_no_later_fall(home, upstream, webhook, faults):
    home.configure(webhook.rule())
    faults.set_clock(HOUR)
    with home.serve():
        assert home.run("purge", "--yes").returncode == 0
        faults.set_clock(0)
        upstream.send(fall())
        wait_until_sent(home, 1)


def test_a_start_a_year_ahead_erases_nothing(home, upstream, faults):
    grant_all(home)
    home.grant("local", "pause", for_s=DAY)
    counts = "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM days)"
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        wait_for(lambda: hears(server.client()))
        server.client().call("history.summary", since="1h")
    ((events, days),) = query(home, counts)
    faults.set_clock(YEAR)
    with home.serve() as server:
        wait_for(lambda: hears(server.client()))
        server.client().call("history.summary", since="1h")
        for _ in range(3):  # each is a round of the audit actor, which prunes after its first
            time.sleep(FLUSH_INTERVAL_S / 2)
            server.client().call("policy.audit_log")
    ((events_after, days_after),) = query(home, counts)
    assert (events_after >= events > 0, days_after > days > 0) == (True, True)
    assert query(home, "SELECT min(id) FROM audit", "audit.db") == [(1,)]
    faults.set_clock(0)
    assert home.run("call", "policy.resume").returncode == 0


def test_falls_after_boots_in_1970_are_told_apart_and_dated_anew(home, upstream, webhook, faults):
    grant_all(home)
    home.configure(webhook.rule())
    for count in (1, 2):
        faults.set_clock(100 - time.time())
        with home.serve() as server:
            wait_for(lambda: is_leading(server.client()))
            sent_ms = now_ms()
            upstream.send(fall(count), edge_vitals(count))
            wait_until_sent(home, count)
            assert stored_falls(home)[-1].timestamp_ms < 1_000_000
            faults.set_clock(0)
            wait_for(lambda at=sent_ms: at - 2000 < stored_falls(home)[-1].timestamp_ms < now_ms())
    assert len(stored_falls(home)) == len({alert["event_id"] for alert in alerted(webhook)}) == 2
    assert query(home, "SELECT count(*) FROM events WHERE timestamp_ms < 1e12") == [(0,)]


def test_a_clock_that_strays_and_returns_leaves_every_fall_at_its_time(home, upstream, faults):
    home.grant("anonymous", "all", for_s=DAY / 2)
    sent_ms = []

    def store_a_fall():
        sent_ms.append(now_ms())
        upstream.send(fall(len(sent_ms)))
        wait_for(lambda: len(stored_falls(home)) == len(sent_ms))

    def are_on_time():
        pairs = zip(stored_falls(home), sent_ms, strict=True)
        return all(abs(each.timestamp_ms - at_ms) < 30_000 for each, at_ms in pairs)

    with home.serve() as server:
        wait_for(lambda: is_leading(server.client()))
        store_a_fall()
        for step, by_s in enumerate((HOUR, YEAR, 600, -50 * YEAR, HOUR)):
            faults.set_clock(by_s)
            wait_for(lambda n=step: server.process.log().count("clock was set") == 2 * n + 1)
            store_a_fall()
            faults.set_clock(0)
            wait_for(are_on_time)
        assert len(server.client().call("events.list", kind="fall")["events"]) == len(sent_ms)


@pytest.mark.parametrize("by_s", [2 * DAY, -50 * YEAR])
async def test_minutes_that_a_wrong_clock_dated_move_to_their_time(tmp_path, wall, by_s):
    async with open_rig(tmp_path, wall) as rig:
        for step_s in (by_s, -by_s, 0):
            await rig.run(300, lambda: rig.feed("1"))
            await rig.settle()
            wall.offset += step_s
        (room,) = (await rig.summary("20m")).rooms
        assert room.occupied_s == pytest.approx(900, abs=15)
        with closing(sqlite3.connect(tmp_path / "history.db")) as database:
            days = database.execute("SELECT DISTINCT day FROM days").fetchall()
        assert days == [(now_ms() // (DAY * 1000),)]


def test_a_fall_at_the_very_time_of_an_old_one_is_another(home, upstream, webhook, faults):
    grant_all(home)
    home.configure(webhook.rule())
    for count in (1, 2):
        faults.set_clock(100 - time.time())
        with home.serve() as server:
            upstream.send(fall())
            wait_for(lambda n=count: len(alerted(webhook)) == n)
            server.client().call("events.acknowledge", event_id=alerted(webhook)[-1]["event_id"])
    assert len({each.event_id for each in stored_falls(home)}) == 2


@pytest.mark.parametrize("back_s", [HOUR, 50 * YEAR])
def test_an_expired_grant_stays_so_after_a_boot_into_the_past(home, faults, back_s):
    question = ("call", "events.list", "--agent", "carer")
    home.grant("carer", "events", for_s=2)
    with home.serve() as server:
        wait_for(lambda: home.run(*question).returncode == 1)
        home.run(*question)
        server.process.kill()
    faults.set_clock(-back_s)
    assert "POLICY_DENIED" in home.run(*question).stderr
    assert "clock_behind" in home.run("doctor", "--json").stdout


def test_what_piled_up_in_a_freeze_is_not_fresh_but_its_fall_counts(home, upstream, webhook):
    grant_all(home)
    home.configure(webhook.rule())
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        client = server.client()
        wait_for(lambda: hears(client))
        with frozen(server.process):
            time.sleep(0.3)
            upstream.stream(None)
            upstream.send(fall())
            time.sleep(5)
        wait_until_sent(home, 1)
        assert not hears(client)


def test_a_new_time_is_proved_by_a_day_and_can_be_taken_back():
    calendar = Calendar(proved_at=TODAY, latest_at=TODAY)
    for now in (TODAY + YEAR, TODAY + YEAR + 23 * HOUR):
        calendar.note(now)
        assert calendar.proved_at == TODAY
    calendar.note(TODAY + 60)
    assert (calendar.proved_at, calendar.behind_s(TODAY + 60)) == (TODAY + 60, 0)
    for hour in range(26):
        calendar.note(TODAY + 40 * DAY + hour * HOUR)
    assert calendar.proved_at == TODAY + 40 * DAY + 25 * HOUR


def test_a_home_that_runs_only_now_and_then_still_forgets():
    calendar = Calendar(proved_at=TODAY, latest_at=TODAY)
    for week in range(1, 9):
        calendar.note(TODAY + week * 7 * DAY)
        assert calendar.proved_at == TODAY + (week - 1) * 7 * DAY
