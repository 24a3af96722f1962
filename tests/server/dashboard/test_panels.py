"""What the page shows, for the grants that its agent has."""

import re
import shlex
from contextlib import closing

from playwright.sync_api import expect

from ruview_actors.access.trail import AuditEntry, Trail
from ruview_actors.model.times import now_ms
from tests.server.dashboard.household import CONFIG, expect_headline, expect_on_return, room
from tests.support.frames import edge_vitals, person, sensing_update


def test_the_demo_fills_every_panel_and_says_that_it_is_simulated(page, serve):
    server = serve("--demo")
    page.goto(server.base_url)
    expect(page.locator(".room")).to_have_count(4)
    expect(page.locator(".rate.heart .plot").first).to_be_visible()
    expect(page.locator(".bones").first).to_be_visible()
    expect(page.locator(".incident").first).to_contain_text("Simulated fall: living room")
    expect(page.locator(".lane")).to_have_count(4)
    page.get_by_text("Who has been asking").click()
    expect(page.locator("#audit")).to_contain_text("The dashboard")
    page.get_by_text("Technical details").click()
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
    page.get_by_text("Technical details").click()
    panels = {
        "#checks": ("fleet", "nobody is told"),
        "#rates": ("breathing heart_rate", "14 breaths/min"),
        "#skeletons": ("pose", "Drawn from a template"),
        "#timeline": ("history", "recorded"),
        "#recent": ("events", "None has been recorded"),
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
    page.get_by_text("Technical details").click()
    expect(page.locator("#tree code")).to_have_text("ruview-actors policy grant anonymous audit")
    expect(page.locator(".room h3")).to_have_text(["Bedroom"])
    expect(page.locator("main")).not_to_contain_text("<script>")


def test_tools_that_are_not_offered_spoil_no_other_panel(household, page, serve):
    page.goto(serve("--tools", "node.*,presence.*").base_url)
    expect_headline(page, "Someone is home")
    expect(page.locator("#rates")).to_contain_text("--tools")


def test_a_large_home_is_shown_whole(home, upstream, page, serve):
    home.grant("anonymous", "vitals")
    upstream.stream(lambda: [edge_vitals(n, presence=n > 30) for n in range(1, 41)], every_s=0.5)
    page.goto(serve().base_url)
    expect(page.locator(".room.empty")).to_have_count(30)
    expect(page.locator(".rates")).to_have_count(10)
    expect_headline(page, "Someone is home")


def test_a_rate_granted_for_one_node_is_not_asked_for_when_its_room_empties(
    home, household, page, serve
):
    home.configure(f"history.departure_hold_s = 0.2\n{CONFIG}")
    home.grant("anonymous", "breathing", nodes=["2"])
    household.present[2] = True
    page.goto(serve().base_url)
    expect(page.locator("#rates h3")).to_have_text(["<script>"])
    household.present[2] = False
    expect(page.locator("#rates")).to_contain_text("No one is sensed")
    expect(page.locator("#rates code")).to_have_text(re.compile("anonymous heart_rate$"))


def test_a_grant_for_part_of_a_room_says_so(home, household, page, serve):
    home.configure('rooms.Bedroom.nodes = ["1", "2"]')
    home.revoke("anonymous")
    home.grant("anonymous", "carer", nodes=["2"])
    page.goto(serve().base_url)
    expect_headline(page, "Cannot tell who is home")
    expect(page.locator("#notices")).to_contain_text("partial view")
    expect(room(page, "Bedroom")).to_contain_text("Only some of its sensors are shown")
    page.get_by_label("Last hour").check()
    expect(page.locator("#timeline")).to_contain_text("partial view")


def test_rooms_say_what_they_detect_and_the_home_where_someone_was_last_seen(
    home, household, page, serve
):
    home.configure(f"history.departure_hold_s = 0.2\n{CONFIG}")
    page.goto(serve().base_url)
    expect(room(page, "Bedroom")).to_contain_text(re.compile("Detects presence.*count on.*falls"))
    household.present[1] = False
    expect_headline(page, "No one is sensed")
    expect(page.locator("#headline")).to_contain_text(re.compile(r"Last seen: Bedroom, \d\d:\d\d"))


def test_a_refusal_is_listed_in_plain_words_under_any_amount_of_polling(
    home, household, page, serve
):
    now, week_ms = now_ms(), 7 * 86_400_000
    home.settings().home.create()
    with closing(Trail(home.path / "audit.db")) as trail:
        trail.append(
            [AuditEntry(now - week_ms * 2, "nosy", "vitals.get_heart_rate", "1", False, "no")]
        )
        trail.append(
            AuditEntry(now - n, "anonymous", "dashboard.live", None, True, "") for n in range(999)
        )
    home.grant("anonymous", "audit")
    home.pause()
    page.goto(serve().base_url)
    expect_headline(page, "Sensing is paused")
    page.get_by_text("Who has been asking").click()
    expect(page.locator("#audit")).to_contain_text(re.compile(r"anonymous \(you\).*The dashboard"))
    expect(page.locator("#audit")).not_to_contain_text("nosy")
    page.get_by_label("All", exact=True).check()
    expect(page.locator("#audit li", has_text="nosy")).to_contain_text("Refused: Heart rate")


def test_pause_and_away_are_there_for_whoever_has_the_scope(home, household, page, serve):
    page.goto(serve().base_url)
    expect_headline(page, "Someone is home")
    expect(page.locator("#switches-panel")).to_be_hidden()
    home.grant("anonymous", "pause")
    page.get_by_role("button", name="Mark as away").click()
    page.get_by_role("button", name="Mark as back home").click()
    expect(page.locator("#switches")).not_to_contain_text("Marked as away")
    page.get_by_role("button", name="Pause, but report falls").click()
    expect_headline(page, "Sensing is paused")
    expect(page.locator("#switches")).to_contain_text(re.compile(r"until .*\d.*still reported"))
    page.get_by_role("button", name="Resume sensing").click()
    expect_headline(page, "Someone is home")


def test_it_says_whether_alerts_and_the_heartbeat_work(
    home, household, upstream, webhook, page, serve
):
    beat = f'[heartbeat]\nurl = "{upstream.url}/health"\nevery_s = 0.5\n'
    home.configure(CONFIG + beat + webhook.rule())
    home.grant("anonymous", "carer")
    page.goto(serve().base_url)
    expect(page.locator("#checks .fresh")).to_have_count(4)
    expect(page.locator("#checks")).to_contain_text("The last went out at")
    webhook.status = 500
    household.fall(1)
    expect(page.locator("#checks .stale")).to_have_text(["Watching", "Alerts", "Heartbeat"])
    expect(page.locator("#notices")).to_contain_text("Alerts are failing")
