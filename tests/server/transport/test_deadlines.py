"""No client holds the server's time, memory or connections for longer than a stated limit."""

import contextlib

import pytest

from tests.faults import bad_clients
from tests.server.transport.wire import call, head, message, post
from tests.support.upstream import wait_for


def open_stream(server):
    opening = post(message("initialize", protocolVersion="2025-06-18"))
    wire = server.connect()
    session = wire.ask(opening).headers["Mcp-Session-Id"]
    return wire, wire.ask(head("GET /mcp HTTP/1.1", Mcp_Session_Id=session))


@pytest.mark.parametrize(
    "stall", [bad_clients.slow_head, bad_clients.slow_body, bad_clients.slow_chunks]
)
def test_an_unfinished_request_gets_408_after_ten_seconds(server, stall):
    with stall(server.port) as wire:
        server.wait(9)
        assert not wire.has_input()
        server.wait(2)
        response = wire.response()
        assert (response.status, "10 s" in response.problem, wire.rest()) == (408, True, b"")


@pytest.mark.parametrize("sent", [1, len(post()) - 20], ids=["head", "body"])
def test_trickling_does_not_extend_the_deadline(server, sent):
    wire = server.connect().send(post()[:sent])
    for byte in post()[sent : sent + 11]:
        wire.send(bytes([byte]))
        server.wait(1)
    assert wire.response().status == 408


@pytest.mark.parametrize(
    "before", [[post()], [post()] * 8, [post(call("events.list"))]], ids=["one", "eight", "slow"]
)
def test_an_unfinished_request_behind_others_has_the_same_deadline(server, before):
    wire = server.connect().send(b"".join(before) + post()[:30])
    assert {wire.response().status for _ in before} == {200}
    server.wait(11)
    assert wire.has_input()
    assert wire.response().status == 408


def test_a_connection_that_says_nothing_is_closed(server):
    wire = server.connect()
    server.wait(11)
    assert wire.rest() == b""


def test_an_idle_connection_lasts_five_minutes_from_its_last_answer(server):
    wire = server.connect()
    for _ in range(2):
        assert wire.ask(post()).status == 200
        server.wait(290)
    server.wait(15)
    assert wire.rest() == b""


def test_a_client_that_never_reads_is_dropped(server):
    with bad_clients.never_reading(server.port) as wire:
        for _ in range(3):  # the kernel takes a little more as its buffers grow
            server.wait(11)
        with pytest.raises(ConnectionError):
            all(wire.response() for _ in range(bad_clients.UNREAD_ANSWERS))


def test_a_waiting_call_outlasts_every_deadline(server):
    wire = server.connect().send(post(call("events.list", kind="left", wait_s=400)))
    server.wait(350)
    assert not wire.has_input()
    server.wait(350)
    server.wait_until_readable(wire)
    assert wire.response().status == 200


def test_a_quiet_stream_is_kept_alive(server):
    wire, response = open_stream(server)
    assert response.headers["Content-Type"] == "text/event-stream"
    assert wire.file.read(8) == b": open\n\n"
    for _ in range(3):
        server.wait(16)
        assert wire.file.read(14) == b": keep-alive\n\n"


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_client_that_vanishes_gives_its_stream_back(home, start, poller, leave):
    home.configure("[limits]\nstreams = 1")
    server = start(poller)
    wire, _ = open_stream(server)
    assert open_stream(server)[1].status == 429
    getattr(wire, leave)()
    server.wait()
    assert open_stream(server)[1].status == 200


def test_a_client_that_vanishes_ends_its_waiting_call(home, start, poller):
    home.grant("anonymous", "all")
    server = start(poller)
    streams = server.bridge.sessions.streams
    with bad_clients.waiting(server.port):
        wait_for(lambda: streams.used)
    wait_for(lambda: not streams.used)


def test_unfinished_large_bodies_share_one_budget_and_give_it_back(server):
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(bad_clients.slow_large_body(server.port)) for _ in range(40)]
        server.wait(1)
        assert server.ask(post()).status == 200
        statuses = [wire.response().status for wire in stalled if wire.has_input()]
        assert (set(statuses), 7 <= len(statuses) < 40) == ({503}, True)
    server.wait()
    assert server.ask(post(message().ljust(bad_clients.MIB))).status == 200


def test_at_the_limit_clients_that_say_nothing_give_way(home, start, poller):
    home.configure("[limits]\nconnections = 4")
    server = start(poller)
    regular = server.connect()
    regular.ask(post())
    silent = [server.connect() for _ in range(20)]
    assert server.ask(post()).status == regular.ask(post()).status == 200
    assert silent[0].rest() == b""


@pytest.mark.parametrize("authorized", [True, False])
def test_at_the_limit_connections_that_a_client_leaked_give_way(home, start, authorized):
    """A client that opens a connection for each call, and never closes one, locks nobody out."""
    home.configure("[limits]\nconnections = 4")
    bearer = f"Bearer {home.token('carer')}"
    server = start()
    for _ in range(4):
        server.connect().ask(post(Authorization=bearer if authorized else None))
    server.wait(15)
    assert server.ask(post(Authorization=bearer)).status == 200


def test_at_the_limit_of_busy_connections_a_newcomer_is_told_so(home, start, poller):
    home.configure("[limits]\nconnections = 3")
    server = start(poller)
    streams = [open_stream(server)[0] for _ in range(3)]
    response = server.connect().response()
    assert (response.status, "limit of connections" in response.problem) == (503, True)
    streams[0].close()
    server.wait()
    assert server.ask(post()).status == 200
