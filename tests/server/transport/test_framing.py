"""HTTP/1.1 as clients really speak it."""

import socket

import pytest

from tests.faults.bad_clients import MIB, refused_requests
from tests.server.transport.wire import call, chunks, head, message, post

CHUNKED = head(Transfer_Encoding="chunked")
END = b"0\r\n\r\n"
WAITING = post(call("events.list", id="waiting", kind="left", wait_s=5))


def ping(id):
    return post(message(id=id))


def test_one_connection_serves_request_after_request(server):
    wire = server.connect()
    assert [wire.ask(ping(n)).json["id"] for n in range(50)] == list(range(50))


def test_a_refused_call_leaves_the_connection_usable(server):
    wire = server.connect()
    assert wire.ask(post(b"{")).status == 400
    assert wire.ask(post(line="POST /nowhere HTTP/1.1")).status == 404
    assert wire.ask(post(line="PUT /mcp HTTP/1.1")).headers["Allow"] == "POST, GET, DELETE"
    assert wire.ask(ping(7)).json["id"] == 7


@pytest.mark.parametrize(
    "first",
    [
        ping(1),
        CHUNKED + chunks(message()[:1], b"\r\n\r\n", message()[1:]) + END,
        CHUNKED + b"%X;name=value\r\n%b\r\n0\r\nSum: 1\r\n\r\n" % (len(message()), message()),
    ],
    ids=["length", "chunks", "extension and trailer"],
)
def test_a_request_may_be_split_at_any_byte(server, first):
    wire, data = server.connect(), first + ping(2)
    for cut in range(1, len(first) + 8):
        wire.send(data[:cut])
        server.wait()
        wire.send(data[cut:])
        assert [wire.response().json["id"] for _ in range(2)] == [1, 2], cut


def test_a_request_may_come_byte_by_byte(server):
    wire = server.connect()
    for byte in CHUNKED + chunks(message()) + END + ping(2):
        wire.send(bytes([byte]))
        server.wait()
    assert [wire.response().json["id"] for _ in range(2)] == [1, 2]


@pytest.mark.parametrize("blank", [b"\r\n", b"\r\n\r\n"])
def test_blank_lines_after_a_body_are_ignored(server, blank):
    """Some clients end each body with a line end that its length leaves out."""
    wire = server.connect()
    assert wire.ask(ping(1) + blank).status == 200
    server.wait(30)
    assert wire.ask(ping(2)).json.get("id") == 2


def test_names_of_headers_have_any_case_and_values_any_padding(server):
    body = message()
    request = b"POST /mcp/?a=1 HTTP/1.1\r\nhOST:LOCALHOST \r\ncontent-length:\t%d \r\n\r\n%b"
    assert server.ask(request % (len(body), body)).status == 200


def test_an_offer_of_http2_is_ignored(server):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2_Settings": "AA"}
    wire = server.connect()
    assert wire.ask(post(**offer)).status == 200
    chunked = head(Transfer_Encoding="chunked", **offer) + chunks(message()) + END
    assert wire.ask(chunked).status == 200


def test_head_gets_the_length_and_no_body(server):
    wire = server.connect()
    response = wire.send(head("HEAD /healthz HTTP/1.1")).response(has_body=False)
    assert int(response.headers["Content-Length"]) > 0
    assert wire.ask(ping(2)).json["id"] == 2


def test_a_client_that_expects_100_is_told_to_continue(server):
    wire = server.connect()
    assert wire.ask(head(Content_Length=len(message()), Expect="100-Continue")).status == 100
    assert wire.ask(message()).status == 200
    assert wire.ask(ping(2)).json["id"] == 2


@pytest.mark.parametrize(
    ("headers", "status"),
    [({"Content_Length": MIB + 1}, 413), ({"Content_Length": 9, "Host": "elsewhere.test"}, 421)],
)
def test_a_client_that_expects_100_is_refused_before_its_body(server, headers, status):
    wire = server.connect()
    assert wire.ask(head(Expect="100-continue", **headers)).status == status
    assert wire.rest() == b""


