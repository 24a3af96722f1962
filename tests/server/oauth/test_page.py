"""The consent page, in a browser the size of a phone."""

from playwright.sync_api import expect, sync_playwright

from tests.interop.programs import find_chromium
from tests.support.oauth import App, query_of

NAME = '<img src=x onerror="alert(1)">Claude'


def test_it_shows_who_asks_as_text_and_goes_on_once_approved(oauth, server):
    app = App(server, redirect_uri=f"{server.base_url}/healthz", name=NAME)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page, complaints = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
        page.goto(app.link())
        width, content = page.evaluate(
            "[document.documentElement.scrollWidth, document.body.outerHTML]"
        )
        expect(page.locator("b")).to_have_text([NAME, "127.0.0.1"])
        assert (width, "<img" in content, complaints) == (360, False, [])
        oauth.approve(content)
        page.wait_for_url("**/healthz?*")
        assert app.redeem(query_of(page.url)["code"]).status == 200
