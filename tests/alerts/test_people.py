"""Who is told what, and when."""

import json
from functools import partial

import pytest
import trio
from click.testing import CliRunner

from ruview_actors.alerts.messages import sentence
from ruview_actors.alerts.routes import routes_of
from ruview_actors.cli.main import cli
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.nodes import ALL_NODES
from ruview_actors.model.readings import Primitive
from ruview_actors.model.times import now_ms
from tests.alerts.waiting import UTC, at_rest, delivered, go_by, kinds
from tests.history.test_days import FLAT, csv_of, rows_of
from tests.history.test_incidents import give
from tests.support.rig import environment, open_rig, settings_for
from tests.support.webhook import Webhook

ROOMS = UTC + '[rooms.Bedroom]\nnodes = [1]\nkind = "bedroom"\n[rooms.Hall]\nnodes = [2]\n'


def feeding(rig, nodes):
    return lambda: [rig.feed(node, motion=True) for node in nodes]


async def acknowledge(rig, webhook):
    await rig.history.acknowledge(webhook.alerts[0]["event_id"], ALL_NODES, "ann", "private")
    await at_rest(rig)


@pytest.mark.parametrize(("answered_s", "told"), [(240, []), (330, ["fall", "acknowledged"])])
async def test_after_escalates_only_what_is_still_open(tmp_path, wall, webhook, answered_s, told):
    with Webhook() as brother:
        config = webhook.rule("repeat_s = 9999") + brother.rule('after = "5m"')
        async with open_rig(tmp_path, wall, config) as rig:
            rig.feed("1", fall=True)
            await delivered(rig, webhook, 1)
        async with open_rig(tmp_path, wall, config) as rig:
            await go_by(rig, answered_s, step=30)
            await acknowledge(rig, webhook)
            await go_by(rig, 240, step=30)
    assert (kinds(webhook), kinds(brother)) == (["fall", "acknowledged"], told)
    assert webhook.alerts[1]["acknowledged_by"] == "ann"
    assert b"private" not in webhook.requests[1][1]


async def test_rules_that_share_a_destination_do_not_repeat_each_other(tmp_path, wall, webhook):
    config = "".join(map(webhook.rule, ("", 'kinds = ["fall", "arrived"]', 'after = "1m"')))
    async with open_rig(tmp_path, wall, config) as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 2)
        await go_by(rig, 90, step=30)
        await rig.history.acknowledge(rig.open_falls()[0].event_id, ALL_NODES, "ann", "")
        await at_rest(rig)
    assert sorted(kinds(webhook)) == ["acknowledged", "arrived", "fall", "fall"]
    assert "Nobody has acknowledged" in webhook.alerts[2]["message"]


async def test_quiet_holds_back_all_but_incidents(tmp_path, wall, webhook):
    rule = webhook.rule('kinds = ["fall", "arrived"]\nquiet = "22:00 - 07:00"\nrepeat_s = 9999')
    wall.set("2027-01-10T06:55+09:00")
    async with open_rig(tmp_path, wall, f'time_zone = "Asia/Tokyo"\n{rule}') as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 1)
        await go_by(rig, 270, step=30)
        assert kinds(webhook) == ["fall"]
        await go_by(rig, 60, step=30)
    assert kinds(webhook) == ["fall", "arrived"]
    assert webhook.alerts[1]["message"] == "Someone was sensed near sensor 1 at 06:55."


async def test_an_outage_is_one_message_and_one_all_clear(tmp_path, wall, webhook):
    config = ROOMS + webhook.rule()
    async with open_rig(tmp_path, wall, config) as rig:
        await go_by(rig, 5, feeding(rig, "12"))
        await go_by(rig, 40, step=5)
        await go_by(rig, 5, feeding(rig, "12"))
        await go_by(rig, 570, step=10)
        assert webhook.alerts == []
        await go_by(rig, 1200, step=60)
    async with open_rig(tmp_path, wall, config) as rig:
        await go_by(rig, 1200, step=60)
        await go_by(rig, 5, feeding(rig, "1"))
        await go_by(rig, 5, feeding(rig, "12"))
    out, back = webhook.alerts
    assert [(a["kind"], a["active"]) for a in (out, back)] == [("outage", True), ("outage", False)]
    assert out["message"].startswith("No sensor has reported since 12:01.")
    assert back["message"].startswith("Sensing is working again")


