"""Each way in which a destination can fail has its own answer."""

import base64
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
import trio

from ruview_actors.alerts.ledger import IN_HAND
from ruview_actors.alerts.routes import routes_of
from ruview_actors.cli.alerts import run_drill
from ruview_actors.cli.diagnosis.files import check_files
from ruview_actors.model.nodes import ALL_NODES
from ruview_actors.model.times import now_ms
from tests.alerts.waiting import at_rest, delivered, go_by, kinds
from tests.support.home import ROOT
from tests.support.rig import open_rig, settings_for


@pytest.mark.parametrize("retry_after", ["600", "Sun, 10 Jan 2027 12:10:00 GMT"])
async def test_retry_after_is_obeyed(tmp_path, wall, webhook, retry_after):
    webhook.status, webhook.retry_after = 429, retry_after
    async with open_rig(tmp_path, wall, webhook.rule('kinds = ["fall"]')) as rig:
        rig.feed("1", fall=True)
        await rig.until(rig.alerts.problems)
        rig.feed("2", fall=True)
        await go_by(rig, 590, step=59)
        assert webhook.refused == 1
        webhook.status, webhook.retry_after = 200, None
        wall.jump(11)
        await delivered(rig, webhook, 2)


@pytest.mark.parametrize(("status", "later"), [(422, []), (500, ["1"])])
async def test_one_bad_message_blocks_no_other(tmp_path, wall, webhook, status, later):
    webhook.refuses = lambda body: json.loads(body)["node_id"] == "1" and status
    async with open_rig(tmp_path, wall, webhook.rule('kinds = ["arrived"]')) as rig:
        rig.feed("1")
        await rig.until(lambda: webhook.refused)
        rig.feed("2")
        await go_by(rig, 5)
        await delivered(rig, webhook, 1)
        webhook.refuses = lambda body: None
        await go_by(rig, 40, step=10)
    assert [alert["node_id"] for alert in webhook.alerts] == ["2", *later]


async def test_a_refused_fall_is_never_given_up(tmp_path, wall, webhook):
    webhook.refuses = lambda body: json.loads(body)["node_id"] == "1" and 422
    async with open_rig(tmp_path, wall, webhook.rule()) as rig:
        rig.feed("1", fall=True)
        await rig.until(lambda: webhook.refused)
        rig.feed("2", fall=True)
        await delivered(rig, webhook, 1)
        webhook.refuses = lambda body: None
        await go_by(rig, 2)
    assert [alert["node_id"] for alert in webhook.alerts] == ["2", "1"]


async def test_reminders_are_merged_and_slow_down(tmp_path, wall, webhook):
    async with open_rig(tmp_path, wall, webhook.rule('kinds = ["fall"]')) as rig:
        for node in "123":
            rig.feed(node, fall=True)
        await delivered(rig, webhook, 3)
        await go_by(rig, 900, step=300)
        assert len(webhook.alerts) == 6
        await go_by(rig, 86_400 - 900, step=900)
    reminders = webhook.alerts[3:]
    assert 24 <= len(reminders) <= 32
    assert {len(alert["open_event_ids"]) for alert in reminders} == {3}


async def test_a_login_in_the_address_is_basic(tmp_path, wall, webhook):
    rule = webhook.rule().replace("http://", "http://mum:p@ss%2F1@")
    async with open_rig(tmp_path, wall, rule) as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 1)
    scheme, pair = webhook.requests[0][0]["Authorization"].split()
    assert (scheme, base64.b64decode(pair)) == ("Basic", b"mum:p@ss/1")


async def test_doctor_reports_an_undelivered_fall_until_it_is_delivered(tmp_path, wall, webhook):
    def problems():
        return [(f.code, f.message) for f in check_files(rig.settings) if f.status == "problem"]

    webhook.status = 404
    async with open_rig(tmp_path, wall, webhook.rule('name = "Ann"')) as rig:
        rig.feed("1", fall=True)
        await rig.until(rig.alerts.problems)
        await at_rest(rig)
        message = "Ann has not been told of 1 open incident: the webhook answered 404"
        assert problems() == [("alert_undelivered", message)]
        webhook.status = 200
        await go_by(rig, 2)
        assert problems() == []


async def test_other_events_go_out_once_while_the_file_refuses_them(tmp_path, wall, webhook):
    def change(sql):
        with closing(sqlite3.connect(tmp_path / "history.db")) as database:
            database.execute(sql)

    async with open_rig(tmp_path, wall, webhook.rule('kinds = ["node_silent"]')) as rig:
        rig.feed("1")
        await rig.settle()
        change("CREATE TRIGGER no BEFORE INSERT ON events BEGIN SELECT * FROM missing; END")
        await go_by(rig, 40)
        assert [alert["stored"] for alert in webhook.alerts] == [False]
        change("DROP TRIGGER no")
        await go_by(rig, 5)
        assert len(await rig.events("node_silent")) == 1
    assert kinds(webhook) == ["node_silent"]


async def test_an_incident_that_was_never_stored_has_its_all_clear(tmp_path, wall, webhook):
    (tmp_path / "history.db").write_text("not a database" * 100)
    config = f'[http]\npublic_url = "https://home.test"\n{webhook.rule()}'
    async with open_rig(tmp_path, wall, config) as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 1)
        ticket = await rig.alerts.links.check(webhook.alerts[0]["acknowledge_url"].split("=")[1])
        await rig.history.acknowledge(ticket.event_id, ALL_NODES, "ann", "")
        await delivered(rig, webhook, 2)
        (tmp_path / "history.db").unlink()
        await go_by(rig, 5)
        assert [fall.acknowledged for fall in await rig.events("fall")] == [True]
    assert kinds(webhook) == ["fall", "acknowledged"]


async def test_a_drill_that_gets_through_ends_a_running_bridges_problem(tmp_path, wall, webhook):
    webhook.status = 400
    async with open_rig(tmp_path, wall, webhook.rule('kinds = ["arrived"]')) as rig:
        rig.feed("1")
        await rig.until(rig.alerts.problems)
        await go_by(rig, 2)
        assert rig.alerts.problems()
        webhook.status = 200
        assert await trio.to_thread.run_sync(lambda: run_drill(rig.settings, ask=False))
        await rig.until(lambda: not rig.alerts.problems(), step=0.1)


async def test_an_upgrade_sends_no_all_clear_for_old_incidents(tmp_path, wall, webhook):
    settings = settings_for(tmp_path, webhook.rule('kinds = ["fall"]'))
    shutil.copy(ROOT / "tests/stored/homes/0.1.0/history.db", tmp_path)
    with closing(sqlite3.connect(tmp_path / "history.db")) as database, database:
        rows = "INSERT INTO deliveries SELECT ?, seq, ? FROM events WHERE acknowledged"
        assert database.execute(rows, (routes_of(settings)[0].key, now_ms())).rowcount
    async with open_rig(tmp_path, wall, webhook.rule('kinds = ["fall"]')) as rig:
        await go_by(rig, 3)
    assert set(kinds(webhook)) == {"fall"}


async def test_no_number_of_refused_falls_hides_a_new_one(tmp_path, wall, webhook):
    webhook.refuses = lambda body: json.loads(body)["node_id"] != "200" and 422
    async with open_rig(tmp_path, wall, webhook.rule()) as rig:
        for node in range(IN_HAND + 1):
            rig.feed(str(node), fall=True)
        await rig.settle()
        rig.feed("200", fall=True)
        await delivered(rig, webhook, 1)
    assert [alert["node_id"] for alert in webhook.alerts] == ["200"]
