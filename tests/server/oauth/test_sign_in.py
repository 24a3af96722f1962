"""A client signs in, refreshes and is revoked; and each way in which it is refused."""

import base64
import json
import re
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

from ruview_actors.server.oauth.grants import ACCESS_S, GRACE_S
from tests.support.frames import edge_vitals
from tests.support.oauth import CALLBACK, App, code_on, fetch, query_of
from tests.support.upstream import wait_for

FOREIGN = "https://other.example/mcp"


def status(client):
    return client.http(body=client.request("tools/list")).status


def works(server, tokens):
    return status(server.client(tokens["access_token"])) == 200


def error_of(response):
    return response.status, response.json["error"]


def test_a_401_leads_to_both_metadata_documents(server):
    challenge = fetch(server.url, "{}").headers["WWW-Authenticate"]
    assert ("realm" in challenge, "scope=" in challenge, "error" in challenge) == (
        True,
        True,
        False,
    )
    resource = fetch(re.search('resource_metadata="([^"]+)', challenge)[1]).json
    assert resource["resource"] == server.url
    (issuer,) = resource["authorization_servers"]
    metadata = fetch(f"{issuer}/.well-known/oauth-authorization-server").json
    assert (metadata["issuer"], metadata["code_challenge_methods_supported"]) == (issuer, ["S256"])


def test_an_approved_client_is_an_ordinary_agent(oauth, server, app):
    answer = query_of(oauth.visit(app.link()))
    assert (answer["state"], answer["iss"]) == ("a b&c", server.base_url)
    tokens = app.redeem(answer["code"]).json
    client = server.client(tokens["access_token"], "2025-11-25")
    assert client.call("home.status")["state"] == "unknown"
    for command in (("policy", "show"), ("token", "list")):
        assert re.search(r"(?s)phone.*Assistant at assistant.example", oauth.owner(*command).output)
    wait_for(lambda: re.search(r"(?s)phone.*home.status", oauth.owner("audit").output))
    assert "oauth.sign_in" in oauth.owner("audit").output
    stored = b"".join(f.read_bytes() for f in oauth.home.path.iterdir() if f.is_file())
    for secret in (answer["code"], tokens["access_token"], *tokens["refresh_token"].split(".")):
        assert secret.encode() not in stored

    stream = client.stream()
    assert stream.response.status == 200
    oauth.owner("token", "revoke", "phone")
    assert stream.next() is None
    assert status(client) == 401
    assert error_of(app.refresh(tokens)) == (400, "invalid_grant")


def test_a_client_gets_its_role_whatever_it_asks_for_or_everyone_has(oauth, server, app):
    oauth.home.grant("everyone", "vitals")
    link = app.link(scope="all audit resident")
    oauth.approve(fetch(link).text, role="occupancy")
    tokens = app.redeem(query_of(fetch(link).headers["Location"])["code"], scope="all").json
    client = server.client(app.refresh(tokens, scope="all").json["access_token"])
    for tool in ("vitals.get_all", "primitives.list_active", "events.list", "policy.pause"):
        assert client.attempt(tool)["error"] == "POLICY_DENIED"


def test_an_agent_with_more_than_the_role_is_not_approved_in_it(oauth, app):
    oauth.home.grant("anna", "vitals")
    approve = ["approve", code_on(fetch(app.link()).text), "--agent"]
    assert "also has vitals" in oauth.owner(*approve, "anna", "--role", "carer").output
    assert "give it a role" in oauth.owner(*approve, "new").output
    assert fetch(app.link()).status == 200
    assert oauth.owner(*approve, "anna").exit_code == 0
    assert fetch(app.link()).status == 303


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_a_token_expires_on_an_open_connection_and_a_refresh_keeps_the_session(
    oauth, server, app, version
):
    tokens = app.sign_in(oauth)
    client = server.client(tokens["access_token"], version)
    oauth.ahead_s = ACCESS_S - 60
    assert status(client) == status(client) == 200
    listed = client.request("tools/list")
    oauth.ahead_s = ACCESS_S + 1
    refused = client.http(body=listed)
    assert (refused.status, "invalid_token" in refused.headers["WWW-Authenticate"]) == (401, True)
    client.token = app.refresh(tokens).json["access_token"]
    assert status(client) == 200


