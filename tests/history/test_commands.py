import json

import pytest
import trio
from click.testing import CliRunner

from ruview_actors.cli.main import cli
from ruview_actors.model.nodes import ALL_NODES
from ruview_actors.model.times import now_ms
from tests.support.rig import environment, open_rig

pytestmark = pytest.mark.usefixtures("on_both")
CONFIG = """
time_zone = "UTC"
[nodes."guest.77"]
name = "Spare room"
[servers.guest]
url = "http://guest.invalid"
[history]
record_vitals = true
"""


@pytest.fixture
async def rig(tmp_path, wall):
    """Two nodes for three minutes, each with a fall in the first."""
    async with open_rig(tmp_path, wall, CONFIG) as rig:
        for node_id in ("1", "guest.77"):
            rig.feed(node_id, fall=True)
            await rig.quiet()

        def packets():
            rig.feed("1", breathing=12, heart_rate=60)
            rig.feed("guest.77", breathing=0x21, heart_rate=0x7B)

        await rig.run(180, packets)
        await rig.settle()
        yield rig


@pytest.fixture
def command(tmp_path):
    async def run(*words, code=0, typed=None):
        def invoke():
            return CliRunner().invoke(cli, words, input=typed, env=environment(tmp_path))

        result = await trio.to_thread.run_sync(invoke)
        assert result.exit_code == code, result.output
        return result

    return run


async def test_a_note_stays_text_in_the_terminal(wall, rig, command):
    first, second = await rig.events("fall")
    await rig.history.acknowledge(first.event_id, ALL_NODES, "carer", "ok\x1b[2J\nforged line")
    lines = (await command("events", "--kind", "fall")).stdout.splitlines()
    assert lines[0].endswith(r"[acknowledged by carer] ok\x1b[2J\nforged line")
    lines = [line for line in lines if "Possible fall" in line]
    assert lines[1].endswith("Spare room (node guest.77); no movement seen since  [OPEN]")

    await command("events", "acknowledge", second.event_id, "--note", "Rang her")
    listed = await command("events", "--json", "--node", "spare room", "--kind", "fall")
    assert json.loads(listed.stdout)["acknowledged_by"] == "(owner)"
    assert (await command("events", "--open")).stdout == ""
    assert "no event" in (await command("events", "acknowledge", "ev_0", code=2)).stderr


async def test_history_shows_what_the_tool_gives(wall, rig, command):
    summary = json.loads((await command("history", "--since", "1h", "--json")).stdout)
    assert [room["occupied_s"] for room in summary["rooms"]] == [180, 180]
    text = (await command("history", "--since", "1h", "--room", "spare room")).stdout
    assert "3 min from 2027-01-10T12:00+00:00" in text
    assert "2027-01-10T11:03+00:00 to 2027-01-10T12:00+00:00: 57 min, not recording" in text
    assert "Rooms: 1, Spare room" in (await command("history", "--room", "x", code=2)).stderr


async def test_the_commands_say_when_nothing_is_recording(wall, command):
    for name in ("events", "history"):
        assert "nothing has been recorded yet" in (await command(name)).stderr


@pytest.mark.parametrize("words", [(), ("--node", "Spare room")])
async def test_a_purge_leaves_no_trace_while_a_server_runs(wall, rig, command, raw_bytes, words):
    _, fall = await rig.events("fall")
    await rig.history.acknowledge(fall.event_id, ALL_NODES, "carer", "slipped by the bath")
    await rig.run(10, lambda: rig.feed("guest.77", breathing=0x21, heart_rate=0x7B))
    traces = (fall.event_id.encode(), b"by the bath", b"Spare room", bytes([60, 0x21, 0x7B]))
    assert [trace for trace in traces if trace not in raw_bytes()] == []

    await command("purge", *words, typed="n\n", code=1)
    assert len(await rig.events("fall")) == 2
    await command("purge", *words, "--yes")
    await rig.settle()  # with the ten seconds that it had in memory
    assert [trace for trace in traces if trace in raw_bytes()] == []
    rooms = {room.room: room.occupied_s for room in (await rig.summary("1h")).rooms}
    assert rooms == ({"1": 182, "Spare room": 0} if words else {"Spare room": 0})
    await rig.until(lambda: len(rig.open_falls()) == bool(words), step=0.01)
    assert "purge" in (await command("audit")).stdout


async def test_a_purge_before_a_time_keeps_what_followed(wall, rig, command):
    rig.feed("1", fall=True)
    await rig.settle()
    await command("purge", "--before", "2027-01-10T12:01", typed="y\n")
    assert [event.timestamp_ms % 3_600_000 for event in await rig.events("fall")] == [180_000]
    assert [room.occupied_s for room in (await rig.summary("1h")).rooms] == [120, 120]
    assert "not a time" in (await command("purge", "--before", "soon", code=2)).stderr


async def test_later_movement_does_not_bring_a_purged_fall_back(wall, rig, command):
    await command("purge", "--yes")
    wall.jump(7200)
    await rig.history.use(lambda store: store.expire(now_ms()))
    rig.feed("1", motion=True)
    assert await rig.events("fall") == []
