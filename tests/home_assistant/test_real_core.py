"""Both ways against real Home Assistant Core. Run it with tests/home_assistant/run.sh."""

import json
import re
import time

import pytest
import yaml

from ruview_actors.household.falls import BURST_GAP_S
from tests.home_assistant.core import Core
from tests.support.home import ROOT
from tests.support.home_assistant import sensor_tables
from tests.support.mosquitto import Mosquitto
from tests.support.upstream import wait_for
from tests.upstream.server import only_loopback

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# These keep their states through a restart, as real sensors do.
CONFIGURATION = """
history:
input_boolean:
  kitchen:
  radar:
input_button:
  pendant:
"""
OCCUPANCY = "binary_sensor.ruview_actors_kitchen_occupancy"
INCIDENT = "binary_sensor.ruview_actors_open_incident"
EXAMPLE = "automation.ruview_incident"
PAUSE = "switch.ruview_actors_pause"


@pytest.fixture
def core(tmp_path, home):
    if not only_loopback():
        pytest.skip("run this with tests/home_assistant/run.sh")
    with Mosquitto(tmp_path) as broker, Core(tmp_path / "core", CONFIGURATION) as core:
        core.use_broker(broker.port)
        home.env["RUVIEW_MQTT_URL"] = broker.url
        home.configure(
            f'[home_assistant]\nurl = "{core.url}"\ntoken = "{core.token}"\npublish = true\n'
            + sensor_tables(
                kitchen=("input_boolean.kitchen", "occupancy"),
                radar=("input_boolean.radar", "fall"),
                pendant=("input_button.pendant", "fall"),
            )
            + '[rooms.Kitchen]\nnodes = ["kitchen", "radar"]\n[history]\ndeparture_hold_s = 1'
        )
        yield core
        print(core.log())


def test_sensors_come_in_and_entities_go_out(home, core):
    home.grant("anonymous", "all")
    home.grant("home-assistant", "events", "acknowledge", "pause")
    with home.serve() as server:
        client = server.client()

        def falls():
            return client.call("events.list", kind="fall")["events"]

        core.shows(OCCUPANCY, "off")
        core.act("turn_on", "input_boolean.kitchen")
        wait_for(lambda: client.call("home.status")["rooms"][0]["state"] == "occupied")
        assert core.shows(OCCUPANCY, "on")["attributes"]["published_by"] == "ruview-actors"
        core.shows("sensor.ruview_actors_home", "occupied")
        core.shows("sensor.ruview_actors_last_seen_room", "Kitchen")
        assert core.entity("sensor.ruview_actors_last_seen")["state"].endswith(":00+00:00")
        core.shows("binary_sensor.ruview_actors_ready", "on")
        core.shows("sensor.ruview_actors_kitchen_fall_risk_elevated", "unknown")

        asked = {"primitive": "fall_risk_elevated"}
        prompt = client.rpc("prompts/get", name="ruview_vitals_alert_rule", arguments=asked)
        text = prompt["messages"][0]["content"]["text"]
        [rule] = yaml.safe_load(re.search(r"```yaml\n(.*)```", text, re.DOTALL)[1])
        core.post("/api/config/automation/config/rule", rule)
        automation = "automation.ruview_fall_risk_elevated"
        assert core.shows(automation, "on")["attributes"]["last_triggered"] is None

        page = (ROOT / "docs/home-assistant.md").read_text()
        [example] = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
        core.post("/api/config/automation/config/example", example)
        core.shows(EXAMPLE, "on")

        core.act("turn_on", "input_boolean.radar")
        assert core.shows(INCIDENT, "on")["attributes"]["incidents"][0]["room"] == "Kitchen"
        event = "event.ruview_actors_incident"
        wait_for(lambda: core.entity(event)["attributes"]["event_type"] == "fall")
        wait_for(lambda: core.entity(automation)["attributes"]["last_triggered"])
        core.act("press", "input_button.pendant")
        wait_for(lambda: core.entity(INCIDENT)["attributes"]["count"] == 2)
        core.act("press", "button.ruview_actors_acknowledge")
        core.shows(INCIDENT, "off")
        assert [fall["acknowledged_by"] for fall in falls()] == ["home-assistant"] * 2

        fired = core.entity(EXAMPLE)["attributes"]["last_triggered"]
        assert fired

        core.restart()
        core.shows(OCCUPANCY, "on")
        wait_for(lambda: {n["status"] for n in client.call("node.list")["nodes"]} == {"active"})
        core.shows(INCIDENT, "off")
        assert len(falls()) == 2

        findings = json.loads(home.run("doctor", "--json", "--seconds", 1).stdout)["findings"]
        assert not [each for each in findings if each["status"] == "problem"]
        assert "entities_unused" not in {each["code"] for each in findings}

        core.act("turn_on", PAUSE)
        core.shows(PAUSE, "on")
        core.shows(OCCUPANCY, None)
        core.act("turn_off", PAUSE)
        core.shows(OCCUPANCY, "on")

        assert core.entity(EXAMPLE)["attributes"]["last_triggered"] == fired

        server.process.kill()
        core.shows(OCCUPANCY, "unavailable")

    time.sleep(BURST_GAP_S + 1)  # or it would be a part of the first fall
    for action in ("turn_off", "turn_on", "turn_off"):
        core.act(action, "input_boolean.radar")
    with home.serve() as server:
        client = server.client()
        wait_for(lambda: len(falls()) == 3)
    assert not re.search(r"(ERROR|WARNING).*\[homeassistant.components.mqtt", core.log())
