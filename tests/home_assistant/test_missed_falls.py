"""Falls that Home Assistant saw while the bridge was not listening."""

import sqlite3
import time
from contextlib import closing

import pytest
import trio

from tests.home_assistant.rig import open_running
from tests.home_assistant.test_sensors import PENDANT, ago
from tests.support.home_assistant import sensor_tables
from tests.support.upstream import until
from tests.support.webhook import Webhook

SENSORS = sensor_tables(radar="fall", pendant=PENDANT)


@pytest.fixture(autouse=True)
def _at_rest(home, hass, monkeypatch):
    monkeypatch.setattr(
        "ruview_actors.sensing.links.home_assistant.LOOK_BACK_WAITS_S", [0.05] * 1000
    )
    home.grant("local", "all", "pause")
    hass.set("radar", "off", ago_s=86_400)
    hass.set("event.pendant", ago(days=3))


async def falls_after_a_look(rig, hass):
    await until(lambda: hass.clients)
    asked = len(hass.questions)
    await until(lambda: len(hass.questions) >= asked + 5)
    return await rig.falls()


def flick(hass, ago_s=0):
    hass.set("radar", "on", ago_s)
    hass.set("radar", "off", ago_s)


async def stop_for_an_hour(home, hass, config, pause=False):
    async with open_running(home, config) as rig:
        await falls_after_a_look(rig, hass)
        if pause:
            await rig.call("policy.pause")
            await rig.call("policy.resume")
            await rig.falls()
    with closing(sqlite3.connect(rig.bridge.settings.home.history_file)) as file, file:
        file.execute(
            "UPDATE watch SET since_ms = since_ms - 3600000, written_ms = written_ms - 3600000"
        )


@pytest.mark.parametrize("earlier", ["off", "on", "no row"])
async def test_a_fall_within_a_lost_link_is_found_once(home, hass, monkeypatch, earlier):
    monkeypatch.setattr("ruview_actors.household.falls.BURST_GAP_S", 0.01)
    if earlier == "on":
        hass.set("radar", "on", ago_s=60)
    async with open_running(home, hass.table() + SENSORS) as rig:
        known = len(await falls_after_a_look(rig, hass))
        assert known == (earlier == "on")
        hass.stop()
        hass.set("radar", "off")
        if earlier == "no row":
            hass.past.clear()
        hass.set("radar", "on")
        hass.set("radar", "on" if earlier == "on" else "off")
        hass.start()
        assert len(await falls_after_a_look(rig, hass)) == known + 1
        hass.drop()
        assert len(await falls_after_a_look(rig, hass)) == known + 1


@pytest.mark.parametrize("how", ["flick", "stays on", "press", "press with no history"])
async def test_a_fall_while_nothing_ran_alerts_with_its_own_time(home, hass, how):
    with Webhook() as webhook:
        config = hass.table() + SENSORS + webhook.rule('kinds = ["fall"]')
        await stop_for_an_hour(home, hass, config)
        if how == "flick":
            flick(hass, ago_s=1200)
        elif how == "stays on":
            hass.set("radar", "on", ago_s=1200)
        else:
            hass.set("event.pendant", ago(seconds=1200))
            hass.past = hass.past if how == "press" else None
        fell_ms = (time.time() - 1200) * 1000
        for _ in range(2):
            async with open_running(home, config) as rig:
                await until(lambda: webhook.alerts)
                [fall] = await falls_after_a_look(rig, hass)
        assert fall.timestamp_ms == pytest.approx(fell_ms, abs=2000)
        assert {alert["event_id"] for alert in webhook.alerts} == {fall.event_id}


async def test_a_restart_reopens_no_fall_that_was_heard_live(home, hass):
    async with open_running(home, hass.table() + SENSORS) as rig:
        await rig.sensor("radar", False)
        flick(hass)
        [fall] = await until(rig.falls)
        await rig.call("events.acknowledge", {"event_id": fall.event_id})
    async with open_running(home, hass.table() + SENSORS) as rig:
        assert [fall.acknowledged for fall in await falls_after_a_look(rig, hass)] == [True]


@pytest.mark.parametrize("before", ["the first start", "a pause ended", "the last run ended"])
async def test_an_older_fall_is_no_news(home, hass, before):
    config = hass.table() + SENSORS
    if before != "the first start":
        await stop_for_an_hour(home, hass, config, pause=before == "a pause ended")
    ago_s = 7200 if before == "the last run ended" else 1200
    flick(hass, ago_s)
    hass.set("event.pendant", ago(seconds=ago_s))
    async with open_running(home, config) as rig:
        assert await falls_after_a_look(rig, hass) == []


@pytest.mark.parametrize("link", ["up", "down"])
async def test_no_look_back_reaches_into_a_pause(home, hass, link):
    async with open_running(home, hass.table() + SENSORS) as rig:
        await rig.sensor("radar", False)
        await rig.call("policy.pause")
        if link == "down":
            hass.stop()
        flick(hass)
        hass.set("event.pendant", ago(seconds=0))
        await trio.sleep(0.3)
        await rig.call("policy.resume")
        hass.restart() if link == "down" else hass.drop()
        hass.set("event.pendant", hass.past["event.pendant"][-1]["s"])
        assert await falls_after_a_look(rig, hass) == []
