"""What a carer asks takes one call, in the words that a person would use."""

import json
from functools import partial
from zoneinfo import ZoneInfo

import pytest
import trio
from click.testing import CliRunner

from ruview_actors.cli.main import cli
from ruview_actors.model.errors import Refusal
from ruview_actors.model.ranges import parse_range
from ruview_actors.model.times import local_time
from tests.history.test_days import csv_of, rows_of
from tests.support.house import FLAT
from tests.support.rig import environment, open_rig, settings_for, unix

CONFIG = """
time_zone = "Europe/Berlin"
[nodes.4]
name = "Safe"
[rooms.Bedroom]
nodes = ["1", "2"]
kind = "bedroom"
[rooms.Bathroom]
nodes = ["3"]
kind = "bathroom"
"""
POLICY = {
    "version": 2,
    "everyone": [],
    "agents": {
        "anna": {"role": "carer", "grants": [{"scopes": ["carer"]}]},
        "guest": {"grants": [{"scopes": ["presence"], "nodes": ["1"]}]},
    },
}


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(POLICY))
    return tmp_path


def sensing(rig, *present, fall=None):
    return lambda: [rig.feed(n, n in present, fall=n == fall) for n in "1234"]


async def refusal(rig, tool, arguments, agent):
    with pytest.raises(Refusal) as refused:
        await rig.call(tool, arguments, agent=agent)
    return refused.value.message


async def test_all_right_where_last_and_tuesday_in_the_bathroom(directory, wall):
    wall.set("2027-01-12T13:00Z")  # a Tuesday
    async with open_rig(directory, wall, CONFIG) as rig:
        await rig.run(3, sensing(rig, "1"))
        await rig.run(2, sensing(rig, "3", fall="3"))
        await rig.settle()
        status = await rig.call("home.status", agent="anna")
        assert status["last_seen"]["room"] == "Bathroom"
        assert [event["kind"] for event in status["open_events"]] == ["fall"]

        async def kinds(**arguments):
            page = await rig.call("events.list", arguments, agent="anna")
            return {(event["kind"], event.get("room")) for event in page["events"]}

        wall.set("2027-01-14T09:00Z")
        for place in ({"room": "bathroom"}, {"node_id": "Bathroom"}):
            found = await kinds(since="Tuesday", until="tuesday", **place)
            assert ("fall", "Bathroom") in found
            assert {room for _, room in found} == {"Bathroom"}
        assert await kinds(since="yesterday", kind="fall") == set()
        assert await kinds(until="tuesday 13:59", kind="fall") == set()


async def test_when_she_got_up_how_the_night_was_and_whether_the_week_differs(directory, wall):
    wall.set("2027-01-25T00:00Z")
    settings_for(directory, FLAT)
    (file := directory / "h.csv").write_text(csv_of(rows_of("2027-01-01", 24, restless_from=20)))
    importing = partial(CliRunner().invoke, cli, ["import", str(file)], env=environment(directory))
    assert (await trio.to_thread.run_sync(importing)).exit_code == 0
    async with open_rig(directory, wall, FLAT) as rig:
        await rig.settle()
        day = (await rig.call("history.days", {"since": "yesterday"}, agent="anna"))["days"][0]
        assert day["up_at"].startswith("2027-01-24T07:")
        assert day["summary"].startswith("4 visits to the bathroom at night")
        week = (await rig.call("history.days", {"since": "7d"}, agent="anna"))["days"]
        assert (week[0]["unusual"], "4 visits" in week[5]["unusual"][0]) == ([], True)


