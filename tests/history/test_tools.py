import json

import pytest

from ruview_actors.history.backlog import Batch
from ruview_actors.history.minutes import Figure, Slice
from ruview_actors.history.store import Store
from ruview_actors.model.errors import Refusal
from ruview_actors.model.readings import Upstream
from ruview_actors.model.times import now_ms
from tests.support.rig import open_rig, settings_for

CONFIG = """
time_zone = "America/New_York"
[nodes.3]
name = "Hall"
[rooms.Lounge]
nodes = ["1", "2"]
[history]
record_vitals = true
"""
MEMORY = ["fleet", "events", "history"]
AGENTS = {
    "local": {"grants": [{"scopes": ["all"]}]},
    "narrow": {"grants": [{"scopes": MEMORY, "nodes": ["2"]}]},
    "nurse": {"grants": [{"scopes": MEMORY}, {"scopes": ["breathing"], "nodes": ["2"]}]},
    "blind": {"grants": [{"scopes": ["fleet"]}], "revoked": ["presence"]},
}


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps({"agents": AGENTS}))
    return tmp_path


@pytest.fixture
async def rig(directory, wall):
    """Someone has been at node 1 for two minutes, and has just fallen."""
    async with open_rig(directory, wall, CONFIG) as rig:

        def packets():
            rig.feed("1", breathing=14, heart_rate=71)
            rig.feed("2", False)

        await rig.run(120, packets)
        rig.feed("1", fall=True)
        await rig.settle()
        yield rig


async def refusal(rig, tool, arguments=None, agent="local"):
    with pytest.raises(Refusal) as caught:
        await rig.call(tool, arguments, agent=agent)
    return caught.value


@pytest.mark.usefixtures("on_both")
async def test_home_status_gives_rooms_and_open_falls(wall, rig):
    status = await rig.call("home.status")
    rooms = [(room["room"], room["state"], room["since"]) for room in status["rooms"]]
    assert rooms == [("Lounge", "occupied", "2027-01-10T07:00:00-05:00"), ("Hall", "unknown", None)]
    (fall,) = status["open_events"]
    assert (fall["kind"], fall["room"], fall["acknowledged"]) == ("fall", "Lounge", False)
    assert status["recording"]["by"] == "this_process"
    assert len((await rig.call("home.status", {"room": " hall"}))["rooms"]) == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "scope"),
    [
        ("home.status", {}, "fleet"),
        ("events.list", {}, "events"),
        ("events.acknowledge", {"event_id": "x"}, "acknowledge"),
        ("history.summary", {"since": "1h"}, "history"),
    ],
)
async def test_each_tool_is_denied_until_granted(wall, rig, tool, arguments, scope):
    assert f"grant stranger {scope}" in (await refusal(rig, tool, arguments, "stranger")).message


@pytest.mark.usefixtures("on_both")
async def test_an_agent_learns_nothing_from_nodes_that_it_lacks(wall, rig):
    (fall,) = (await rig.call("home.status"))["open_events"]
    await rig.cache.ref.send(Upstream(kind="server", name="far", address="", server="far"))
    await rig.cache.ref.send(Upstream(kind="broker", name="", address="", server=""))
    await rig.run(6, lambda: (rig.feed("1"), rig.feed("2", False)))
    await rig.settle()

    status = await rig.call("home.status", agent="narrow")
    assert [(room["state"], room["node_ids"]) for room in status["rooms"]] == [("unknown", ["2"])]
    assert (status["open_events"], status["omitted_open_events"]) == ([], 0)
    page = await rig.call("events.list", agent="narrow")
    assert [event["upstream"] for event in page["events"]] == ["broker"]
    summary = await rig.call("history.summary", {"since": "1h"}, agent="narrow")
    (room,) = summary["rooms"]
    assert (room["occupied_s"], room["visits"], room["empty_s"]) == (0, 0, 0)
    assert (summary["events"], summary["falls"]) == ({"upstream_lost": 1}, [])

    hidden = await refusal(rig, "events.acknowledge", {"event_id": fall["event_id"]}, "narrow")
    assert "There is no event" in hidden.message
    unseen = await refusal(rig, "history.summary", {"since": "1h", "room": "Hall"}, "narrow")
    assert unseen.message.endswith("Rooms: Lounge.")
    assert (await refusal(rig, "events.list", {"node_id": 1}, "narrow")).code == "POLICY_DENIED"
    blind = await rig.call("home.status", agent="blind")
    assert (blind["rooms"], blind["open_events"]) == ([], [])


@pytest.mark.usefixtures("on_both")
async def test_each_rate_needs_its_scope_for_that_node(wall, rig):
    async def lounge(agent):
        question = {"since": "1h", "room": "lounge"}
        return (await rig.call("history.summary", question, agent=agent))["rooms"][0]

    assert (await lounge("local"))["heartrate_bpm"] == {
        "min": 71,
        "mean": 71,
        "max": 71,
        "minutes": 2,
    }
    nurse = await lounge("nurse")
    assert (nurse["breathing_rate_bpm"], "heartrate_bpm" in nurse) == (None, False)


async def test_rates_are_not_stored_unless_the_owner_asks(directory, wall):
    async with open_rig(directory, wall) as rig:
        await rig.run(120, lambda: rig.feed("1", breathing=14, heart_rate=71))
        (told,) = (await rig.call("history.summary", {"since": "1h"}))["rooms"]
        (stored,) = (await rig.summary("1h")).rooms
    assert not [key for key in told if "bpm" in key]
    assert (stored.breathing_rate_bpm, stored.heartrate_bpm) == (None, None)


