"""Our entities on a real broker, read as Home Assistant reads them."""

import json
import re
from contextlib import contextmanager

import pytest
import yaml

from tests.support.frames import edge_vitals
from tests.support.home_assistant import sensor_tables
from tests.support.mosquitto import Mosquitto
from tests.support.upstream import wait_for

CONFIG = "homeassistant/device/ruview_actors/config"
AVAILABILITY = "ruview_actors/availability"
ROOMS = '[rooms."Living room"]\nnodes = ["1"]\n[rooms."Küche"]\nnodes = ["kitchen", "radar"]\n'


class Mirror:
    """What a subscriber knows from the messages so far."""

    def __init__(self, broker, messages):
        self.broker, self.messages = broker, messages

    @property
    def topics(self):
        return {
            topic: payload.decode() for topic, payload in dict(self.messages).items() if payload
        }

    @property
    def entities(self):
        """A component goes only when it is named with nothing but its platform."""
        known = {}
        for topic, payload in list(self.messages):
            if topic == CONFIG:
                known = known | json.loads(payload)["components"] if payload else {}
        return {key: each for key, each in known.items() if len(each) > 1}

    def state(self, key):
        return self.topics.get(self.entities.get(key, {}).get("state_topic"))

    def shows(self, **states):
        wait_for(lambda: all(self.state(key) == state for key, state in states.items()))

    def command(self, key, payload):
        self.broker.publish(wait_for(lambda: self.entities.get(key))["command_topic"], payload)


@contextmanager
def mirrored(broker):
    with broker.listening("#") as messages:
        yield Mirror(broker, messages)


def retained(broker):
    with mirrored(broker) as late:
        broker.publish("end", "of the retained")
        wait_for(lambda: "end" in late.topics)
        return late.topics


@pytest.fixture
def broker(tmp_path, home, hass, upstream):
    hass.set("kitchen", "off")
    hass.set("radar", "off")
    upstream.stream(edge_vitals)
    sensors = sensor_tables(kitchen="occupancy", radar="fall")
    alerts = '[[alerts]]\nmqtt_topic = "alerts"\nkinds = ["fall"]\n'
    home.configure(f"{hass.table()}publish = true\n{sensors}{ROOMS}{alerts}")
    with Mosquitto(tmp_path) as broker:
        home.env["RUVIEW_MQTT_URL"] = broker.url
        yield broker


def kitchen(mirror):
    return wait_for(lambda: [key for key in mirror.entities if re.match("k_che.*occupancy", key)])[
        0
    ]


def test_states_follow_the_home_and_the_default_grant_shows_no_more(home, hass, broker):
    home.grant("anonymous", "all", "audit")
    with mirrored(broker) as mirror, home.serve() as server:
        key = kitchen(mirror)
        mirror.shows(living_room_occupancy="ON", home="occupied", last_seen_room="Living room")
        mirror.shows(ready="ON", node_1_no_movement="None", living_room_fall_risk_elevated="None")
        for state, shown in (("off", "OFF"), ("on", "ON"), ("unavailable", "None")):
            hass.set("kitchen", state)
            mirror.shows(**{key: shown})
        hidden = {"node_1_heart_rate", "open_incident", "incident", "acknowledge", "pause"}
        assert not hidden & mirror.entities.keys()
        client = server.client()
        assert {node["node_id"] for node in client.call("node.list")["nodes"]} == {
            "1",
            "kitchen",
            "radar",
        }
    audit = home.run("audit", "--json", "--agent", "home-assistant").stdout
    assert '"granted: presence"' in audit
    assert "not granted: heart_rate" in audit


def test_a_fall_is_a_state_an_event_and_an_alert_until_the_button_is_pressed(home, hass, broker):
    home.grant("home-assistant", "events", "acknowledge")
    home.grant("anonymous", "all")
    with mirrored(broker) as mirror, home.serve() as server:
        mirror.shows(open_incident="OFF", **{kitchen(mirror): "OFF"})
        connections = broker.connections
        hass.set("radar", "on")
        mirror.shows(open_incident="ON")
        event = json.loads(wait_for(lambda: mirror.state("incident")))
        alert = json.loads(wait_for(lambda: mirror.topics.get("alerts")))
        assert (event["event_type"], event["room"]) == ("fall", "Küche")
        assert event["event_id"] == alert["event_id"]
        assert broker.connections == connections
        assert mirror.entities["incident"]["state_topic"] not in retained(broker)
        mirror.command("acknowledge", "PRESS")
        mirror.shows(open_incident="OFF")
        [fall] = server.client().call("events.list", kind="fall")["events"]
        assert fall["acknowledged_by"] == "home-assistant"
        assert sum(b'"event_type"' in payload for _, payload in mirror.messages) == 1


