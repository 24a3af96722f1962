"""A home with two rooms, and what tests do on its page."""

from playwright.sync_api import expect

from tests.support.frames import edge_vitals

CONFIG = """
[rooms.Bedroom]
nodes = ["1"]
[rooms."<script>"]
nodes = ["2"]
[nodes.2]
name = "<img src=x onerror=alert(1)>"
"""


class Household:
    """Someone is in the bedroom. A node that is taken out of `present` goes silent."""

    def __init__(self, upstream):
        self._upstream = upstream
        self.present = {1: True, 2: False}
        self.also = list
        upstream.stream(self._frames, every_s=0.3)

    def _frames(self):
        nodes = list(self.present.items())
        return [*(edge_vitals(node, presence=here) for node, here in nodes), *self.also()]

    def fall(self, node):
        self._upstream.send(edge_vitals(node, fall_detected=True))


def room(page, name):
    return page.locator(".room").filter(has=page.get_by_role("heading", name=name, exact=True))


def expect_headline(page, text):
    expect(page.get_by_role("heading", level=1)).to_have_text(text)


def expect_on_return(page, locator, text):
    """Come back to the window, which makes the page ask afresh, until it shows `text`."""
    for _ in range(30):
        page.evaluate("dispatchEvent(new Event('focus'))")
        try:
            return expect(locator).to_contain_text(text, timeout=2000)
        except AssertionError as error:
            failure = error
    raise failure


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def tools_called(page):
    return [r.headers["mcp-name"].removeprefix("ruview_") for r in page.requests if r.post_data]
