"""Host, Origin, CORS and tokens. Other sites' names appear only as text in headers."""

import pytest

from tests.server.transport.wire import call, head, message, post
from tests.support.upstream import wait_for

APP = "https://app.example.test"


@pytest.mark.parametrize("host", ["localhost", "LocalHost:3100", "127.0.0.1:1", "[::1]:3100"])
def test_loopback_names_are_served(server, host):
    assert server.ask(post(Host=host)).status == 200


@pytest.mark.parametrize(
    "host",
    [
        *("example.test", "localhost.example.test", "127.0.0.1.example.test", "192.0.2.1"),
        *("example.test@localhost", "localhost/x", "localhost:x", "[::1", "l\xf6calhost"),
    ],
)
def test_other_hosts_are_refused_with_the_remedy(server, host):
    for request in (post(Host=host), head("GET /healthz HTTP/1.1", Host=host)):
        response = server.ask(request)
        assert (response.status, "RUVIEW_ALLOWED_HOSTS" in response.problem) == (421, True)


def test_a_request_needs_a_host(server):
    assert server.ask(post(Host=None)).status == 400


def test_our_own_origin_is_served_without_cors(server):
    response = server.ask(post(Origin=f"http://localhost:{server.port}"))
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, None)


@pytest.mark.parametrize("origin", [APP, "null", "", "http://localhost:1", "http://127.0.0.1:1"])
@pytest.mark.parametrize("method", ["POST", "GET", "DELETE", "OPTIONS"])
def test_other_origins_are_refused_with_the_remedy(server, origin, method):
    response = server.ask(post(line=f"{method} /mcp HTTP/1.1", Origin=origin))
    assert (response.status, "RUVIEW_ALLOWED_ORIGINS" in response.problem) == (403, True)
    assert "Access-Control-Allow-Origin" not in response.headers


def test_an_allowed_origin_can_read_every_kind_of_response(home, start):
    home.env["RUVIEW_ALLOWED_ORIGINS"] = " HTTPS://App.Example.test:443/ , https://other.test"
    sender = {"Origin": APP, "Authorization": f"Bearer {home.token('carer')}"}
    server = start()
    opened = server.ask(post(message("initialize", protocolVersion="2025-11-25"), **sender))
    session = opened.headers["Mcp-Session-Id"]
    responses = [
        preflight := server.ask(head("OPTIONS /mcp HTTP/1.1", Origin=APP)),
        opened,
        server.ask(post(Origin=APP)),
        server.ask(post(b"{", **sender)),
        server.ask(head("GET /mcp HTTP/1.1", Mcp_Session_Id=session, **sender)),
    ]
    assert [response.status for response in responses] == [204, 200, 401, 400, 200]
    assert {response.headers["Access-Control-Allow-Origin"] for response in responses} == {APP}
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    assert "Mcp-Session-Id" in opened.headers["Access-Control-Expose-Headers"]
    assert server.ask(post(**sender | {"Origin": f"{APP}:8443"})).status == 403


def test_an_allowed_host_is_served_on_the_ports_given(home, start):
    home.env["RUVIEW_ALLOWED_HOSTS"] = "Home.test, proxy.test:8443"
    bearer = f"Bearer {home.token('carer')}"
    server = start()
    hosts = {"home.test": 200, "HOME.test:1": 200, "proxy.test:8443": 200, "proxy.test": 421}
    assert {h: server.ask(post(Host=h, Authorization=bearer)).status for h in hosts} == hosts


def test_once_a_token_exists_only_tokens_are_let_in(home, start):
    token = home.token("carer")
    server = start()
    for spelled in (f"Bearer {token}", f"bearer  {token} "):
        assert server.ask(post(Authorization=spelled)).status == 200
    for wrong in (None, "", "Bearer", token, f"Basic {token}", f"Bearer {token}x", "Bearer \xe9"):
        response = server.ask(post(Authorization=wrong))
        assert (response.status, response.headers["WWW-Authenticate"][:6]) == (401, "Bearer")
        assert "token create" in response.problem
        assert token not in response.problem
    assert server.ask(post(line=f"POST /mcp?access_token={token} HTTP/1.1")).status == 401
    assert server.ask(head("GET /healthz HTTP/1.1")).status != 401


def test_each_request_of_a_connection_is_judged_by_its_own_token(home, start):
    bearer = f"Bearer {home.token('carer')}"
    wire = start().connect().send(post(Authorization=bearer) + post() + post(Authorization=bearer))
    assert [wire.response().status for _ in range(3)] == [200, 401, 200]


def test_a_revoked_token_stops_working_on_its_open_connection_and_stream(home, start):
    sender = {"Authorization": f"Bearer {home.token('carer')}"}
    server = start()
    wire, stream = server.connect(), server.connect()
    opened = wire.ask(post(message("initialize", protocolVersion="2025-11-25"), **sender))
    sender["Mcp_Session_Id"] = opened.headers["Mcp-Session-Id"]
    assert stream.ask(head("GET /mcp HTTP/1.1", **sender)).status == 200
    assert wire.ask(post(**sender)).status == 200
    assert home.run("token", "revoke", "carer").returncode == 0
    wait_for(lambda: server.wait(0.5) or wire.ask(post(**sender)).status == 401)
    assert b"jsonrpc" not in stream.rest()
    assert wire.ask(post()).status == 401


def test_a_session_id_is_no_credential(home, start):
    carer, other = (f"Bearer {home.token(name)}" for name in ("carer", "other"))
    server = start()
    opening = post(message("initialize", protocolVersion="2025-11-25"), Authorization=carer)
    session = server.ask(opening).headers["Mcp-Session-Id"]
    statuses = [
        server.ask(post(Mcp_Session_Id=session, Authorization=bearer)).status
        for bearer in (None, other, carer)
    ]
    assert statuses == [401, 404, 200]


def test_the_same_request_is_judged_afresh_by_another_server(server, home, start):
    home.token("carer")
    request, strict = post(call("node.list")), start()
    assert [each.ask(request).status for each in (server, strict) * 2] == [200, 401] * 2


@pytest.mark.parametrize("header", ["Forwarded", "X_Forwarded_For", "X_Real_IP"])
def test_a_caller_behind_a_proxy_is_not_taken_for_a_local_one(server, header):
    response = server.ask(post(**{header: "192.0.2.1"}))
    assert (response.status, "proxy" in response.problem) == (401, True)


def test_nor_is_one_behind_nginx_with_its_default_settings(server):
    response = server.ask(post(line="POST /mcp HTTP/1.0", Connection="close"))
    assert (response.status, "proxy" in response.problem) == (401, True)
