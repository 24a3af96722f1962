"""The owner's tools pass the same gate as ours, and the owner's actors cannot harm the rest."""

import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any

import attrs
import pytest
import trio
from msgspec import Meta

from ruview_actors import Caller, Refusal, SetupError, open_bridge, tool
from ruview_actors.plugins.following import MAX_WAITING_EVENTS
from supervisors import Child, Supervisor
from tests.support.rig import Rig, grant_all, lines_for, settings_for

ROOMS = 'rooms.Office.nodes = ["1", "2"]\nrooms.Hall.nodes = ["3"]\n'


@asynccontextmanager
async def rig_with(directory, wall, config=ROOMS, **own):
    settings = settings_for(directory, config)
    lines = lines_for(settings)
    async with open_bridge(settings, **own) as bridge:
        rig = Rig(bridge, wall, lines)
        await rig.quiet()
        yield rig


def granting(*scopes, nodes=None, **more):
    grant = {"scopes": scopes} | ({"nodes": nodes} if nodes else {})
    return {"everyone": [grant], **more}


@attrs.define
class Echo:
    text: Annotated[str, Meta(max_length=20)] = ""


@tool("own.look", "Look", "presence")
def look(caller: Caller, arguments: Echo) -> dict[str, Any]:
    """All that a caller may see."""
    return {"text": arguments.text, "home": caller.home(), "rooms": caller.rooms()}


@tool("own.pulse", "Pulse", "presence")
def pulse(caller: Caller) -> dict[str, Any]:
    """Asks for more than its scope."""
    return caller.read("vitals.get_heart_rate", {"node_id": "1"})


async def refusal(rig, *call):
    with pytest.raises(Refusal) as raised:
        await rig.call(*call)
    return raised.value.code


async def test_a_tool_gets_validation_policy_redaction_and_the_rate_limit(tmp_path, wall):
    async with rig_with(tmp_path, wall, f"{ROOMS}limits.rate = 20", tools=[look]) as rig:
        assert (await rig.call("own.look", {"text": "aa:bb:cc:dd:ee:ff"}))["text"] == "[redacted]"
        assert await refusal(rig, "own.look", {"text": "x" * 21}) == "INVALID_PARAMS"
        await rig.set_policy(granting("nodes"))
        codes = [await refusal(rig, "own.look") for _ in range(100)]
        assert (codes[0], codes[-1]) == ("POLICY_DENIED", "LIMIT_EXCEEDED")


async def test_its_calls_and_what_it_reads_are_audited(home):
    async with open_bridge(home.settings(), tools=[pulse]) as bridge:
        with pytest.raises(Refusal, match="no grant for heart_rate"):
            await bridge.call("own.pulse", agent="swarm")
    trail = home.run("audit").stdout
    assert all(word in trail for word in ("swarm", "own.pulse", "vitals.get_heart_rate"))


async def test_a_tool_sees_only_what_its_caller_may(tmp_path, wall):
    async with rig_with(tmp_path, wall, tools=[look, pulse]) as rig:
        await rig.set_policy(granting("presence", nodes=["2"]))
        await rig.run(40, lambda: (rig.feed("1", heart_rate=70), rig.feed("2", False)))
        seen = await rig.call("own.look")
        assert [(r["room"], r["state"], r["partial"]) for r in seen["rooms"]] == [
            ("Office", "unknown", True)
        ]
        assert (seen["home"]["state"], seen["home"]["last_seen"]) == ("unknown", None)
        assert await refusal(rig, "own.pulse") == "POLICY_DENIED"
        await rig.set_policy(granting("presence", "heart_rate"))
        await rig.run(1, lambda: rig.feed("1", heart_rate=70), step=0.5)
        assert (await rig.call("own.pulse"))["heartrate_bpm"] == 70