@pytest.mark.usefixtures("on_both")
async def test_the_first_acknowledgement_stands(wall, rig):
    (fall,) = (await rig.call("events.list", {"open_only": True}))["events"]
    event_id = fall["event_id"]
    first = await rig.call(
        "events.acknowledge", {"event_id": event_id, "note": "Fine"}, agent="nurse"
    )
    assert (first["acknowledged_by"], first["acknowledged_ms"]) == ("nurse", now_ms())
    assert (await rig.call("home.status"))["open_events"] == []
    assert await rig.call("events.acknowledge", {"event_id": event_id, "note": "No"}) == first
    assert (await rig.call("events.list", {"kind": "fall"}))["events"] == [first]


@pytest.mark.usefixtures("on_both")
async def test_cursors_page_through_every_event_once(wall, rig):
    for number in range(10, 250):
        rig.feed(str(number), False, fall=True)
    stored = [event.event_id for event in await rig.events()]
    seen, page = [], {"next_cursor": "0", "more": True}
    while page["more"]:
        page = await rig.call("events.list", {"cursor": page["next_cursor"], "limit": 200})
        seen += [event["event_id"] for event in page["events"]]
    assert seen == stored
    newest = await rig.call("events.list", {"limit": 3})
    assert [event["event_id"] for event in newest["events"]] == stored[-3:]
    assert newest["next_cursor"] == page["next_cursor"]
    status = await rig.call("home.status")
    assert len(status["rooms"]) + status["omitted_rooms"] == 242
    assert len(status["open_events"]) + status["omitted_open_events"] == 241


@pytest.mark.parametrize("from_another_process", [False, True])
async def test_a_wait_ends_with_the_first_matching_event(wall, rig, nursery, from_another_process):
    async with open_rig(rig.settings.home.data_dir, wall, CONFIG) as other:
        asked, pages = other if from_another_process else rig, []
        cursor = (await asked.call("events.list"))["next_cursor"]

        async def wait(**arguments):
            pages.append(await asked.call("events.list", {"cursor": cursor, **arguments}))

        nursery.start_soon(lambda: wait(kind="fall", wait_s=3600))
        rig.feed("3")
        await rig.settle()
        await rig.run(2)
        assert pages == []
        rig.feed("3", fall=True)
        await rig.until(lambda: pages, step=0.01)
        assert [(event["kind"], event["room"]) for event in pages[0]["events"]] == [
            ("fall", "Hall")
        ]
        nursery.start_soon(lambda: wait(kind="upstream_back", wait_s=2))
        await rig.until(lambda: pages[1:], step=0.1)
        assert (pages[1]["events"], pages[1]["next_cursor"]) == ([], cursor)


@pytest.mark.parametrize(
    ("tool", "arguments", "complaint"),
    [
        ("events.list", {"cursor": "yesterday"}, "not a cursor"),
        ("events.list", {"cursor": "9" * 18}, "not a cursor"),
        ("events.list", {"kind": "fell"}, "did you mean 'fall'"),
        ("events.list", {"node_id": "9"}, "Nodes: 1, 2, 3"),
        ("history.summary", {"since": "last night"}, "since: 'last night' is not a time"),
        ("history.summary", {"since": "1h", "until": "2h"}, "before until"),
        ("history.summary", {"since": "2030-01-01"}, "in the past"),
        ("history.summary", {"since": "2026-11-01T01:30"}, "add its offset"),
        ("history.summary", {"since": "1h", "node_id": "9"}, "Nodes: 1, 2, 3"),
        ("history.summary", {"since": "1h", "room": "Attic"}, "Rooms: Lounge, Hall"),
    ],
)
async def test_a_bad_question_gets_its_cause(wall, rig, tool, arguments, complaint):
    assert complaint in (await refusal(rig, tool, arguments)).message


async def test_times_can_be_spelled_three_ways(wall, rig):
    spellings = ("2m", now_ms() - 120_000, "2027-01-10T07:00", "2027-01-10 12:00:00Z")
    first, *rest = [await rig.call("history.summary", {"since": each}) for each in spellings]
    assert rest == [first] * 3
    assert (first["rooms"][0]["occupied_s"], first["events"]["fall"]) == (120, 1)


@pytest.mark.parametrize("since", ["0", "0001-01-01", "30d", "8h", "1m", "1s"])
@pytest.mark.parametrize("room_count", [1, 4, 40])
async def test_any_range_fits_in_ten_kilobytes(directory, wall, since, room_count):
    names = {str(number): f"{number:家>80}" for number in range(room_count)}
    config = "".join(f'[rooms."{name}"]\nnodes = [{node}]\n' for node, name in names.items())
    store, end = Store(settings_for(directory)), now_ms() // 1000
    ragged = [(start, start + 170) for start in range(end - 2 * 86_400, end, 180)]
    slices = [Slice(node, 0, {Figure.KNOWN: ragged}) for node in names]
    store.write(Batch([], [], slices, {}, None), list, {})
    store.close()
    async with open_rig(directory, wall, config + "[history]\nrecord_vitals = true") as rig:
        await rig.run(90, lambda: rig.feed("0", fall=True, breathing=12, heart_rate=60), step=15)
        summary = await rig.call("history.summary", {"since": since})
    assert len(json.dumps(summary, ensure_ascii=False, separators=(",", ":")).encode()) <= 10_000
    assert summary["rooms"]
    assert len(summary["rooms"]) + summary["omitted_rooms"] == room_count
    for room in summary["rooms"]:
        seconds = room["occupied_s"] + room["empty_s"] + room["no_data_s"]
        assert seconds * 1000 == summary["until_ms"] - summary["since_ms"]
        assert len(room["no_data_pct"]) == len(summary["series_edges"]) - 1
