"""The scripted household, and replay."""

import json

import attrs
import pytest
import trio

from ruview_actors.demo import script
from ruview_actors.demo.frames import BEAT_S, frames_at
from ruview_actors.demo.household import open_demo
from ruview_actors.demo.replay import open_replay
from ruview_actors.model.errors import SetupError
from ruview_actors.model.readings import Primitive
from ruview_actors.network.failures import LinkError
from ruview_actors.sensing.links.websocket import open_messages
from supervisors import Child
from tests.sensing.rig import Fed, open_sensing, settings_in
from tests.support.frames import edge_vitals
from tests.support.upstream import until


def line(t, **changes):
    return json.dumps({"t": t, "frame": edge_vitals(**changes)})


async def test_the_demo_comes_through_the_ordinary_link(tmp_path):
    async with open_demo(settings_in(tmp_path)) as settings, open_sensing(settings) as rig:
        await until(lambda: all(rig.fresh(node, "bfld") for node in "123") and rig.cache.poses)
        assert settings.demo
        assert not any(node.simulator for node in rig.views)
        assert rig.node().breathing.bpm
        assert not rig.cache.counts["malformed"]


async def test_each_day_shows_every_primitive_on_and_off(tmp_path, autojump_clock, monkeypatch):
    async with open_demo(settings_in(tmp_path)) as settings:
        fed = Fed(attrs.evolve(settings, servers=()))
    monkeypatch.setattr("time.time", fed.wall_s)
    beats = int(script.DAY_S / BEAT_S)
    async with fed.run(fed.router.supervisor, Child("falls", fed.router.see_falls_through)) as rig:
        for day in range(3):
            rig.views.clear()
            for beat in range(day * beats, (day + 1) * beats):
                await rig.send(*frames_at(beat, rig.wall_ms / 1000))
                await trio.sleep(BEAT_S)
                assert day or rig.falls() == (beat * BEAT_S >= 12)
            seen = {(name, s.active) for node in rig.views for name, s in node.primitives.items()}
            # By the second day, its long night has become usual.
            usual = {(Primitive.ELDERLY_INACTIVITY_ANOMALY, True)} if day else set()
            assert seen | usual >= {(name, on) for name in Primitive for on in (True, False)}


async def test_the_loopback_server_wants_its_token_and_passes_errors_on(tmp_path):
    with pytest.raises(LinkError, match="401"):
        async with (
            open_demo(settings_in(tmp_path)) as settings,
            open_messages(settings.servers[0].urls[0], None),
        ):
            pass


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("\n", " \r\r")])
async def test_a_recording_is_played_in_order(tmp_path, start, end):
    path = tmp_path / "night.jsonl"
    texts = ['{"version": 1}', line(50, presence=False), line(50.05), line(3, fall_detected=True)]
    path.write_bytes((start + end.join(texts)).encode())
    async with open_replay(path, settings_in(tmp_path)) as settings, open_sensing(settings) as rig:
        await until(rig.falls)
        assert [node.presence.present for node in rig.written][:2] == [False, True]
        assert settings.demo


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{line(1)}\n\n{{oops".encode(), "line 3: expected"),
        (b'{"t": "noon", "frame": {}}', "line 1: expected"),
        (b'{"t": 1, "frame": 5}', "line 1: expected"),
        (json.dumps(edge_vitals()).encode(), "line 1: expected"),
        (b'{"version": 2}', "line 1: its format 2 is newer"),
        (b"[" * (2 << 20), "line 1: the line is over the limit"),
        (line(1).encode("utf-16"), "not UTF-8"),
        (b"\n", "no frames"),
        (None, "cannot read"),
    ],
    ids=range(9),
)
async def test_a_bad_recording_is_refused_by_line(tmp_path, content, message):
    path = tmp_path / "bad.jsonl"
    if content:
        path.write_bytes(content)
    with pytest.raises(SetupError, match=message):
        async with open_replay(path, settings_in(tmp_path)):
            pass