async def test_an_outage_within_quiet_hours_is_told_at_their_end(tmp_path, wall, webhook):
    config = ROOMS + webhook.rule('quiet = "11:00-12:30"')
    async with open_rig(tmp_path, wall, config) as rig:
        await go_by(rig, 5, feeding(rig, "12"))
        await go_by(rig, 900, feeding(rig, "1"), step=10)
        await go_by(rig, 5, feeding(rig, "12"))
    async with open_rig(tmp_path, wall, config) as rig:
        await go_by(rig, 840, feeding(rig, "12"), step=10)
        assert webhook.alerts == []
        await go_by(rig, 180, feeding(rig, "12"), step=10)
    [alert] = webhook.alerts
    assert (alert["kind"], alert["active"], alert["node_ids"]) == ("outage", False, ["2"])
    assert alert["message"] == (
        "Between 12:00 and 12:15, nothing came for a time from: Sensor 2 in Hall. "
        "A fall there could have been missed."
    )


async def test_a_sensor_that_stays_dead_hides_no_later_outage(tmp_path, wall, webhook):
    async with open_rig(tmp_path, wall, ROOMS + webhook.rule('outage_after = "10s"')) as rig:
        await go_by(rig, 15, feeding(rig, "1"))
        await go_by(rig, 30)
        await go_by(rig, 65, feeding(rig, "1"))
    hall, all_of_them, bedroom_back = (alert["message"] for alert in webhook.alerts)
    assert "from: Sensor 2 in Hall." in hall
    assert "Nobody is watching" in all_of_them
    assert bedroom_back.endswith("Sensor 1 in Bedroom. Still silent: Sensor 2 in Hall.")


async def test_a_pause_is_told_and_is_no_outage(tmp_path, wall, webhook):
    (tmp_path / "policy.json").write_text(json.dumps({"everyone": [{"scopes": ["pause"]}]}))
    async with open_rig(tmp_path, wall, ROOMS + webhook.rule()) as rig:
        await rig.call("policy.pause", {"for_s": 1800})
        await go_by(rig, 1860, step=60)
        await delivered(rig, webhook, 2, step=0.01)
    assert [alert["message"] for alert in webhook.alerts] == [
        "Sensing was paused at 12:00, until 12:30. Not even a fall will alert.",
        "Sensing resumed at 12:30.",
    ]


async def test_a_fall_alerts_in_a_pause_that_keeps_falls(tmp_path, wall, webhook):
    (tmp_path / "policy.json").write_text(json.dumps({"everyone": [{"scopes": ["all", "pause"]}]}))
    async with open_rig(tmp_path, wall, ROOMS + webhook.rule()) as rig:
        await rig.call("policy.pause", {"keep_falls": True})
        await delivered(rig, webhook, 1)
        rig.feed("1", fall=True)
        await go_by(rig, 3, feeding(rig, "12"))
        assert kinds(webhook) == ["paused", "fall"]
        await rig.call("events.acknowledge", {"event_id": webhook.alerts[1]["event_id"]})
        await delivered(rig, webhook, 3)
        assert await rig.kinds() == ["paused", "fall"]


async def test_only_falls_are_repeated_in_a_pause_that_keeps_falls(tmp_path, wall, webhook):
    (tmp_path / "policy.json").write_text(json.dumps({"everyone": [{"scopes": ["all", "pause"]}]}))
    async with open_rig(tmp_path, wall, webhook.rule('kinds = ["rule"]\nrepeat_s = 60')) as rig:
        give(rig, "rule", "a", rule="Not up")
        await delivered(rig, webhook, 1, step=0.01)
        await rig.call("policy.pause", {"keep_falls": True})
        await go_by(rig, 300, step=30)
    assert kinds(webhook) == ["rule", "paused"]


async def test_a_clock_that_is_set_back_holds_up_no_escalation(tmp_path, wall, webhook):
    async with open_rig(tmp_path, wall, webhook.rule('after = "5m"')) as rig:
        rig.feed("1", fall=True)
        await go_by(rig, 10)
        assert kinds(webhook) == []
        wall.offset -= 3600
        await go_by(rig, 300, step=30)
    assert kinds(webhook)[:1] == ["fall"]


@pytest.mark.parametrize(
    ("now", "rooms"), [("2027-01-10T02:00Z", ["Hall"]), ("2027-01-10T14:00Z", ["Bedroom", "Hall"])]
)
async def test_sleep_in_a_bedroom_at_night_pages_nobody(tmp_path, wall, webhook, now, rooms):
    wall.set(now)
    config = "primitives.no_movement_after_s = 3\n" + ROOMS
    config += webhook.rule('kinds = ["primitive"]\nprimitives = ["no_movement"]')
    async with open_rig(tmp_path, wall, config) as rig:
        await go_by(rig, 6, lambda: [rig.feed(node) for node in "12"])
    assert sorted(alert["room"] for alert in webhook.alerts) == rooms
    assert f"No movement since {now[11:16]}, last in Hall." in [
        a["message"] for a in webhook.alerts
    ]


