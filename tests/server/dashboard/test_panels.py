"""What the page shows, for the grants that its agent has."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from ruview_actors.history.backlog import Batch
from ruview_actors.history.minutes import Figure, Slice
from ruview_actors.history.store import Store
from tests.server.dashboard.household import CONFIG, expect_headline, expect_on_return, room
from tests.support.frames import edge_vitals, person, sensing_update


def test_the_demo_fills_every_panel_and_says_that_it_is_simulated(page, serve):
    server = serve("--demo")
    page.goto(server.base_url)
    expect(page.locator(".room")).to_have_count(4)
    expect(page.locator(".rate.heart .plot").first).to_be_visible()
    expect(page.locator(".bones").first).to_be_visible()
    expect(page.locator(".fall").first).to_contain_text("Simulated fall: living room")
    expect(page.locator(".lane")).to_have_count(4)
    page.get_by_text("Who has been asking").click()
    expect(page.locator("#audit")).to_contain_text("home.status")
    page.get_by_text("Supervision tree").click()
    expect(page.locator("#tree")).to_contain_text("ingest")
    page.locator("footer").scroll_into_view_if_needed()
    expect(page.locator("#simulated")).to_be_in_viewport()
    expect(page).to_have_title(re.compile("^Simulated"))
    expect(page.locator("#link")).not_to_contain_text("Live")
    assert b"\nruview_sessions 0.0" in server.client().http("GET", path="/metrics").body


def test_the_default_grants_show_rooms_whose_names_stay_text(household, page, serve):
    page.goto(serve().base_url)
    expect_headline(page, "Someone is home")
    expect(room(page, "Bedroom").locator(".state")).to_have_text("Occupied")
    expect(room(page, "<script>").locator(".state")).to_have_text("Empty")
    expect(room(page, "<script>")).to_contain_text("<img src=x onerror=alert(1)>: heard")
    expect(page.locator("main script, main img")).to_have_count(0)
    expect(page.locator("#simulated")).to_be_hidden()


def test_each_hidden_panel_gives_a_command_that_opens_it(home, household, page, serve):
    household.also = lambda: [sensing_update(1, edge=True, persons=[person()])]
    page.goto(serve().base_url)
    page.get_by_text("Who has been asking").click()
    page.get_by_text("Supervision tree").click()
    panels = {
        "#rooms": ("fleet", "since"),
        "#rates": ("breathing heart_rate", "14 breaths/min"),
        "#skeletons": ("pose", "Drawn from a template"),
        "#timeline": ("history", "recorded"),
        "#recent-falls": ("events", "None has been recorded"),
        "#tree": ("audit", "transport"),
    }
    expect(page.locator("#audit code")).to_have_text("ruview-actors policy grant anonymous audit")
    for selector, (scopes, content) in panels.items():
        command = page.locator(f"{selector} code")
        expect(command).to_have_text(f"ruview-actors policy grant anonymous {scopes}")
        assert home.run(*shlex.split(command.inner_text())[1:]).returncode == 0
        shown = re.compile(f"{content}|No data for")
        expect_on_return(page, page.locator(selector), shown)
    expect(page.locator(".locked")).to_have_count(0)


def test_a_revoked_grant_takes_its_readings_off_the_page(home, household, page, serve):
    home.grant("anonymous", "vitals")
    page.goto(serve().base_url)
    expect(page.locator("#rates")).to_contain_text("73 beats/min")
    home.revoke("anonymous", "heart_rate")
    expect(page.locator("#rates code")).to_contain_text("anonymous heart_rate")
    expect(page.locator("#rates .rate")).to_have_text([re.compile("14 breaths/min")])


def test_a_grant_for_one_node_shows_nothing_of_another(home, household, page, serve):
    home.revoke("anonymous")
    home.grant("anonymous", "all", "audit", nodes=["1"])
    page.goto(serve().base_url)
    page.get_by_text("Supervision tree").click()
    expect(page.locator("#tree code")).to_have_text("ruview-actors policy grant anonymous audit")
    expect(page.locator(".room h3")).to_have_text(["Bedroom"])
    expect(page.locator("main")).not_to_contain_text("<script>")


def test_the_night_is_the_homes_and_its_gap_is_drawn_and_named(home, household, page, serve):
    zone = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+d}")  # where it is about noon
    home.configure(f'time_zone = "{zone}"\n{CONFIG}')
    midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)

    def hours(*runs):
        return [tuple(int((midnight + timedelta(hours=h)).timestamp()) for h in r) for r in runs]

    night = {Figure.KNOWN: hours((-5, 2), (3, 9)), Figure.OCCUPIED: hours((-1, 2))}
    store = Store(home.settings())
    store.write(Batch([], [], [Slice("1", 0, night)], {}, None), list, {})
    store.close()
    home.grant("anonymous", "history")
    page.goto(serve().base_url)

    expect(page.locator("#timeline")).to_contain_text(re.compile("20:00 home time to 08:00 home"))
    bedroom, other = page.locator(".lane").nth(0), page.locator(".lane").nth(1)
    expect(bedroom).to_contain_text("occupied 3 h")
    expect(bedroom).to_contain_text("No data for 1 h: 02:00 to 03:00 (not recording)")
    expect(bedroom.locator("rect.still")).to_have_count(3 * 4)
    expect(bedroom.locator("rect.empty")).to_have_count(11 * 4)
    expect(other).to_contain_text(re.compile("<script>nothing is known"))
    expect(other.locator("rect")).to_have_count(0)
    page.get_by_label("Last hour").check()
    expect(page.locator("#timeline")).not_to_contain_text("occupied 3 h")


def test_tools_that_are_not_offered_spoil_no_other_panel(household, page, serve):
    page.goto(serve("--tools", "node.*,presence.*").base_url)
    expect_headline(page, "Someone is home")
    expect(page.locator("#rates")).to_contain_text("--tools")


def test_a_home_too_large_to_follow_is_not_called_empty(upstream, page, serve):
    upstream.stream(lambda: [edge_vitals(n, presence=n == 40) for n in range(1, 41)], every_s=0.5)
    page.goto(serve().base_url)
    expect(page.locator("#notices")).to_contain_text("not 16 others")
    expect(page.locator(".room.empty")).to_have_count(24)
    expect_headline(page, "Cannot tell who is home")