def test_a_subscription_outlives_the_token_that_began_it(oauth, upstream):
    upstream.stream(edge_vitals)
    with oauth.serve() as server:
        tokens = (app := App(server)).sign_in(oauth)
        client = server.client(tokens["access_token"])
        handle = client.call("primitives.subscribe", duration_s=3600)["subscription_id"]
        oauth.ahead_s = ACCESS_S + 1
        client.token = app.refresh(tokens).json["access_token"]
        assert not client.call("subscription.next", subscription_id=handle, wait_s=0).get("ended")


def test_a_refresh_may_be_repeated_briefly_but_later_revokes_the_family(oauth, server, app):
    first = app.sign_in(oauth)
    kept, lost = app.refresh(first).json, app.refresh(first).json
    assert len({t["refresh_token"] for t in (first, kept, lost)}) == 3
    oauth.ahead_s = GRACE_S + 1
    newest = app.refresh(kept).json
    assert works(server, newest)
    assert error_of(app.refresh(first)) == (400, "invalid_grant")
    assert not works(server, newest)
    assert error_of(app.refresh(newest)) == (400, "invalid_grant")
    assert "phone" not in oauth.owner("token", "list").output
    wait_for(lambda: "used again" in oauth.owner("audit").output)


def test_a_replayed_code_revokes_what_it_gave(oauth, server, app):
    code = app.get_code(oauth)
    tokens = app.redeem(code).json
    assert works(server, tokens)
    assert fetch(app.link()).status == 200  # the approval is spent
    assert error_of(app.redeem(code)) == (400, "invalid_grant")
    assert not works(server, tokens)


def test_a_code_is_bound_to_all_that_was_asked(oauth, server, app):
    code = app.get_code(oauth)
    for change, error in (
        ({"resource": FOREIGN}, "invalid_target"),
        ({"redirect_uri": f"{CALLBACK}/other"}, "invalid_grant"),
        ({"redirect_uri": None}, "invalid_grant"),
        ({"code_verifier": "x" * 43}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"client_id": "home-assistant"}, "invalid_grant"),
        ({"grant_type": "client_credentials"}, "unsupported_grant_type"),
    ):
        assert error_of(app.redeem(code, **change)) == (400, error), change
    tokens = app.redeem(code, resource=server.url.upper().replace("/MCP", "/mcp/")).json
    assert error_of(app.refresh(tokens, resource=FOREIGN)) == (400, "invalid_target")
    assert error_of(app.refresh(tokens, client_id="other")) == (400, "invalid_grant")
    for secret in (code, tokens["refresh_token"]):
        assert status(server.client(secret)) == 401
    assert works(server, app.refresh(tokens).json)


def test_a_token_works_only_at_the_address_that_it_was_issued_for(oauth, server, app):
    client = server.client(app.sign_in(oauth)["access_token"])
    assert client.http(body="{}", Host=f"localhost:{server.port}").status == 401


def test_codes_approvals_and_idle_sign_ins_expire(oauth, server, app):
    code = app.get_code(oauth)
    oauth.ahead_s += 121
    assert error_of(app.redeem(code)) == (400, "invalid_grant")
    late = App(server)
    page = fetch(late.link()).text
    oauth.approve(page)
    oauth.ahead_s += 1201
    assert fetch(late.link()).status == 200
    assert "too old" in oauth.owner("approve", code_on(page), "--agent", "phone").output
    tokens = app.sign_in(oauth)
    assert oauth.owner("token", "list").output.count("phone") == 1
    oauth.ahead_s += 91 * 86_400
    assert error_of(app.refresh(tokens)) == (400, "invalid_grant")


