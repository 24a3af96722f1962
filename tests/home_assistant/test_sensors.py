"""Home Assistant's sensors, from its WebSocket to the answer."""

from datetime import UTC, datetime, timedelta

import pytest
import trio

from ruview_actors.model.errors import Refusal, SetupError
from ruview_actors.model.readings import Node
from ruview_actors.settings.resolved import load_settings
from tests.home_assistant.rig import open_running
from tests.support.frames import edge_vitals, sensing_update
from tests.support.home_assistant import sensor_tables
from tests.support.upstream import until

SHORT_HOLD = "[history]\ndeparture_hold_s = 1\n"
KITCHEN = {"node_id": "kitchen"}
PENDANT = ("event.pendant", "fall")


@pytest.fixture(autouse=True)
def _granted(home):
    home.grant("local", "all", "pause")


def ago(**time):
    return (datetime.now(UTC) - timedelta(**time)).isoformat(timespec="milliseconds")


class Flags:
    """The falls that reach the cache. The household would make one of those that are close."""

    def __init__(self, rig, hass):
        self._rig, self._hass, self._seen, self._on = rig, hass, {}, False
        self._listening = rig.bridge.cache.changes.listening(Node, self._note)
        self._listening.__enter__()

    def _note(self, _, node):
        if node.last_fall:
            self._seen[id(node.last_fall)] = node.last_fall

    async def count(self):
        """Once a change that was sent after all the others has come through."""
        await until(lambda: self._hass.clients)
        self._on = not self._on
        self._hass.set("marker", "on" if self._on else "off")
        await self._rig.sensor("marker", self._on)
        await trio.sleep(0.05)
        return len(self._seen)


async def test_a_home_of_sensors_alone_is_occupied_empty_and_out(home, hass, monkeypatch):
    # With no address, RuView is looked for at its usual ones.
    monkeypatch.setattr("ruview_actors.settings.endpoints._USUAL_URLS", (hass.url,) * 2)
    del home.env["RUVIEW_SENSING_SERVER_URL"]
    for entity in ("kitchen", "door", "other"):
        hass.set(entity, "off")
    config = hass.table() + sensor_tables(kitchen="motion", door="door") + SHORT_HOLD
    async with open_running(home, config + '[rooms.Kitchen]\nnodes = ["kitchen", "door"]') as rig:
        await rig.answers("home.status", {}, state="empty")
        hass.set("kitchen", "on")
        assert (await rig.room("Kitchen", "occupied"))["rests_on"] == ["kitchen"]
        await trio.sleep(0.02)
        assert (await rig.call("presence.now", KITCHEN | {"max_age_ms": 1}))["present"]
        hass.set("kitchen", "off")
        hass.set("door", "on")
        hass.set("door", "off")
        await rig.answers("home.status", {}, state="out")
        listing = await rig.call("node.list")
        assert [link["kind"] for link in listing["upstreams"]] == ["home_assistant"]
        assert [node["capabilities"] for node in listing["nodes"]] == [
            ["door"],
            ["presence", "primitives"],
        ]
    [subscription] = hass.subscriptions
    assert subscription["entity_ids"] == ["binary_sensor.kitchen", "binary_sensor.door"]


@pytest.mark.parametrize("loss", ["unavailable", "unknown", "42", None, "link", "ours"])
async def test_no_usable_state_is_unknown_and_never_off(home, hass, loss):
    hass.set("kitchen", "off")
    async with open_running(home, hass.table() + sensor_tables(kitchen="occupancy")) as rig:
        await rig.room("kitchen", "empty")
        if loss == "link":
            hass.stop()
        elif loss == "ours":
            hass.set("kitchen", "on", published_by="ruview-actors")
        else:
            hass.set("kitchen", loss)
        await rig.room("kitchen", "unknown")
        assert not (await rig.call("presence.now", KITCHEN | {"max_age_ms": 1e9}))["ok"]
        assert (await rig.call("node.status", KITCHEN))["status"] == "offline"


async def test_a_state_that_does_not_change_is_put_again(home, hass, monkeypatch):
    monkeypatch.setattr("ruview_actors.sensing.links.home_assistant.RENEW_S", 0.05)
    hass.set("kitchen", "on")
    async with open_running(home, hass.table() + sensor_tables(kitchen="occupancy")) as rig:
        await rig.sensor("kitchen", True)
        first = rig.bridge.cache.nodes["kitchen"].presence
        await until(lambda: rig.bridge.cache.nodes["kitchen"].presence.at > first.at)


async def test_a_room_fuses_both_kinds_and_a_sensor_has_no_skeletons(home, hass, upstream):
    hass.set("kitchen", "on")
    upstream.stream(lambda: [edge_vitals(3, presence=False), edge_vitals(4), sensing_update(4)])
    config = hass.table() + sensor_tables(kitchen="occupancy")
    async with open_running(home, config + '[rooms.Kitchen]\nnodes = ["kitchen", "3"]') as rig:
        await rig.answers("pose.latest", {"node_id": "4"}, ok=True)
        assert (await rig.room("Kitchen", "occupied"))["rests_on"] == ["kitchen"]
        assert not (await rig.call("pose.latest", KITCHEN))["ok"]
        [link] = (await rig.call("node.status", KITCHEN))["upstreams"]
        assert link["address"] == hass.url


