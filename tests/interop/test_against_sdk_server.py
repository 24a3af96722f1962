"""Our answers match those of the official Python SDK's server, but for the differences here.

docs/clients.md gives the reason for each.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.interop.generated_requests import (
    FAULTS,
    LEGACY,
    MEMBERS,
    PARAMS,
    REQUIRED_PARAMS,
    RESPONSE,
    Request,
    replacing_member,
)
from tests.support.clients import MODERN
from tests.support.home import Home

# Faults in what we never read. We answer as the SDK does without them.
OVERLOOKED = {
    "no Accept": (LEGACY, "ping"),
    "Accept of HTML": (LEGACY, "ping"),
    "Content-Type of text": (LEGACY, "ping"),
    "no capabilities": (LEGACY, "initialize"),
    "no clientInfo": (LEGACY, "initialize"),
    "numeric cursor": (LEGACY, "prompts/list"),
    "text as clientInfo": (MODERN, "prompts/list"),
    "list as progress token": (MODERN, "prompts/list"),
}


class Difference(NamedTuple):
    example: tuple  # version, method and faults
    applies: Callable  # to the request, our outcome and the SDK's


def _is(outcome, status, answer):
    return (outcome.status, outcome.answer) == (status, answer)


def _header(request, name):
    return request.headers.get(name, "")


DIFFERENCES = {
    "a loopback Origin on another port is refused": Difference(
        (LEGACY, "ping", "Origin on another port"),
        lambda request, ours, _: "localhost" in _header(request, "Origin") and ours.status == 403,
    ),
    "no session and no version header is served as 2025-03-26": Difference(
        (LEGACY, "ping", "no session", "no version header"),
        lambda request, ours, theirs: (
            not {"Mcp-Session-Id", "MCP-Protocol-Version"} & request.headers.keys()
            and _is(theirs, 400, -32600)
        ),
    ),
    "an unknown session is -32001": Difference(
        (LEGACY, "ping", "unknown session"),
        lambda _, ours, theirs: _is(ours, 404, -32001) and _is(theirs, 404, -32600),
    ),
    "an unknown session matters only after the message is read, and not to initialize": Difference(
        (LEGACY, "initialize", "unknown session"),
        lambda _, ours, theirs: _is(theirs, 404, -32600) and (ours.opens_session or ours.refuses),
    ),
    "a version in _meta makes a request sessionless, whatever the header": Difference(
        (MODERN, "tools/list", "older version header"),
        lambda request, ours, _: (
            request.declares_version
            and _header(request, "MCP-Protocol-Version") in ("", LEGACY, "2025-06-18")
            and (ours.status in (202, 400))
        ),
    ),
    "a repeated header is refused before the body is read": Difference(
        (MODERN, "tools/list", "Mcp-Method twice"),
        lambda request, ours, _: request.repeated and _is(ours, 400, -32000),
    ),
    "a sessionless client's response is treated like a notification": Difference(
        (MODERN, "tools/list", "a response"),
        lambda request, ours, theirs: (
            request.wrap(b"") == RESPONSE
            and (ours.status == 202 or _is(ours, 400, -32022))
            and _is(theirs, 400, -32600)
        ),
    ),
    "a misshapen _meta is overlooked in a session": Difference(
        (LEGACY, "ping", "text as _meta"),
        lambda request, ours, theirs: (
            request.params.get("_meta") == "text"
            and ours.answer == "result"
            and _is(theirs, 200, -32602)
        ),
    ),
    "a misshapen _meta is named before an unknown method": Difference(
        (MODERN, "ping", "list as capabilities"),
        lambda request, ours, theirs: (
            any(value in ([], [1]) for value in request.meta.values())
            and _is(ours, 400, -32602)
            and theirs.status in (400, 404)
        ),
    ),
    "initialize negotiates, whatever version its header names": Difference(
        (LEGACY, "initialize", "unknown version header"),
        lambda request, _, theirs: (
            request.message.get("method") == "initialize"
            and _header(request, "MCP-Protocol-Version") not in ("", LEGACY, MODERN)
            and theirs.status == 400
        ),
    ),
    "an empty list stands for an empty object": Difference(
        (LEGACY, "ping", ("params", [])),
        lambda request, _, theirs: request.message.get("params") == [] and theirs.refuses,
    ),
    "an error echoes the id wherever it can be read": Difference(
        (LEGACY, "ping", "no session"),
        lambda _, ours, theirs: ours.refuses and ours == theirs._replace(echoes_id=True),
    ),
}


class Server:
    def __init__(self, port):
        self._port = port
        response, _ = Request(LEGACY, "initialize", 1, None).send(port)
        self._session_id = response.headers["Mcp-Session-Id"]

    def answer(self, version, method, faults, request_id=1):
        request = Request(version, method, request_id, self._session_id)
        for fault in faults:
            (FAULTS[fault] if isinstance(fault, str) else replacing_member(*fault))(request)
        return request, request.outcome(self._port)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    home.grant("anonymous", "all")
    twin = [sys.executable, Path(__file__).with_name("sdk_twin.py")]
    with subprocess.Popen(twin, stdout=subprocess.PIPE) as sdk, home.serve() as ours:
        try:
            yield Server(ours.port), Server(int(sdk.stdout.readline()))
        finally:
            sdk.kill()


def assert_alike(servers, version, method, faults, request_id=1):
    request, ours = servers[0].answer(version, method, faults, request_id)
    noticed = [fault for fault in faults if isinstance(fault, tuple) or fault not in OVERLOOKED]

    def sdk(faults):
        return servers[1].answer(version, method, faults, request_id)[1]

    def matches(theirs):
        return ours == theirs or any(d.applies(request, ours, theirs) for d in DIFFERENCES.values())

    if not matches(theirs := sdk(noticed)):
        # No spec says which of two faults to name.
        either = ours.refuses and theirs.refuses and any(matches(sdk([f])) for f in noticed)
        assert either, f"{version} {method} with {faults}: we gave {ours}, the SDK {theirs}"


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_each_method_and_each_single_fault(servers, version):
    for method in PARAMS:
        assert_alike(servers, version, method, [])
    for method in ("initialize", "tools/call", "resources/read", "prompts/list"):
        for fault in FAULTS:
            assert_alike(servers, version, method, [fault])


_TEXT = st.text(max_size=20)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-9, 9) | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXT, inner, max_size=2),
    max_leaves=4,
)
_FAULT = st.sampled_from(list(FAULTS)) | st.tuples(
    st.sampled_from(MEMBERS + REQUIRED_PARAMS), _JSON
)


@settings(max_examples=600)
@given(
    version=st.sampled_from([LEGACY, MODERN]),
    method=st.sampled_from(list(PARAMS)),
    faults=st.lists(_FAULT, min_size=1, max_size=2),
    request_id=st.integers(-(2**53), 2**53) | _TEXT,
)
@example(version=LEGACY, method="ping", faults=["no id", "unknown version header"], request_id=1)
def test_generated_requests(servers, version, method, faults, request_id):
    assert_alike(servers, version, method, faults, request_id)


@pytest.mark.parametrize("name", DIFFERENCES)
def test_each_listed_difference_still_exists(servers, name):
    (version, method, *faults), applies = DIFFERENCES[name]
    (request, ours), (_, theirs) = (server.answer(version, method, faults) for server in servers)
    assert ours != theirs
    assert applies(request, ours, theirs)


@pytest.mark.parametrize("fault", OVERLOOKED)
def test_the_sdk_still_refuses_what_we_overlook(servers, fault):
    ours, theirs = (server.answer(*OVERLOOKED[fault], [fault])[1] for server in servers)
    assert (ours.refuses, theirs.refuses) == (False, True)