def test_nobody_gets_in_unapproved_or_on_another_clients_approval(oauth, server, app):
    shown = code_on(fetch(app.link()).text)
    assert error_of(app.redeem(shown)) == (400, "invalid_grant")
    assert oauth.owner("approve", shown[:-1], "--agent", "a", "--role", "carer").exit_code == 2
    as_typed = shown.lower().replace("0", "o").split("-")
    assert oauth.owner("approve", *as_typed, "--agent", "a", "--role", "carer").exit_code == 0
    assert error_of(app.redeem(shown)) == (400, "invalid_grant")
    assert fetch(App(server).link()).status == 200
    oauth.owner("token", "revoke", "a")
    wait_for(lambda: fetch(app.link()).status == 200)


@pytest.mark.parametrize(
    "change",
    [
        {"redirect_uri": f"{CALLBACK}/../other"},
        {"redirect_uri": "https://assistant.example:444/callback"},
        {"redirect_uri": "https://assistant.example.evil.example/callback"},
        {"resource": FOREIGN},
        {"code_challenge": None, "code_challenge_method": None},
        {"code_challenge_method": "plain"},
        {"code_challenge_method": None},
        {"response_type": "token"},
        {"client_id": "unknown"},
        {"client_id": "rvc_é"},
    ],
)
def test_a_bad_request_shows_no_code_and_is_sent_to_no_stranger(app, change):
    page = fetch(app.link(**change))
    assert (page.status, page.headers["Location"], 'id="code"' in page.text) == (400, None, False)


def test_loopback_may_change_its_port_and_is_told_of_errors(server):
    app = App(server, redirect_uri="http://localhost/callback")
    assert "on this device" in fetch(app.link(redirect_uri="http://localhost:81/callback")).text
    for altered in ("http://localhost:81/other", "http://localhost:81@evil.example/callback"):
        assert fetch(app.link(redirect_uri=altered)).status == 400
    told = query_of(fetch(app.link(resource=FOREIGN)).headers["Location"])
    assert (told["error"], told["iss"], told["state"]) == (
        "invalid_target",
        server.base_url,
        "a b&c",
    )


@pytest.mark.parametrize(
    "uris",
    [
        [],
        ["http://assistant.example/callback"],
        ["javascript:alert(1)"],
        [f"{CALLBACK}#part"],
        [f"{CALLBACK}\r\nSet-Cookie: a=b"],
        ["https://claude.ai@evil.example/"],
        [f"{CALLBACK}/{'a' * 2000}"],
    ],
)
def test_an_unsafe_redirect_cannot_be_registered(server, uris):
    answer = fetch(f"{server.base_url}/register", json.dumps({"redirect_uris": uris}))
    assert error_of(answer) == (400, "invalid_client_metadata")