async def test_outages_and_restarts_neither_make_nor_repeat_nor_lose_a_fall(home, hass):
    hass.set("radar", "off")
    hass.set("event.pendant", ago(days=3))
    config = hass.table() + sensor_tables(radar="fall", pendant=PENDANT, marker="door")
    async with open_running(home, config) as rig:
        flags = Flags(rig, hass)

        async def restart():
            states = hass.restart()
            await until(lambda: hass.clients)
            for entity, state in states.items():
                hass.set(entity, "unavailable")
                hass.set(entity, state)

        assert await flags.count() == 0
        await restart()
        assert await flags.count() == 0
        hass.set("radar", "on")
        hass.set("event.pendant", ago(seconds=0))
        assert await flags.count() == 2
        hass.drop()
        assert await flags.count() == 2
        await restart()
        assert await flags.count() == 2
        hass.set("radar", "off")
        await rig.sensor("radar", False)
        hass.stop()
        hass.set("radar", "on")
        hass.set("event.pendant", ago(seconds=0))
        hass.start()
        assert await flags.count() == 4
        assert {fall.node_id for fall in await rig.falls()} == {"radar", "pendant"}


async def test_a_pendants_first_press_ever_is_a_fall(home, hass):
    hass.set("event.pendant", "unknown")
    async with open_running(home, hass.table() + sensor_tables(pendant=PENDANT)) as rig:
        await rig.answers("node.status", {"node_id": "pendant"}, status="active")
        hass.set("event.pendant", ago(seconds=0))
        assert len(await until(rig.falls)) == 1


async def test_a_new_process_finds_a_fall_that_it_missed_and_repeats_none(home, hass, monkeypatch):
    monkeypatch.setattr("ruview_actors.household.falls.BURST_GAP_S", 0.01)
    hass.set("radar", "on")
    hass.set("event.pendant", ago(seconds=20))
    for _ in range(2):
        config = hass.table() + sensor_tables(radar="fall", pendant=PENDANT)
        async with open_running(home, config) as rig:
            await rig.sensor("pendant", False)
            await until(rig.falls)
            await trio.sleep(2.1)  # history takes two falls this close for one
            assert len(await rig.falls()) == 2


async def test_a_pause_hides_what_ended_in_it_but_not_what_goes_on(home, hass):
    for entity in ("kitchen", "brief", "lasting"):
        hass.set(entity, "off")
    config = hass.table() + sensor_tables(kitchen="occupancy", brief="fall", lasting="fall")
    async with open_running(home, config) as rig:
        await rig.sensor("lasting", False)
        await rig.call("policy.pause")
        await until(lambda: rig.bridge.policy.rules.paused)
        for change in ("brief on", "brief off", "lasting on", "kitchen on"):
            hass.set(*change.split())
        await trio.sleep(0.5)
        assert not rig.bridge.cache.nodes["kitchen"].presence.present
        await rig.call("policy.resume")
        await rig.answers("presence.now", KITCHEN, present=True)
        assert [fall.node_id for fall in await until(rig.falls)] == ["lasting"]


async def test_a_sensor_is_a_node_in_grants_subscriptions_and_history(home, hass):
    hass.set("kitchen", "on")
    hass.set("radar", "off")
    home.revoke("carer", "presence", "primitives")
    home.grant("carer", "presence", "primitives", "subscribe", nodes=["Radar"])
    async with open_running(
        home, hass.table() + sensor_tables(kitchen="motion", radar="fall")
    ) as rig:
        await rig.sensor("radar", False)
        with pytest.raises(Refusal, match="no grant"):
            await rig.call("presence.now", KITCHEN, agent="carer")
        asked = {"node_id": "radar", "primitive": "fall_risk_elevated", "duration_s": 60}
        subscription = await rig.call("primitives.subscribe", asked, agent="carer")
        hass.set("radar", "on")
        handle = {"subscription_id": subscription["subscription_id"]}
        page = await rig.call("subscription.next", handle, agent="carer")
        assert "fall" in [event["type"] for event in page["events"]]

        async def occupied_s():
            summary = await rig.call("history.summary", {"since": "1h", "room": "kitchen"})
            return summary["rooms"] and summary["rooms"][0]["occupied_s"]

        await until(occupied_s)


async def test_with_no_sensors_nothing_is_subscribed_or_awaited_until_one_is_added(
    home, hass, upstream
):
    hass.set("kitchen", "on")
    upstream.stream(lambda: edge_vitals(presence=False))
    async with open_running(home, hass.table()) as rig:
        await rig.answers("home.status", {}, state="empty")
        assert not hass.subscriptions
        home.configure(hass.table() + sensor_tables(kitchen="motion"))
        await rig.answers("presence.now", KITCHEN, present=True)


async def test_a_refused_token_is_named_and_not_tried_again_at_once(home, hass):
    async with open_running(home, hass.table("wrong") + sensor_tables(kitchen="motion")) as rig:
        await until(lambda: rig.bridge.cache.upstreams["home_assistant", ""].last_error)
        with pytest.raises(Refusal, match="Home Assistant refused the token"):
            await rig.call("presence.now", KITCHEN)
        await trio.sleep(0.5)
    assert hass.logins == 1


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('[home_assistant]\nurl = "ha.local:8123"', "token is missing"),
        ('[home_assistant]\nurl = "ftp://secret@ha"\ntoken = "x"', "write url like"),
        ("[home_assistant]\npublish = true", "needs a broker"),
        (sensor_tables(ruview_actors_hall_occupancy="occupancy"), "this program publishes"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(home, config, cause):
    home.configure(config)
    with pytest.raises(SetupError, match=cause):
        load_settings(home.env)