async def test_a_tool_that_waits_into_a_pause_gives_nothing(tmp_path, wall):
    @tool("own.slow", "Slow", "presence")
    async def slow(caller: Caller) -> dict[str, Any]:
        seen = await caller.call("home.wait", {"state": "empty", "wait_s": 0})
        await rig.set_policy(granting("presence", paused=True))
        return seen

    async with rig_with(tmp_path, wall, tools=[slow]) as rig:
        assert await refusal(rig, "own.slow") == "POLICY_DENIED"


@dataclass
class NotAttrs:
    text: str


@attrs.define
class Vague:
    value: int | str


def takes_dataclass(caller: Caller, arguments: NotAttrs) -> Echo: ...
def takes_union(caller: Caller, arguments: Vague) -> Echo: ...
def gives_list(caller: Caller) -> list[str]: ...
def gives_lock(caller: Caller) -> trio.Lock: ...
def fine(caller: Caller) -> Echo: ...


@pytest.mark.parametrize(
    ("name", "handler", "words"),
    [
        ("own.a", takes_dataclass, "attrs.define"),
        ("own.a", takes_union, "no JSON Schema"),
        ("own.a", gives_lock, "no JSON Schema"),
        ("own.a", gives_list, "must return a class with fields"),
        ("presence_now", fine, "already a tool"),
        ("My tool", fine, "cannot name a tool"),
    ],
)
async def test_a_tool_that_would_spoil_the_list_is_refused(home, name, handler, words):
    with pytest.raises(SetupError, match=words):
        async with open_bridge(home.settings(), tools=[tool(name, "A", "presence")(handler)]):
            pass


def test_a_tool_needs_a_real_scope_and_its_types():
    with pytest.raises(TypeError, match="must declare a scope"):
        tool("own.a", "A")(fine)
    with pytest.raises(ValueError, match="did you mean 'presence'"):
        tool("own.a", "A", "presense")(fine)
    with pytest.raises(TypeError, match="annotate"):
        tool("own.a", "A", "presence")(lambda caller: {})


async def test_actors_that_keep_failing_leave_the_fall_path_up(tmp_path, wall):
    runs = []

    async def crashes(context):
        runs.append(trio.current_time())
        raise KeyError

    async def exits(context):
        context.started()
        sys.exit(1)

    async def hangs(context):
        await trio.sleep_forever()

    children = [
        Child("crashes", crashes),
        Supervisor("nested", [Child("exits", exits)]),
        Child("hangs", hangs),
        Child("ends all", hangs, significant=True),
        lambda bridge: 1 / 0,
    ]
    async with rig_with(tmp_path, wall, children=children) as rig:
        await rig.run(300, lambda: rig.feed("1"))
        rig.feed("1", fall=True)
        assert len(await rig.events("fall")) == 1
        assert {child.restarts for child in rig.tree.snapshot().children} == {0}
    assert 8 < len(runs) < 30
    assert runs[-1] > 230


async def test_an_actor_follows_only_the_events_that_its_agent_is_granted(tmp_path, wall):
    async with rig_with(tmp_path, wall) as rig:
        with (
            pytest.raises(Refusal, match="policy grant mine events"),
            rig.bridge.events(agent="mine"),
        ):
            pass
        await rig.set_policy(granting("events", nodes=["3"]))
        with rig.bridge.events(agent="mine") as events:
            await rig.run(2, lambda: (rig.feed("1", fall=True), rig.feed("3", fall=True)))
            heard = [await anext(events)]
            while heard[-1].kind != "fall":
                heard.append(await anext(events))
    assert {event.room for event in heard} == {"Hall"}


async def test_a_reader_that_falls_behind_is_told(tmp_path, wall):
    grant_all(tmp_path)
    async with rig_with(tmp_path, wall) as rig:
        rig.feed("1", fall=True)
        (fall,) = await rig.events("fall")
        with rig.bridge.events() as events:
            for _ in range(MAX_WAITING_EVENTS + 1):
                rig.bridge.household.changes.notify(None, fall)
            with pytest.raises(Refusal, match="missed some"):
                await anext(events)
