"""Falls on the page."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.dashboard.household import expect_headline, expect_on_return, room, tools_called

HIDE = """() => {
    Object.defineProperty(document, "hidden", { value: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_a_fall_stays_until_it_is_acknowledged(home, household, page, serve):
    home.grant("anonymous", "all")
    server = serve()
    page.goto(server.base_url)
    expect_headline(page, "Someone is home")
    household.fall(2)
    expect_headline(page, "Someone may have fallen")
    expect(page.locator(".fall h2")).to_have_text(["Possible fall: <script>"])

    page.get_by_role("button", name="Acknowledge").focus()
    expect(page.locator("#link")).not_to_have_text(page.locator("#link").inner_text())
    page.keyboard.press("Enter")  # the refresh has left the focus where it was
    expect(page.locator(".fall")).to_have_count(0)
    expect(page.locator("#recent-falls")).to_contain_text("Acknowledged by anonymous")
    assert server.client().call("home.status")["open_events"] == []


def test_a_failed_acknowledgement_shows_and_can_be_tried_again(home, household, page, serve):
    home.grant("anonymous", "fleet")
    server = serve()
    page.goto(server.base_url)
    expect_headline(page, "Someone is home")
    household.fall(1)
    button, outcome = page.get_by_role("button", name="Acknowledge"), page.locator(".outcome")
    button.click()
    expect(outcome).to_contain_text("The acknowledgement failed")
    expect(outcome).to_contain_text("ruview-actors policy grant anonymous acknowledge")

    home.grant("anonymous", "acknowledge")
    expect_on_return(page, page.locator("#recent-falls"), "Not acknowledged")
    page.tolerated.append("ERR_INTERNET_DISCONNECTED")
    page.context.set_offline(True)
    expect_headline(page, "No connection")
    expect(page.locator(".fall")).not_to_contain_text("since")  # that is no longer known
    button.click()
    expect(outcome).to_contain_text("The bridge does not answer")

    page.context.set_offline(False)
    button.click()
    expect(page.locator(".fall")).to_have_count(0)


@pytest.mark.parametrize("other_grant", [None, "events", "fleet"])
def test_the_default_grants_tell_of_a_fall(home, household, page, serve, other_grant):
    if other_grant:
        home.grant("anonymous", other_grant, nodes=["2"])
    page.goto(serve().base_url)
    expect_headline(page, "Someone is home")
    household.fall(1)
    expect_headline(page, "Someone may have fallen")
    expect(page.locator(".fall")).to_contain_text("Possible fall: Bedroom")
    expect(page.locator(".fall code")).to_have_text("ruview-actors policy grant anonymous events")


def test_the_default_grants_count_falls_that_are_over(home, household, page, serve):
    home.configure("[primitives]\nfall_hold_s = 0.1")
    page.goto(serve().base_url)
    expect_headline(page, "Someone is home")
    household.fall(1)
    expect_on_return(page, room(page, "Sensor 1"), "1 fall in the last day")


def test_a_hidden_tab_looks_seldom_and_only_for_falls(home, household, page, serve):
    home.grant("anonymous", "all")
    page.clock.install()
    server = serve()
    page.goto(server.base_url)
    expect(page.locator("#rates")).to_contain_text("breaths/min")
    expect(page.locator("#timeline")).not_to_have_text("…")
    page.evaluate(HIDE)
    expect(page.locator("#rates")).to_have_text("…")

    page.requests.clear()
    page.clock.run_for(15_000)
    household.fall(1)
    server.client().call("events.list", kind="fall", wait_s=30)
    assert tools_called(page) == []
    page.clock.fast_forward(15_000)
    expect(page).to_have_title(re.compile("Possible fall"))
    assert set(tools_called(page)) <= {
        "node_list",
        "home_status",
        "events_list",
        "primitives_list_active",
    }
