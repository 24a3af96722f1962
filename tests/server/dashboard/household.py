"""A home with two rooms, and what tests do on its page."""

from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from ruview_actors.history.backlog import Batch
from ruview_actors.history.minutes import Figure, Slice
from ruview_actors.history.store import Store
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


def asked(page):
    """The path of each call."""
    return [request.url.split("/", 3)[3] for request in page.requests if request.post_data]


def at_noon(home, config=CONFIG):
    """Puts the home where it is about noon. Returns Unix seconds for an hour from last midnight."""
    zone = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+d}")
    home.configure(f'time_zone = "{zone}"\n{config}')
    midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
    return lambda hours: round(midnight.timestamp() + hours * 3600)


def store_minutes(home, at, known, occupied, events=()):
    """`known` and `occupied` give runs of hours by node."""

    def runs(table, node_id):
        return [(at(start), at(end)) for start, end in table.get(node_id, ())]

    slices = [
        Slice(i, 0, {Figure.KNOWN: runs(known, i), Figure.OCCUPIED: runs(occupied, i)})
        for i in known
    ]
    with closing(Store(home.settings())) as store:
        store.write(
            Batch([(event, True) for event in events], [], slices, {}, None), lambda _: [], {}
        )
