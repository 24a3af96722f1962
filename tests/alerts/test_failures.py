"""Each way in which a destination can fail has its own answer."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest

from ruview_actors.cli.diagnosis.files import check_files
from tests.alerts.waiting import at_rest, delivered, go_by, kinds
from tests.support.rig import open_rig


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