@pytest.mark.usefixtures("on_both")
async def test_a_summary_goes_once_a_day_across_restarts(tmp_path, wall, webhook):
    wall.set("2027-01-10T08:29Z")
    config = UTC + webhook.rule('kinds = ["fall"]\nsummary_at = "08:30"')
    async with open_rig(tmp_path, wall, config) as rig:
        await go_by(rig, 50, step=10)
        assert webhook.alerts == []
        await go_by(rig, 20, step=10)
    async with open_rig(tmp_path, wall, config) as rig:
        await go_by(rig, 23 * 3600, step=3600)
        assert kinds(webhook) == ["summary"]
        await go_by(rig, 3600, step=3600)
    assert kinds(webhook) == ["summary", "summary"]
    assert webhook.alerts[0]["message"].startswith("Nothing is known of last night")


async def test_the_summary_tells_of_the_night(tmp_path, wall, webhook):
    wall.set("2027-01-13T09:00Z")
    config = FLAT + webhook.rule('kinds = ["fall"]\nsummary_at = "08:30"')
    settings_for(tmp_path, config)
    rows = [row for row in rows_of("2027-01-01", 13) if row[0] < now_ms() / 1000 - 60]
    (tmp_path / "h.csv").write_text(csv_of(rows))
    command = partial(CliRunner().invoke, cli, ["import", f"{tmp_path}/h.csv"])
    done = await trio.to_thread.run_sync(lambda: command(env=environment(tmp_path)))
    assert done.exit_code == 0, done.output
    async with open_rig(tmp_path, wall, config) as rig:
        await delivered(rig, webhook, 1, step=0.01)
    words = webhook.alerts[0]["message"]
    assert words.startswith("To bed at 22:30. 1 visit to the bathroom at night. Up at 07:")
    assert "Usually up at about 07:" in words


async def test_rules_can_be_changed_while_it_runs(tmp_path, wall, webhook):
    with Webhook() as added:
        async with open_rig(tmp_path, wall, webhook.rule()) as rig:
            rig.feed("1", fall=True)
            await delivered(rig, webhook, 1)
            changed = settings_for(tmp_path, added.rule() + webhook.rule())
            rig.alerts.reconfigure(routes_of(changed))
            await delivered(rig, added, 1)
            await go_by(rig, 2)
    assert (kinds(webhook), kinds(added)) == (["fall"], ["fall"])


def test_every_event_has_a_sentence_with_no_name_from_the_code(tmp_path, wall):
    settings = settings_for(tmp_path, UTC)
    cases = [{"kind": kind} for kind in EventKind if kind is not EventKind.PRIMITIVE]
    cases += [{"kind": EventKind.PRIMITIVE, "primitive": name.value} for name in Primitive]
    for case in cases:
        common = {"node_id": "1", "room": "{Hall}", "timestamp_ms": now_ms(), "simulated": False}
        text = sentence(Event(event_id="e", rule="Not up", **common, **case), settings)
        assert text.endswith(".")
        assert "_" not in text


@pytest.mark.parametrize(("down_s", "count"), [(500, 0), (3600, 1)])
async def test_the_first_start_tells_of_a_long_time_down(tmp_path, wall, webhook, down_s, count):
    for seconds in (down_s, 0, 0):
        async with open_rig(tmp_path, wall, UTC + webhook.rule()) as rig:
            await go_by(rig, 2, feeding(rig, "1"))
            await rig.settle()
            await go_by(rig, 2, feeding(rig, "1"))
        wall.jump(seconds)
    told = "Nobody was watching the home from 12:00 to 13:00"
    assert [alert["message"][: len(told)] for alert in webhook.alerts] == [told] * count


async def test_a_blinded_rule_is_named_in_the_outage_and_not_apart(tmp_path, wall, webhook):
    rule = '[[rules]]\nname = "Not up"\nwhen = "unseen"\nroom = "Hall"\nfor = "20m"\n'
    with Webhook() as faults:
        config = ROOMS + rule + webhook.rule() + faults.rule('kinds = ["sensor_fault"]')
        async with open_rig(tmp_path, wall, config) as rig:
            await go_by(rig, 3, feeding(rig, "12"))
            await go_by(rig, 700, feeding(rig, "1"), step=2)
    assert (kinds(webhook), kinds(faults)) == (["outage"], ["sensor_fault"])
    assert webhook.alerts[0]["message"].endswith("These rules cannot be judged: Not up.")