@pytest.mark.parametrize(("scopes", "retain"), [(["acknowledge", "pause"], True), ([], False)])
def test_a_retained_or_ungranted_command_does_nothing(home, hass, broker, scopes, retain):
    def press():
        broker.publish("ruview_actors/acknowledge/set", "PRESS", retain=retain)
        broker.publish("ruview_actors/pause/set", "ON", retain=retain)

    home.grant("home-assistant", "events", *scopes)
    hass.set("radar", "on")
    with mirrored(broker) as mirror:
        for again in (False, True):
            with home.serve():
                wait_for(lambda: mirror.topics.get(AVAILABILITY) == "online")
                mirror.shows(open_incident="ON")
                if again and not retain:
                    press()
                for state in ("on", "unavailable"):
                    hass.set("kitchen", state)
                    mirror.shows(**{kitchen(mirror): "ON" if state == "on" else "None"})
                assert mirror.state("open_incident") == "ON"
            wait_for(lambda: mirror.topics[AVAILABILITY] == "offline")
            press()


def test_a_revoked_grant_and_a_pause_withdraw_entities_and_values(home, broker):
    home.grant("home-assistant", "all", "pause")
    with mirrored(broker) as mirror:
        with home.serve():
            mirror.shows(node_1_heart_rate="72", node_1_breathing_rate="14", pause="OFF")
            home.revoke("home-assistant", "heart_rate")
            wait_for(lambda: "node_1_heart_rate" not in mirror.entities)
            wait_for(lambda: "heart_rate" not in json.dumps(retained(broker)))
            mirror.command("pause", "ON")
            mirror.shows(pause="ON")
            assert mirror.entities.keys() == {"pause", "acknowledge"}
            left = {topic.split("/")[1] for topic in retained(broker) if topic != "end"}
            assert left == {"device", "about", "availability", "pause"}
            mirror.command("pause", "OFF")
            mirror.shows(pause="OFF", node_1_breathing_rate="14")
        home.revoke("home-assistant", "breathing")
        with home.serve():
            wait_for(lambda: "node_1_breathing_rate" not in mirror.entities)
            wait_for(lambda: "breathing" not in json.dumps(retained(broker)))


def test_part_of_a_room_is_never_published_as_empty(home, hass, broker):
    home.revoke("home-assistant", "presence", "primitives")
    home.grant("home-assistant", "presence", nodes=["kitchen"])
    hass.set("kitchen", "on")
    home.configure((home.path / "config.toml").read_text() + "[history]\ndeparture_hold_s = 1")
    with mirrored(broker) as mirror, home.serve():
        mirror.shows(**{kitchen(mirror): "ON"})
        hass.set("kitchen", "off")
        mirror.shows(home="None", **{kitchen(mirror): "None"})
        assert "iving" not in json.dumps(mirror.topics)


def test_it_republishes_after_either_restarts_and_is_offline_once_killed(home, broker):
    with home.serve() as server:
        wait_for(lambda: CONFIG in retained(broker))
        broker.stop()
        broker.start()
        with mirrored(broker) as mirror:
            mirror.shows(living_room_occupancy="ON")
            for topic, word in (("homeassistant/status", "online"), (AVAILABILITY, "offline")):
                mirror.messages.clear()
                broker.publish(topic, word)
                mirror.shows(living_room_occupancy="ON")
                wait_for(lambda: mirror.topics.get(AVAILABILITY) == "online")
            server.process.kill()
            wait_for(lambda: retained(broker)[AVAILABILITY] == "offline")


@pytest.mark.parametrize(
    "primitive", ["no_movement", "fall_risk_elevated", "multi_room_transition"]
)
def test_the_alert_rule_names_published_entities(home, broker, primitive):
    with mirrored(broker) as mirror, home.serve() as server:
        mirror.shows(living_room_occupancy="ON")
        asked = {"name": "ruview_vitals_alert_rule", "arguments": {"primitive": primitive}}
        text = server.client().rpc("prompts/get", **asked)["messages"][0]["content"]["text"]
        [automation] = yaml.safe_load(re.search(r"```yaml\n(.*)```", text, re.DOTALL)[1])
        published = [each["default_entity_id"] for each in mirror.entities.values()]
        assert automation["triggers"][0]["entity_id"] == [
            i for i in published if i.endswith(primitive)
        ]


def test_only_the_process_on_duty_publishes_and_the_next_takes_over(home, hass, broker):
    with mirrored(broker) as mirror, home.serve() as first:
        key = kitchen(mirror)
        mirror.shows(**{key: "OFF"})
        with home.serve() as second:
            wait_for(
                lambda: (second.client().attempt("presence.now", node_id="kitchen") or {}).get("ok")
            )
            assert broker.subscriptions.count(CONFIG) == 1
            first.process.terminate()
            first.process.wait()
            hass.set("kitchen", "on")
            mirror.shows(**{key: "ON"})
            wait_for(lambda: retained(broker)[AVAILABILITY] == "online")
