"""From Home Assistant's states to an alert, through a real `serve`."""

from tests.household.test_care import rule
from tests.support.home_assistant import FakeHomeAssistant, sensor_tables
from tests.support.upstream import wait_for
from tests.support.webhook import Webhook

ROOMS = 'rooms.Bathroom.nodes = ["bath"]\nrooms.Hall.nodes = ["hall", "door"]\n'
SENSORS = sensor_tables(bath="motion", hall="motion", door="door")


def test_rules_alert_and_one_that_is_added_later_does_too(home):
    with FakeHomeAssistant() as assistant, Webhook() as webhook:

        def told():
            return {each["rule"]: each["message"] for each in webhook.alerts if each.get("rule")}

        for name in ("bath", "hall", "door"):
            assistant.set(name, "off")
        config = ROOMS + assistant.table() + SENSORS + webhook.rule()
        config += rule(name="Long", when="stays", room="Bathroom", for_="1s")
        home.configure(config)
        home.grant("anonymous", "all")
        with home.serve() as server:

            def rooms():
                return server.client().call("home.status")["rooms"]

            wait_for(lambda: not any(room["silent_node_ids"] for room in rooms()))
            assistant.set("bath", "on")
            assistant.set("bath", "off")
            assert wait_for(told)["Long"].startswith("Long: in Bathroom since ")
            config = config.replace("rooms.Hall", "rooms.Porch")
            home.configure(config + rule(name="Door", when="opens", sensor="door"))
            wait_for(lambda: rooms()[1]["room"] == "Porch")
            assistant.set("door", "on")
            wait_for(lambda: "Door" in told())
            assert len(server.client().call("home.status")["open_events"]) == 2
