"""Random days of packets, silences, restarts, crashes and pauses, from the wire to every answer."""

import random
import time
from contextlib import AsyncExitStack

import pytest

from ruview_actors.cli.remote.conditions import Condition
from ruview_actors.cli.remote.survey import Survey
from tests.support.rig import EVERYTHING, grant_all, open_rig, packet, primitive, unix

CONFIG = """
rooms.Bathroom = { nodes = ["1", "2"], kind = "bathroom" }
rooms.Hall = { nodes = ["3"] }
history.departure_hold_s = 6
history.silent_after_s = 8
primitives = { no_movement_after_s = 9, gap_reset_s = 12, fall_hold_s = 15 }
"""
ROOMS = {"Bathroom": "12", "Hall": "3"}
UPSETS = ["restart", "household", "cache", "sensing/ingest", "history/writer"]
STATES = {"occupied": True, "empty": False, "unknown": None}
SECONDS = 150


def script(seed):
    """For each second: the packets, what upsets the bridge, and whether it is paused."""
    rng, moods, paused = random.Random(seed), dict.fromkeys("123", "nobody"), False
    for _ in range(SECONDS):
        packets = []
        for node_id in moods:
            if rng.random() < 0.07:
                moods[node_id] = rng.choice(["still", "moving", "nobody", "nobody", "weak", "dead"])
            if (mood := moods[node_id]) != "dead":
                present = mood in ("still", "moving") and rng.random() < 0.85
                motion = mood in ("moving", "weak")
                packets.append(packet(node_id, present, motion=motion, fall=rng.random() < 0.015))
        paused ^= rng.random() < (0.2 if paused else 0.01)
        yield packets, rng.choice(UPSETS) if rng.random() < 0.06 else None, paused


class Asker:
    """Puts the questions of the `wait` command to a rig."""

    def __init__(self, rig):
        self._rig = rig

    async def call(self, tool, arguments=None, *, within_s=None):
        return await self._rig.call(tool, arguments)


async def look(rig):
    """Check that all ways of asking agree, and return what they say."""
    status = await rig.call("home.status")
    stays = {event.room: event.kind for event in await rig.events() if event.topic == "stay"}
    answers = {}
    for room in status["rooms"]:
        name, state = room["room"], STATES[room["state"]]
        for node_id in ROOMS[name]:
            now = await rig.call("presence.now", {"node_id": node_id})
            answers[node_id] = now.get("present")
            for each in ("no_movement", "bathroom_occupied"):
                answers[node_id, each] = (await primitive(rig, node_id, each))["active"]
            if name == "Bathroom" and now["ok"]:
                assert answers[node_id, "bathroom_occupied"] is state
        held = [answers[node_id] for node_id in ROOMS[name]]
        assert state is (True if any(held) else None if None in held else False)
        assert (await Condition("present", room=name).check(Survey(Asker(rig)))).met is state
        if state is not None:
            assert stays.get(name, "left") == ("arrived" if state else "left")
        answers[name] = state
    assert status["state"] != "empty" or not any(answers[name] is not False for name in ROOMS)
    falls = [fall.event_id for fall in await rig.events("fall")]
    assert [fall["event_id"] for fall in status["open_events"]] == falls[::-1]
    for node_id in "123":
        assert (await primitive(rig, node_id, "fall_risk_elevated")).get("event_id") in (
            None,
            *falls,
        )
    return answers


async def live(directory, wall, seed, *, upset):
    wall.set("2027-01-10T12:00Z")
    grant_all(directory)
    looks, told, was_paused = [], [], False
    async with AsyncExitStack() as stack:
        rig, watch = await stack.enter_async_context(open_rig(directory, wall, CONFIG)), None
        for second, (packets, trouble, paused) in enumerate(script(seed)):
            if paused != was_paused:
                await rig.set_policy(EVERYTHING | {"paused": (was_paused := paused)})
            if upset and trouble == "restart":
                await stack.aclose()
                rig, watch = (
                    await stack.enter_async_context(open_rig(directory, wall, CONFIG)),
                    None,
                )
            elif upset and trouble:
                await rig.crash(trouble)
            wall.jump(unix("2027-01-10T12:00:01Z") + second - time.time())
            await rig.quiet()  # a timer that is due goes before this second's packets
            if not (watch or paused):
                watch = await rig.call("primitives.subscribe", {"duration_s": 3600})
            rig.lines[""].send(*packets)
            await rig.quiet()
            if not paused:
                looks.append(await look(rig))
                told += [e["event_id"] for e in await rig.news(watch) if e["type"] == "fall"]
        falls = await rig.events("fall")
        assert sorted(told) == sorted(fall.event_id for fall in falls)
        summary = await rig.summary("1h")
        assert summary.events.get("fall", 0) == len(falls)
        for room in summary.rooms:
            states = [answers[room.room] for answers in looks]
            assert bool(room.occupied_s) == (True in states)
            assert room.empty_s == 0 or False in states or room.node_count > 1
    return looks, [(fall.event_id, fall.node_ids, fall.timestamp_ms) for fall in falls]


@pytest.mark.parametrize("seed", range(4))
async def test_answers_agree_and_an_upset_changes_them_only_to_unknown(tmp_path, wall, seed):
    calm, calm_falls = await live(tmp_path / "calm", wall, seed, upset=False)
    upset, upset_falls = await live(tmp_path / "upset", wall, seed, upset=True)
    assert upset_falls == calm_falls
    for second, (expected, found) in enumerate(zip(calm, upset, strict=True)):
        changed = {key: found[key] for key in found if found[key] not in (None, expected[key])}
        assert not changed, second
    assert sum(a == b for a, b in zip(calm, upset, strict=True)) > len(calm) / 2
