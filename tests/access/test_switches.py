"""The resident's switches: a pause, and being away."""

import json
from pathlib import Path

import pytest

from ruview_actors.model.errors import Refusal
from tests.support.rig import open_rig

RESIDENT = {"version": 2, "everyone": [{"scopes": ["all", "pause"]}]}


@pytest.fixture
def place(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(RESIDENT))
    return tmp_path


async def test_a_pause_ends_by_itself_and_shows_as_a_pause(place, wall):
    async with open_rig(place, wall) as rig:
        await rig.run(60, lambda: rig.feed("1"))
        await rig.settle()
        answer = await rig.call("policy.pause", {"for_s": 120})
        assert (answer["paused"], answer["keep_falls"]) == (True, False)
        with pytest.raises(Refusal, match="paused sensing answers until 2027-01-10T12:03"):
            await rig.call("presence.now")
        await rig.run(119, lambda: rig.feed("1", fall=True))
        await rig.until(lambda: not rig.policy.rules.paused, step=0.01)
        await rig.run(60, lambda: rig.feed("1"))
        await rig.settle()
        summary = await rig.summary("2027-01-10T12:00Z")
        assert await rig.events("fall") == []
        (began,), (ended,) = await rig.events("paused"), await rig.events("resumed")
    assert began.until_ms == answer["paused_until_ms"] == ended.timestamp_ms
    assert summary.paused_s == pytest.approx(120, abs=2)
    assert summary.not_recording_s <= 2
    assert [gap.reason for gap in summary.rooms[0].gaps] == ["paused"]
    assert summary.recording.note.startswith("Sensing was paused from")


@pytest.mark.parametrize("broken", [False, True])
async def test_a_pause_outlives_a_restart_but_not_its_end(place, wall, broken):
    async with open_rig(place, wall) as rig:
        until_ms = (await rig.call("policy.pause", {"for_s": 600}))["paused_until_ms"]
        await rig.settle()
    if broken:
        (place / "policy.json").write_text("{")
    async with open_rig(place, wall) as rig:
        assert rig.policy.rules.paused
    wall.jump(3600)
    async with open_rig(place, wall) as rig:
        assert not rig.policy.rules.paused
        await rig.settle()
        assert await rig.kinds() == ["paused", "resumed"]
        assert (await rig.events("resumed"))[0].timestamp_ms == until_ms


async def test_a_clock_that_is_behind_does_not_prolong_a_pause(place, wall):
    async with open_rig(place, wall) as rig:
        await rig.call("policy.pause", {})
    wall.set("1970-01-02T00:00Z")
    async with open_rig(place, wall) as rig:
        assert not rig.policy.rules.paused


async def test_a_pause_that_keeps_falls_lets_only_the_flag_through(place, wall):
    async with open_rig(place, wall) as rig:
        await rig.call("policy.pause", {"keep_falls": True})
        rig.feed("1", fall=True, heart_rate=70)
        await rig.quiet()
        node = await rig.until(lambda: rig.cache.nodes.get("1"))
        assert node.last_fall
        assert (node.presence, node.heart_rate, node.heard) == (None, None, None)


async def test_new_terms_are_an_event_and_resume_ends_any_pause(place, wall):
    async with open_rig(place, wall) as rig:
        for for_s in (60, 600):
            await rig.call("policy.pause", {"for_s": for_s})
            wall.jump(1)
        assert not (await rig.call("policy.resume", {}))["paused"]
        assert await rig.kinds() == ["paused", "paused", "resumed"]


async def test_away_ends_by_itself_or_when_told(place, wall):
    async with open_rig(place, wall) as rig:
        assert (await rig.call("home.away", {}))["away_until_ms"] is None
        assert not (await rig.call("home.away", {"end": True}))["away"]
        assert (await rig.call("home.away", {"for_s": 5}))["away"]
        await rig.until(lambda: rig.policy.rules.away is None, step=0.25)


@pytest.mark.parametrize("grant", [{"scopes": ["all"]}, {"scopes": ["pause"], "nodes": ["1"]}])
@pytest.mark.parametrize("tool", ["policy.pause", "policy.resume", "home.away"])
async def test_a_switch_needs_the_pause_scope_on_every_node(tmp_path, wall, grant, tool):
    policy = json.dumps({"version": 2, "everyone": [grant]})
    (tmp_path / "policy.json").write_text(policy)
    async with open_rig(tmp_path, wall) as rig:
        with pytest.raises(Refusal, match="pause"):
            await rig.call(tool, {})
    assert (tmp_path / "policy.json").read_text() == policy


def test_the_commands(home):
    assert "still recorded" in home.run("policy", "pause", "--for", "2h", "--keep-falls").stdout
    assert "Away until" in home.run("away", "--for", "7d").stdout
    shown = home.run("policy", "show").stdout
    assert ("PAUSED until" in shown, "AWAY until" in shown) == (True, True)
    home.run("policy", "resume")
    home.run("away", "--end")
    assert home.run("policy", "show").stdout.startswith("everyone")
    assert not Path(f"{home.path}/policy.json.paused").exists()
    assert home.run("away", "--end", "--for", "1d").returncode == 2
