"""Falls and other incidents on the page."""

import re
import time

import pytest
from playwright.sync_api import expect

from ruview_actors.model.events import Event, EventKind
from tests.server.dashboard.household import CONFIG, asked, at_noon, expect_headline, store_minutes
from tests.support.home_assistant import FakeHomeAssistant, sensor_tables
from tests.support.upstream import wait_for

HIDE = """() => {
    Object.defineProperty(document, "hidden", { value: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def open_ids(server):
    return [event["event_id"] for event in server.client().call("home.status")["open_events"]]


def test_a_fall_stays_until_it_is_acknowledged_and_the_focus_stays_too(
    home, household, page, serve
):
    home.grant("anonymous", "all")
    page.clock.install()
    server = serve()
    page.goto(server.base_url)
    expect_headline(page, "Someone is home")
    household.fall(2)
    expect_headline(page, "Someone may have fallen")
    expect(page.locator(".incident h2")).to_have_text(["Possible fall: <script>"])

    page.get_by_role("button", name="Acknowledge").focus()
    expect(page.locator("#link")).not_to_have_text(page.locator("#link").inner_text())
    page.keyboard.press("Enter")  # the refresh has left the focus where it was
    expect(page.get_by_role("button", name="Acknowledged")).to_be_focused()
    expect(page.locator("#recent")).to_contain_text("Acknowledged by anonymous")
    assert open_ids(server) == []
    page.clock.fast_forward(11_000)
    expect(page.locator(".incident")).to_have_count(0)
    expect(page.locator("#headline")).to_be_focused()


@pytest.mark.parametrize("first_by", ["this reader", "someone else"])
def test_of_five_falls_only_the_chosen_one_closes(home, household, page, serve, first_by):
    home.grant("anonymous", "all")
    household.present |= dict.fromkeys((3, 4, 5), True)
    server = serve()
    page.goto(server.base_url)
    expect(page.locator(".room")).to_have_count(5)
    for node in range(1, 6):
        household.fall(node)
    buttons = page.get_by_role("button", name="Acknowledge", exact=True)
    expect(buttons).to_have_count(5)
    chosen, box = buttons.first.get_attribute("data-incident"), buttons.first.bounding_box()
    finger = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if first_by == "this reader":
        page.mouse.click(*finger)
    else:
        server.client().call("events.acknowledge", event_id=chosen)
    expect(page.locator(".incident.open")).to_have_count(4)
    page.mouse.click(*finger)
    assert (
        page.evaluate("([x, y]) => document.elementFromPoint(x, y).dataset.incident", finger)
        == chosen
    )
    expect(buttons).to_have_count(4)
    assert (len(open_ids(server)), chosen in open_ids(server)) == (4, False)
    for left in (3, 2, 1, 0):
        buttons.last.click()
        expect(page.locator(".incident.open")).to_have_count(left)
    assert open_ids(server) == []


def test_acknowledging_needs_its_scope_and_a_failure_goes_once_it_is_over(
    home, household, page, serve
):
    home.grant("anonymous", "carer")
    page.goto(serve().base_url)
    expect_headline(page, "Someone is home")
    household.fall(1)
    button, outcome = page.get_by_role("button", name="Acknowledge"), page.locator(".outcome")
    expect(page.locator("#incidents code")).to_contain_text("policy grant anonymous acknowledge")
    expect(button).to_have_count(0)

    home.grant("anonymous", "acknowledge")
    expect(button).to_be_visible()
    page.tolerated.append("ERR_INTERNET_DISCONNECTED")
    page.context.set_offline(True)
    expect_headline(page, "No connection")
    expect(page.locator(".incident")).not_to_contain_text("since")  # that is no longer known
    button.click()
    expect(outcome).to_contain_text("does not answer")

    page.context.set_offline(False)
    expect(outcome).to_have_count(0)
    button.click()
    expect(page.locator(".incident.open")).to_have_count(0)


@pytest.mark.parametrize("other_grant", [None, "carer"])
def test_the_default_grants_keep_the_alarm_after_its_hold_and_its_sensor(
    home, household, page, serve, other_grant
):
    home.configure(f"primitives.fall_hold_s = 0.1\n{CONFIG}")
    if other_grant:
        home.grant("anonymous", other_grant, nodes=["2"])
    page.goto(serve().base_url)
    expect(page.locator("#notices")).to_contain_text("not told of every open alarm")
    expect_headline(page, "Someone is home")
    household.fall(1)
    del household.present[1]
    expect(page.locator(".room.unknown")).to_have_count(1)
    expect_headline(page, "Cannot tell whether anyone checked on a fall")
    expect(page.locator(".incident")).to_contain_text("Possible fall: Bedroom")


def test_a_rule_is_an_alarm_too(home, household, page, serve):
    rule = '[[rules]]\nname = "Long in bed"\nwhen = "stays"\nroom = "Bedroom"\nfor = "2s"\n'
    home.configure(CONFIG + rule)
    home.grant("anonymous", "carer", "acknowledge")
    household.present[1] = False
    page.goto(serve().base_url)
    expect_headline(page, "No one is sensed")
    household.present[1] = True
    expect_headline(page, "Something needs checking")
    expect(page.locator(".incident h2")).to_have_text("Long in bed")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#recent")).to_contain_text(re.compile("Long in bed.*Acknowledged"))


def test_ages_are_by_the_homes_clock(home, household, page, serve):
    home.grant("anonymous", "all")
    page.clock.install(time=time.time() - 1200)
    page.goto(serve().base_url)
    expect_headline(page, "Someone is home")
    household.fall(1)
    expect(page.locator(".incident")).to_contain_text(re.compile(r", \d+ s ago"))


def test_a_hidden_tab_looks_seldom_and_only_for_alarms(home, household, page, serve):
    home.grant("anonymous", "all")
    page.clock.install()
    server = serve()
    page.goto(server.base_url)
    expect(page.locator("#rates")).to_contain_text("breaths/min")
    page.evaluate(HIDE)
    expect(page.locator("#rates")).not_to_contain_text("breaths/min")

    page.requests.clear()
    page.clock.run_for(15_000)
    household.fall(1)
    wait_for(lambda: open_ids(server))
    assert asked(page) == []
    page.clock.fast_forward(15_000)
    expect(page).to_have_title(re.compile("may have fallen"))
    assert asked(page) == ["dashboard/live"]


def test_no_sign_of_life_is_an_alarm_in_a_home_of_other_sensors(home, page, serve):
    with FakeHomeAssistant() as assistant:
        sensors = sensor_tables(hall="motion", front_door="door", pendant="fall")
        at = at_noon(home, f'rooms.Hall.nodes = ["hall"]\n{assistant.table()}{sensors}')
        incident = Event(
            event_id="quiet",
            kind=EventKind.INACTIVITY,
            node_id=None,
            room=None,
            timestamp_ms=at(11) * 1000,
            simulated=False,
            message="No sign of life since 07:10.",
        )
        store_minutes(home, at, {}, {}, [incident])
        for name in ("hall", "front_door", "pendant"):
            assistant.set(name, "on" if name == "hall" else "off")
        home.grant("anonymous", "carer", "acknowledge")
        page.goto(serve().base_url)
        expect_headline(page, "No sign of life for too long")
        expect(page.locator(".incident")).to_contain_text("since 07:10")
        page.get_by_role("button", name="Acknowledge").click()
        expect_headline(page, "Someone is home")
        expect(page.locator(".room .state")).to_have_text(["Occupied", "Ready", "Closed"])
        expect(page.locator("#headline p")).to_have_text("Occupied now: Hall.")
        expect(page.locator(".lane h3")).to_have_text(["Hall"])