def test_home_assistant_is_registered_already_and_may_send_any_secret(oauth, server):
    app = App(server, "home-assistant", "https://my.home-assistant.io/redirect/oauth")
    tokens = app.redeem(app.get_code(oauth, access_type="offline"), client_secret="any").json
    form = urlencode({"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]})
    basic = f"Basic {base64.b64encode(b'home-assistant:any').decode()}"
    assert works(server, fetch(f"{server.base_url}/token", form, Authorization=basic).json)
    assert fetch(app.link(redirect_uri=CALLBACK)).status == 400


def test_a_client_can_sign_out(oauth, server, app):
    tokens = app.sign_in(oauth)
    assert app.post("/revoke", token=tokens["refresh_token"]).status == 200
    assert not works(server, tokens)


def test_servers_of_one_home_share_sign_ins_and_keep_them_over_a_restart(oauth, either_url):
    oauth.home.env["RUVIEW_DATABASE_URL"] = either_url
    public = "https://home.example.net"
    with oauth.serve(public_url=public) as one, oauth.serve(public_url=public) as other:
        app = App(one)
        app.resource = f"{public}/mcp"
        tokens = app.sign_in(oauth)
        assert works(other, tokens)
    with oauth.serve(public_url=public) as later:
        app.base_url = later.base_url
        assert works(later, tokens)
        assert works(later, app.refresh(tokens).json)


def test_it_starts_while_the_database_is_lost(oauth, postgres, database_url):
    oauth.home.env["RUVIEW_DATABASE_URL"] = database_url
    with ExitStack() as running:
        with postgres.stopped():
            server = running.enter_context(oauth.serve())
        wait_for(lambda: fetch(f"{server.base_url}/authorize").status != 503)
        assert works(server, App(server).sign_in(oauth))


def test_a_broken_policy_does_not_make_a_client_drop_its_tokens(oauth, server, app):
    tokens, file = app.sign_in(oauth), oauth.home.path / "policy.json"
    good = file.read_bytes()
    file.write_text("{")
    wait_for(lambda: fetch(App(server, "home-assistant").link()).status == 503)
    assert error_of(app.refresh(tokens)) == (503, "temporarily_unavailable")
    file.write_bytes(good)
    wait_for(lambda: app.refresh(tokens).status == 200)


def test_strangers_store_nothing_and_lock_nobody_out(oauth, monkeypatch):
    monkeypatch.setattr("ruview_actors.server.oauth.endpoints.REQUESTS_PER_S", 0.001)

    def stored():
        return [(oauth.home.path / name).read_bytes() for name in ("policy.json", "oauth.db-wal")]

    with oauth.serve() as server:
        app = App(server, "home-assistant", "https://my.home-assistant.io/redirect/oauth")
        oauth.approve(fetch(app.link()).text)
        before = stored()
        metadata = json.dumps({"redirect_uris": [CALLBACK]})
        assert fetch(f"{server.base_url}/register", metadata, X_Forwarded_For="a").status == 201
        assert fetch(f"{server.base_url}/register", metadata).status == 429
        assert fetch(f"{server.base_url}/register", " " * 20_000).status == 413
        assert app.redeem("guess").status == 429
        assert stored() == before
        assert status(server.client("rvo_guess")) == 401
        tokens = app.redeem(query_of(fetch(app.link()).headers["Location"])["code"]).json
        assert works(server, app.refresh(tokens).json)


def test_the_command_needs_no_token_to_start_but_needs_https(home):
    token = home.token("dashboard")
    with home.serve("--oauth") as server:
        assert (status(server.client()), status(server.client(token))) == (401, 200)
    home.configure('[http]\noauth = true\npublic_url = "http://home.example.net"')
    assert "needs HTTPS" in home.run("serve").stderr
    assert "needs HTTPS" in home.run("doctor").stdout


def test_nonsense_in_any_parameter_is_refused_cleanly(oauth, server, app, caplog):
    caplog.set_level("DEBUG")
    tokens = app.sign_in(oauth)
    code = (other := App(server)).get_code(oauth, "other")
    names = ("client_id", "redirect_uri", "resource", "state", "response_type", "code_challenge")
    for odd in ('"\\', "é\0\r\n", "http://[", b"\xff", "a" * 3000):
        for name in names:
            assert fetch(app.link(**{name: odd})).status in (200, 400)
        for name in ("client_id", "redirect_uri", "resource", "code_verifier", "grant_type"):
            assert other.redeem(code, **{name: odd}).status == 400
    for header in ("Basic", "Basic !", "Basic /w==", "Basic /zr/", "Basic a b"):
        assert fetch(f"{server.base_url}/token", "a=b", Authorization=header).status == 400
    for body in (b"\xff", b"[" * 9000, b"[]", b'{"a":' + b"[" * 9000):
        assert fetch(f"{server.base_url}/register", body).status == 400
    assert works(server, tokens)
    assert tokens["access_token"] not in caplog.text