@pytest.mark.parametrize(
    "last", [post(Connection="close"), post(line="POST /mcp HTTP/1.0")], ids=["close", "1.0"]
)
def test_a_last_request_ends_the_connection(server, last):
    wire = server.connect()
    response = wire.ask(last + ping(2))
    assert (response.status, response.headers["Connection"], wire.rest()) == (200, "close", b"")


def test_http_1_0_is_never_sent_100_continue(server):
    wire = server.connect()
    request = post(line="POST /mcp HTTP/1.0", Expect="100-continue")
    wire.send(request[:-5])
    server.wait()
    assert wire.ask(request[-5:]).status == 200


def test_a_client_that_closes_its_sending_side_still_gets_its_answers(server):
    wire = server.connect().send(b"".join(map(ping, range(40))))
    wire.socket.shutdown(socket.SHUT_WR)
    assert [wire.response().json["id"] for _ in range(40)] == list(range(40))
    assert wire.rest() == b""


@pytest.mark.parametrize("count", [1, 600])
def test_pipelined_answers_keep_their_order_around_a_waiting_call(server, count):
    wire = server.connect().send(ping("before") + WAITING + b"".join(map(ping, range(count))))
    assert wire.response().json["id"] == "before"
    server.wait_until_readable(wire)
    assert [wire.response().json["id"] for _ in range(count + 1)] == ["waiting", *range(count)]


def test_a_slow_reader_gets_every_pipelined_answer_whole(server):
    wire = server.connect(window=65_536)
    wire.send(b"".join(post(message("tools/list", id)) for id in range(200)))
    server.wait()
    assert [wire.response().json["id"] for _ in range(200)] == list(range(200))


def test_answers_before_a_broken_request_are_not_lost(server):
    wire = server.connect().send(ping(1) + b"nonsense\r\n\r\n" + ping(2))
    assert [wire.response().status, wire.response().status, wire.rest()] == [200, 400, b""]


def test_requests_just_within_the_limits_are_served(server):
    body, wire = message().ljust(MIB), server.connect()
    assert wire.ask(post(body)).status == 200
    assert wire.ask(CHUNKED + chunks(body[:99], body[99:]) + END).status == 200
    assert wire.ask(post(Cookie="x" * 16_000)).status == 200
    assert wire.ask(post(**{f"X{n}": n for n in range(98)})).status == 200


@pytest.mark.parametrize("name", refused_requests())
def test_a_faulty_request_is_refused_with_its_cause(server, name):
    refused = refused_requests()[name]
    response = server.ask(refused.request)
    assert (response.status, refused.cause in response.problem) == (refused.status, True)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (head(Content_Length=-1), 400),
        (head(Content_Length="1_0"), 400),
        (head(Content_Length="9" * 5000), 400),
        (head(Transfer_Encoding="gzip, chunked"), 501),
        (head(Transfer_Encoding="chunked", transfer_encoding="chunked"), 400),
        (head(host="localhost"), 400),
        (head(Authorization="Bearer a", authorization="Bearer b"), 400),
        (head(**{f"X{n}": n for n in range(100)}), 431),
        (head(**{"Content-Length ": 0}), 400),
        (head(Cookie="a\r\n b"), 400),
        (head(Cookie="a\x00b"), 400),
        (head("CONNECT 127.0.0.1:1 HTTP/1.1"), 400),
        (b"POST /mcp HTTP/1.1\nHost: localhost\n\n", 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (b"GET /" + b"x" * 17_000, 431),
        (CHUNKED + b"1" * 30 + b"\r\n\r\n", 400),
        (CHUNKED + b"1\r\nab\r\n0\r\n\r\n", 400),
        (CHUNKED + b"1;" + b"x" * (2 * MIB + 9), 413),
        (CHUNKED + b"0\r\n" + b"Trailer: x\r\n" * 200_000, 413),
    ],
    ids=lambda value: str(value)[38:78] if isinstance(value, bytes) else "",
)
def test_lost_framing_ends_the_connection_after_one_refusal(server, data, status):
    wire = server.connect()
    response = wire.ask(data)
    assert (response.status, response.headers["Connection"], wire.rest()) == (status, "close", b"")
