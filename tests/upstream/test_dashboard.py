"""The page as a relative meets it: behind nginx with TLS, on RuView's own sensing server."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deploy.test_replicas import nginx
from tests.interop.programs import find_chromium
from tests.server.dashboard.household import expect_headline, room, sign_in
from tests.support.frames import edge_vitals
from tests.upstream.server import SensingServer, vitals_packet

pytestmark = [pytest.mark.upstream, pytest.mark.timeout(300)]


def test_the_dashboard_shows_a_fall_and_takes_its_acknowledgement(home, tmp_path):
    home.configure('rooms.Bedroom.nodes = ["1"]')
    home.grant("daughter", "carer", "acknowledge", "vitals")
    token = home.token("daughter")
    expect.set_options(timeout=40_000)
    with SensingServer(tmp_path, "esp32") as server, sync_playwright() as playwright:
        home.env["RUVIEW_SENSING_SERVER_URL"] = server.url
        with (
            home.serve() as bridge,
            nginx(tmp_path, (bridge, bridge)) as connect,
            playwright.chromium.launch(executable_path=find_chromium()) as browser,
        ):
            page = browser.new_page(ignore_https_errors=True)
            with server.hearing(lambda _: [vitals_packet(edge_vitals(1))]):
                page.goto(f"https://{connect(token)._url.netloc}/")
                sign_in(page, token)
                expect_headline(page, "Someone is home")
                expect(page.locator("#rates")).to_contain_text("14 breaths/min")
                server.send(vitals_packet(edge_vitals(1, fall_detected=True)))
                expect_headline(page, "Someone may have fallen")
                page.get_by_role("button", name="Acknowledge").click()
                expect(page.locator("#recent")).to_contain_text("Acknowledged by daughter")
                page.get_by_label("Last hour").check()
                expect(page.locator("path.fell")).to_have_count(1)
            expect(room(page, "Bedroom").locator(".state")).to_have_text("Unknown")
