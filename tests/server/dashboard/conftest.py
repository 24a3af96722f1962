"""Headless Chromium, on pages that must keep to their origin and raise no complaint."""

import contextlib
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.interop.programs import find_chromium
from tests.server.dashboard.household import CONFIG, Household

PATIENCE_MS = 40_000
REPORT_VIOLATIONS = (
    "addEventListener('securitypolicyviolation', e => console.error('CSP', e.violatedDirective))"
)


# Not for the whole session: Playwright keeps an asyncio loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    chromium = find_chromium()
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A phone. `page.requests` lists what it sent; `page.tolerated`, console errors to expect."""
    size = {"width": 360, "height": 740}
    with browser.new_context(viewport=size, locale="en-GB", timezone_id="Asia/Kathmandu") as phone:
        phone.set_default_timeout(PATIENCE_MS)
        phone.add_init_script(REPORT_VIOLATIONS)
        page, errors = phone.new_page(), []
        page.requests, page.tolerated = [], []
        page.on("request", lambda request: page.requests.append(request))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on_console = lambda line: line.type == "error" and errors.append(line.text)
        page.on("console", page.on_console)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert [e for e in errors if not any(text in e for text in page.tolerated)] == []
        assert {urlsplit(r.url).netloc for r in page.requests} == {urlsplit(page.url).netloc}
        assert not any(
            "?" in request.url or "rva_" in request.url.partition("#")[0]
            for request in page.requests
        )


@pytest.fixture
def household(home, upstream):
    home.configure(CONFIG)
    return Household(upstream)


@pytest.fixture
def serve(home, page):
    """Starts a server on `home` as it is by then."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(home.serve(*arguments))
        page.remove_listener("console", page.on_console)  # polls fail once the server stops
