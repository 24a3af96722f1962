"""The past on the page: the timeline, the night in words, and the last weeks."""

import re

import pytest
from playwright.sync_api import expect

from ruview_actors.history.minutes import RECORDER
from ruview_actors.model.events import Event, EventKind
from tests.server.dashboard.household import at_noon, store_minutes, store_weeks

NIGHT = [(-5, 13)]  # hours from midnight
NIGHT_HOURS = 16


def rooms(count):
    return "".join(f'rooms.R{n}.nodes = ["{n}"]\n' for n in range(1, count + 1))


def lane(page, name):
    return page.locator(".lane").filter(has=page.get_by_role("heading", name=name, exact=True))


def left_edge(locator):
    return locator.evaluate("element => element.getBoundingClientRect().left")


@pytest.fixture
def show(home, page, serve):
    def show():
        home.grant("anonymous", "carer")
        page.goto(serve().base_url)

    return show


def test_time_in_which_one_of_two_sensors_is_down_is_hatched_and_named(home, page, show):
    at = at_noon(home, 'rooms."<script>".nodes = ["1", "2"]\nrooms.Hall.nodes = ["3"]')
    store_minutes(home, at, {RECORDER: NIGHT, "1": NIGHT, "2": [(-5, 1), (4, 13)]}, {})
    show()
    bedroom = lane(page, "<script>")
    expect(bedroom).to_contain_text("No data for 3 h: 01:00 to 04:00 (a sensor was silent)")
    expect(bedroom.locator("rect.empty")).to_have_count(2)
    assert float(bedroom.locator("rect").first.get_attribute("width")) == 100 * 5 / NIGHT_HOURS
    expect(lane(page, "Hall")).to_contain_text("nothing is known")
    expect(lane(page, "Hall").locator("rect")).to_have_count(0)
    expect(page.locator("#timeline")).to_contain_text(re.compile(r"\w, 20:00 to .*\w, 12:00 home"))

    page.route("**/timeline", lambda route: None)  # the new range never comes
    page.get_by_label("Last hour").check()
    expect(page.locator(".lane")).to_have_count(0)
    page.unroute_all(behavior="ignoreErrors")


def test_a_short_visit_is_drawn_at_its_time_and_told_in_the_night(home, page, show):
    kinds = 'rooms.R1.kind = "bedroom"\nrooms.R2.kind = "bathroom"\n'
    at = at_noon(home, rooms(5) + kinds)
    visit = (6 + 51 / 60, 7 + 3 / 60)
    known = dict.fromkeys([RECORDER, *"12345"], NIGHT)
    store_minutes(home, at, known, {"1": [(-1, visit[0]), (visit[1], 9)], "2": [visit]})
    show()
    bathroom = lane(page, "R2")
    bathroom.get_by_text("1 visit").click()
    expect(bathroom.get_by_text("Occupied 06:51 to 07:03 (12 min)")).to_be_visible()
    expect(page.locator(".hours")).to_have_count(5)
    four, eight = (bathroom.locator(".hours line").nth(index) for index in (2, 3))
    expect(bathroom.locator(".hours text").nth(2)).to_have_text("04:00")
    share = (left_edge(bathroom.locator("rect.still")) - left_edge(four)) / (
        left_edge(eight) - left_edge(four)
    )
    assert 4 + 4 * share == pytest.approx(visit[0], abs=0.05)
    expect(page.locator("#night")).to_contain_text("R206:51 to 07:03 (12 min)")


def test_every_room_fall_and_gap_can_be_reached(home, page, show):
    at = at_noon(home, rooms(12))
    gappy = [(-5, 0), (0.5, 1), (1.5, 2), (2.5, 3), (3.5, 4), (4.5, 13)]
    falls = [
        Event(
            event_id=f"fall-{n}",
            kind=EventKind.FALL,
            node_id=str(n),
            node_ids=(str(n),),
            room=f"R{n}",
            timestamp_ms=at(n / 2) * 1000,
            simulated=False,
        )
        for n in range(6, 13)
    ]
    known = dict.fromkeys([RECORDER, *map(str, range(1, 13))], NIGHT) | {"12": gappy}
    store_minutes(home, at, known, {}, falls)
    show()
    expect(page.locator(".lane")).to_have_count(12)
    expect(page.locator("path.fell")).to_have_count(7)
    lane(page, "R12").get_by_text("1 fall, 5 gaps").click()
    expect(lane(page, "R12").locator("details li:visible")).to_have_count(6)
    expect(lane(page, "R12")).to_contain_text("Possible fall at 06:00")


def test_the_night_and_the_weeks_are_told_against_the_usual_and_print_alone(home, page, show):
    store_weeks(home)
    show()
    night = page.locator("#night li")
    expect(night).to_have_count(6)
    expect(night.first).to_have_text(re.compile("To bed22:[23]"))
    expect(night.nth(1)).to_have_text("Bathroom00:30 to 00:36 (6 min)")
    expect(night.last).to_have_text(re.compile("Up(09:5|10:0)"))
    expect(page.locator("#weeks .usual")).to_contain_text(re.compile("Usual07:[23].22:[23].1"))
    expect(page.locator("#weeks .unusual").first).to_contain_text("usual")
    page.emulate_media(media="print")
    expect(page.locator("h1:visible, h2:visible")).to_have_text(["The last four weeks"])
    expect(page.get_by_text("Daily routine from")).to_be_visible()
    expect(page.get_by_text("Not a medical")).to_be_visible()


def test_a_range_says_when_it_crosses_a_day_or_a_change_of_the_clocks(page, show):
    show()
    text = page.evaluate(
        "import('./static/words.js').then(({ homeRange }) =>"
        " homeRange('2027-10-30T23:00+01:00', '2027-10-31T03:00+00:00'))"
    )
    assert re.fullmatch("Sat.*30.*23:00 to Sun.*31.*03:00, as the clocks went back 1 h", text)