async def test_a_rooms_name_works_wherever_a_nodes_does(directory, wall):
    async with open_rig(directory, wall, CONFIG) as rig:

        async def ask(tool, name, agent="anna", **more):
            return await rig.call(tool, {"node_id": name, **more}, agent=agent)

        await rig.run(2, sensing(rig, "2"))
        assert (await ask("presence.now", " bathroom"))["node_id"] == "3"
        for tool in ("presence.now", "node.status", "primitives.list_active"):
            assert [node["node_id"] for node in (await ask(tool, "Bedroom"))["nodes"]] == ["1", "2"]
        until = {"state": "occupied", "node_ids": ["Bedroom"], "wait_s": 0}
        assert (await rig.call("home.wait", until, agent="anna"))["met"]
        part = await ask("presence.now", "Bedroom", "guest")
        assert ([node["node_id"] for node in part["nodes"]], part["partial"]) == (["1"], True)

        followed = await ask(
            "primitives.subscribe",
            "Bedroom",
            "anna",
            duration_s=600,
            primitive="fall_risk_elevated",
        )
        await rig.run(1, sensing(rig, "3", fall="3"))
        await rig.run(1, sensing(rig, "2", fall="2"))
        handle = {"subscription_id": followed["subscription_id"], "wait_s": 0}
        events = (await rig.call("subscription.next", handle, agent="anna"))["events"]
        told = json.dumps(events).replace(" ", "")
        assert ('"node_id":"2"' in told, '"node_id":"3"' in told) == (True, False)
        await rig.settle()
        summary = await ask("history.summary", "Bedroom", since="today")
        assert [room["room"] for room in summary["rooms"]] == ["Bedroom"]


def test_a_grant_can_name_a_room(home):
    home.configure(CONFIG)
    assert "on node 1, 2" in home.run("policy", "grant", "a", "vitals", "--node", "bedroom").stdout
    assert "history and poses of nodes 1, 2," in home.run("purge", "--node", "Bedroom").stderr


def test_the_carers_tool_list_is_short_and_answers_the_first_questions(home):
    home.run("connect", "cursor", "--role", "carer")
    with home.stdio("--agent", "cursor") as client:
        tools = client.rpc("tools/list")["tools"]
    seen = [[tool[key] for key in ("name", "description", "inputSchema")] for tool in tools]
    assert len(json.dumps(seen, separators=(",", ":"))) <= 2500 * 3.9  # tokens, and bytes in each
    assert {"ruview_home_status", "ruview_events_list", "ruview_history_days"} <= {
        tool["name"] for tool in tools
    }


async def test_the_name_of_what_is_not_granted_is_refused_like_any_word(directory, wall):
    async with open_rig(directory, wall, CONFIG) as rig:
        await rig.run(2, sensing(rig))
        said = {
            (await refusal(rig, "presence.now", {"node_id": name}, "guest")).replace(name, "")
            for name in ("Bathroom", "Safe", "Attic")
        }
        assert len(said) == 1


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        ("22:00", None, ("03-28T22:00+02:00", None)),
        ("8:00", "0", ("03-29T08:00+02:00", None)),
        ("10 PM", "7am", ("03-28T22:00+02:00", "03-29T07:00+02:00")),
        ("Yesterday", "yesterday", ("03-28T00:00+01:00", "03-29T00:00+02:00")),
        ("yesterday", "today", ("03-28T00:00+01:00", "03-29T00:00+02:00")),
        ("sat 22:00", "07:00", ("03-27T22:00+01:00", "03-28T07:00+02:00")),
        ("monday", None, ("03-29T00:00+02:00", None)),
        ("last Monday", "tuesday", ("03-22T00:00+01:00", "03-23T00:00+01:00")),
        ("on tuesday at 14:30", "tuesday", ("03-23T14:30+01:00", "03-24T00:00+01:00")),
    ],
)
def test_day_words_follow_the_homes_clock_through_its_change(since, until, expected):
    zone, monday = ZoneInfo("Europe/Berlin"), int(unix("2027-03-29T09:00+02:00") * 1000)
    found = parse_range(since, until, now_ms=monday, zone=zone)
    assert tuple(ms and local_time(ms, zone, "minutes")[5:] for ms in found) == expected


@pytest.mark.parametrize("since", ["25:00", "13pm", "someday", "last", "22"])
def test_what_is_no_time_is_refused(since):
    with pytest.raises(Refusal, match="since"):
        parse_range(since, None, now_ms=1_800_000_000_000, zone=ZoneInfo("UTC"))
