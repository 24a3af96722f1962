"""Nothing unknown, old or made up may look like a live home."""

import time

import psutil
import pytest
from playwright.sync_api import expect

from tests.server.dashboard.household import asked, expect_headline, room
from tests.support.frames import simulated_update


@pytest.fixture
def server(home, household, page, serve):
    """With every grant, and a page that is live."""
    home.grant("anonymous", "all")
    page.clock.install()
    server = serve()
    page.goto(server.base_url)
    expect(page.locator("#rates")).to_contain_text("14 breaths/min")
    return server


def expect_nothing_live(page):
    expect(page.locator("#link")).not_to_contain_text("Live")
    expect(page.locator(".room.occupied, .room.empty, .rate")).to_have_count(0)


@pytest.mark.parametrize("scopes", [["vitals"], ["all"]])
def test_a_silent_sensor_makes_its_room_unknown(home, household, page, serve, scopes):
    home.grant("anonymous", *scopes)
    page.goto(serve().base_url)
    expect(page.locator("#rates")).to_contain_text("14 breaths/min")
    del household.present[1]
    expect_headline(page, "Cannot tell who is home")
    expect(room(page, "Bedroom").locator(".state")).to_have_text("Unknown")
    expect(room(page, "Bedroom")).to_contain_text("silent, last heard")
    expect(page.locator(".rate.breathing figcaption")).to_contain_text("Stale")


def test_a_sensor_that_goes_silent_beside_a_live_one_keeps_its_plot(household, server, page):
    household.present[2] = True
    expect(page.locator(".rate.breathing .plot")).to_have_count(2)
    del household.present[1]
    bedroom = page.locator(".rates", has_text="Bedroom").locator(".rate.breathing")
    expect(bedroom).to_contain_text("Stale")
    expect(bedroom.locator(".plot")).to_be_visible()


def test_a_page_left_untouched_still_asks_one_thing_every_two_seconds(server, page):
    page.clock.pause_at(time.time() + 3600)
    page.clock.run_for(2000)
    expect(page.locator("#link")).to_contain_text("Live")
    for _ in range(2):
        before = page.locator("#link").inner_text()
        page.wait_for_timeout(1100)  # for the bridge's clock to show another second
        page.requests.clear()
        page.clock.run_for(2000)
        expect(page.locator("#link")).not_to_have_text(before)
    assert asked(page) == ["dashboard/live"]


def test_a_lost_sensing_server_is_named(upstream, server, page):
    upstream.stop()
    expect(page.locator("#notices")).to_contain_text("is not connected")
    expect(page.locator(".room.unknown")).to_have_count(2)


def test_a_pause_or_a_broken_policy_clears_the_page(home, server, page):
    home.pause()
    expect_headline(page, "Sensing is paused")
    expect_nothing_live(page)
    expect(page.locator("main")).not_to_contain_text("Bedroom")
    home.pause(False)
    expect_headline(page, "Someone is home")
    (home.path / "policy.json").write_text("{")
    expect_headline(page, "Nothing can be shown")
    expect_nothing_live(page)


def test_a_bridge_that_hangs_is_lost_until_it_answers_again(server, page):
    process = psutil.Process(server.process.pid)
    process.suspend()
    try:
        expect_headline(page, "No connection")
        expect_nothing_live(page)
        expect(room(page, "Bedroom")).to_contain_text("Last answer: occupied")
    finally:
        process.resume()
    expect_headline(page, "Someone is home")


def test_a_device_that_slept_does_not_show_its_old_answer(server, page):
    page.route("**/live", lambda route: None)  # no newer answer comes
    page.clock.set_system_time(time.time() + 3600)
    expect_headline(page, "Connecting…")
    expect_nothing_live(page)
    page.unroute_all(behavior="ignoreErrors")


def test_a_page_whose_scripts_stop_covers_itself(server, page):
    expect(page.locator("#frozen")).to_have_css("opacity", "0")
    page.clock.pause_at(time.time() + 10)
    devtools = page.context.new_cdp_session(page)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 20})
    expect(page.locator("#frozen")).to_have_css("opacity", "1")
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
    page.clock.resume()
    expect(page.locator("#frozen")).to_have_css("opacity", "0")


def test_upstreams_simulator_never_stands_in_for_a_person(home, upstream, page, serve):
    upstream.stream(simulated_update, every_s=0.3)
    page.goto(serve().base_url)
    expect_headline(page, "No real sensor is reporting")
    expect(page.locator("#simulated")).to_be_visible()
    expect(page.locator(".room")).to_contain_text("Simulated")


def test_the_simulator_is_left_out_beside_real_sensors(household, server, page):
    household.present, household.also = {}, lambda: [simulated_update()]
    expect(page.locator("#notices")).to_contain_text("simulator")
    expect_headline(page, "Cannot tell who is home")
    expect(page.locator(".room .state")).to_have_text(["Unknown", "Unknown"])
