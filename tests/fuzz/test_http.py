import contextlib
import json

import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.http_framing import SEEDS, check_framing, served
from tests.fuzz.strategies import spliced
from tests.server.transport.still import StillServer
from tests.server.transport.wire import message
from tests.support.home import Home

PIECES = [
    *(b"\r\n", b"\r\n\r\n", b"\n", b"\r", b" ", b"\t", b"\x00", b";", b",", b"+", b"0", b"0x"),
    *(b"\r\nContent-Length: 0", b"\r\nTransfer-Encoding: chunked", b"\r\nHost: localhost"),
    *(b"\r\nConnection: upgrade\r\nUpgrade: h2c", b"0\r\n\r\n"),
]
cuts = st.lists(st.integers(0, 400), max_size=4)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.closing(StillServer(Home(tmp_path_factory.mktemp("home")))) as running:
        yield running


@st.composite
def written_by_h11(draw, id):
    body = message(id=id) + draw(st.text(" \r\n", max_size=12)).encode()
    names = st.text("abcXYZ-_!", min_size=1, max_size=5)
    extras = st.lists(st.tuples(names, st.text('a:;,="', max_size=5)), max_size=2)
    chunked = draw(st.booleans())
    framing = ("Transfer-Encoding", "chunked") if chunked else ("Content-Length", str(len(body)))
    headers = draw(st.permutations([("Host", "localhost"), framing, *draw(extras)]))
    ends = sorted({*draw(st.lists(st.integers(1, len(body)), max_size=3)), len(body)})
    events = [
        h11.Request(method="POST", target="/mcp", headers=headers),
        *(h11.Data(body[a:b]) for a, b in zip([0, *ends], ends, strict=False)),
        h11.EndOfMessage(headers=draw(extras) if chunked else []),
    ]
    return b"".join(map(h11.Connection(h11.CLIENT).send, events))


@given(st.tuples(*map(written_by_h11, range(3))).map(b"".join), cuts)
def test_whatever_h11_writes_is_served_in_order(server, data, cuts):
    ends = sorted({*cuts, len(data)})
    parts = [data[a:b] for a, b in zip([0, *ends], ends, strict=False) if a < len(data)]
    assert [json.loads(body)["id"] for body in served(server, parts)] == [0, 1, 2]


def test_the_seeds_are_served(server):
    assert [check_framing(server, seed, [40]) for seed in SEEDS] == [2, 2, 2, 1]


@settings(max_examples=200)
@given(spliced(st.sampled_from(SEEDS), PIECES), cuts)
def test_damaged_requests_are_framed_as_h11_frames_them_however_they_are_split(server, data, cuts):
    check_framing(server, data, cuts)
