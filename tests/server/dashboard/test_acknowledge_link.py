"""The page behind an alert's link, in a browser."""

from playwright.sync_api import expect

from tests.alerts.test_links import reachable
from tests.support.frames import edge_vitals
from tests.support.upstream import wait_for


def test_the_button_acknowledges(home, upstream, webhook, browser):
    home.configure(reachable(home) + webhook.rule('name = "Ann"'))
    with home.serve(), browser.new_page() as page:
        upstream.send(edge_vitals(1, fall_detected=True))
        page.goto(wait_for(lambda: webhook.alerts)[0]["acknowledge_url"])
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.get_by_role("heading")).to_have_text("Acknowledged")
        assert wait_for(lambda: webhook.alerts[1:])[0]["acknowledged_by"] == "Ann"
