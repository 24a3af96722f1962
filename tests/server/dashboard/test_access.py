"""Tokens, proxies, and what is served to whom."""

import json

import pytest
from playwright.sync_api import expect

from tests.server.dashboard.household import expect_headline, sign_in
from tests.support.nginx import nginx

UNAUTHORISED = "status of 401"
PREFIX = """
location /home/ {{
    proxy_pass {target}/;
    proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $remote_addr;
}}
"""


def stored(page):
    return page.evaluate("[sessionStorage, localStorage].map(Object.values)")


def test_a_token_is_typed_kept_for_the_tab_and_dropped_when_revoked(home, household, page, serve):
    token = home.token("daughter")
    page.tolerated.append(UNAUTHORISED)
    page.goto(serve().base_url)
    sign_in(page, "rva_wrong")
    expect(page.get_by_role("alert")).to_contain_text("is not accepted")
    sign_in(page, "“rva_pasted”")
    expect(page.get_by_role("alert")).to_contain_text("plain letters")
    sign_in(page, f" Bearer {token} ")
    expect(page.locator("#skeletons code")).to_contain_text("policy grant daughter pose")
    assert stored(page) == [[token], []]
    page.reload()
    expect_headline(page, "Someone is home")

    assert home.run("token", "revoke", "daughter").returncode == 0
    expect_headline(page, "Sign in")
    expect(page.locator("main")).not_to_contain_text("Bedroom")
    assert stored(page) == [[], []]


def test_a_remembered_token_lasts_until_signing_out(home, household, page, serve):
    token = home.token("daughter")
    page.tolerated.append(UNAUTHORISED)
    page.goto(serve().base_url)
    page.get_by_label("Remember on this device").check()
    sign_in(page, token)
    expect_headline(page, "Someone is home")
    assert stored(page) == [[], [token]]
    page.get_by_role("button", name="Sign out").click()
    expect_headline(page, "Sign in")
    assert stored(page) == [[], []]


def test_signing_out_signs_out_every_tab(home, household, page, serve):
    token, url = home.token("daughter"), serve().base_url
    page.tolerated.append(UNAUTHORISED)
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(url)
        expect(tab.locator("#sign-in")).to_contain_text("policy grant dashboard carer acknowledge")
        sign_in(tab, token)
        expect_headline(tab, "Someone is home")
    page.get_by_role("button", name="Sign out").click()
    expect_headline(other, "Sign in")
    assert stored(other) == [[], []]


def test_a_link_signs_in_and_leaves_no_token_in_the_address(home, household, page, serve):
    token, url = home.token("daughter"), serve().base_url
    page.goto(f"{url}/#token={token}")
    expect_headline(page, "Someone is home")
    assert (page.url, stored(page)) == (f"{url}/", [[], [token]])


@pytest.mark.slow
def test_it_works_behind_a_path_prefix(home, household, page, serve, tmp_path):
    token = home.token("daughter")
    home.grant("daughter", "audit")
    page.tolerated.append(UNAUTHORISED)
    with nginx(tmp_path, PREFIX.format(target=serve().base_url)) as proxy:
        url = f"{proxy}/home"
        page.goto(url)
        sign_in(page, token)
        expect_headline(page, "Someone is home")
        page.get_by_text("Technical details").click()
        expect(page.locator("#tree")).to_contain_text("transport")
        assert all(request.url.startswith(url) for request in page.requests)
        page.tolerated.append("net::ERR_")  # nginx is about to stop


def test_only_the_files_are_public(home, household):
    token = home.token("nurse")
    with home.serve() as server:
        stranger, nurse = server.client(), server.client(token)
        page = stranger.http("GET", path="/")
        assert page.status == 200
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        assert stranger.http("GET", path="/static/../routes.py").status == 404
        assert stranger.http("POST", path="/dashboard/live").status == 401
        assert json.loads(nurse.http("POST", path="/dashboard/supervision").body)["answer"]["error"]
        assert not any("supervision" in tool["name"] for tool in nurse.rpc("tools/list")["tools"])
    assert "dashboard.supervision" in home.run("audit").stdout
