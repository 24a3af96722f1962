"""A home with two rooms, and what tests do on its page."""

from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from ruview_actors.history.backlog import Batch
from ruview_actors.history.minutes import RECORDER, Figure, Slice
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


def store_minutes(home, at, known, occupied, events=(), moving=None):
    """`known`, `occupied` and `moving` give runs of hours by node."""

    def runs(table, node_id):
        return [(at(start), at(end)) for start, end in table.get(node_id, ())]

    tables = {Figure.KNOWN: known, Figure.OCCUPIED: occupied, Figure.MOVING: moving or {}}
    slices = [Slice(i, 0, {f: runs(table, i) for f, table in tables.items()}) for i in known]
    with closing(Store(home.settings())) as store:
        store.write(
            Batch([(event, True) for event in events], [], slices, {}, None), lambda _: [], {}
        )


def store_weeks(home):
    """Three regular weeks, and then a night with four visits to the bathroom and a late rising."""
    at = at_noon(
        home,
        'rooms.Bedroom = {nodes = ["1"], kind = "bedroom"}\n'
        'rooms.Bathroom = {nodes = ["2"], kind = "bathroom"}\nrooms.Kitchen.nodes = ["3"]\n',
    )
    occupied, moving = {"1": [], "2": [], "3": []}, {"1": [], "2": [], "3": []}
    for midnight in range(-21 * 24, 1, 24):
        visits, up = ((3,), 7.5) if midnight else ((0.5, 2, 3.5, 5), 10)
        bed = midnight - 1.5
        for start, end in [*((hour, hour + 0.1) for hour in visits), (up, None)]:
            occupied["1"].append((bed, midnight + start))
            moving["1"] += [(bed, bed + 0.05), (midnight + start - 0.05, midnight + start)]
            if end:
                bed = midnight + end
                for table in (occupied, moving):
                    table["2"].append((midnight + start, bed))
        last = 22.5 if midnight else 12
        occupied["3"].append((midnight + up, midnight + last))
        moving["3"] += [
            (midnight + n / 4, midnight + n / 4 + 0.1) for n in range(int(up * 4), int(last * 4))
        ]
    known = dict.fromkeys([RECORDER, *"123"], ((-21 * 24 - 6, 12),))
    store_minutes(home, at, known, occupied, moving=moving)
