"""Events cross a reverse proxy with default settings, which cuts any upstream silent for 60 s."""

import contextlib
import time

import pytest

from tests.support.clients import MODERN, HttpClient, answer_of
from tests.support.nginx import nginx
from tests.support.upstream import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

IDLE_S = 90


@pytest.fixture(scope="module")
def streams(household, tmp_path_factory):
    """Each way to wait, opened through nginx, left idle, and then given a fall at node 2."""
    home = household.home("agent")
    token = home.token("agent")
    with (
        home.serve() as server,
        nginx(
            tmp_path_factory.mktemp("nginx"), f"location / {{ proxy_pass {server.base_url}; }}"
        ) as proxy,
        contextlib.closing(HttpClient(f"{proxy}/mcp", token, "2025-11-25")) as legacy,
        contextlib.closing(HttpClient(f"{proxy}/mcp", token, MODERN)) as modern,
    ):
        wait_for(lambda: modern.attempt("presence.now", node_id="2")["ok"])
        falls = {"node_id": "2", "primitive": "fall_risk_elevated"}
        legacy.call("primitives.subscribe", duration_s=600, **falls)
        poll = {"name": "ruview_events_list", "arguments": {"kind": "fall", "wait_s": 600}}
        silent = {"resourceSubscriptions": ["ruview://nodes/1/config", "ruview://nodes"]}
        opened = {
            "get": legacy.stream(),
            "listen": modern.stream(modern.request("subscriptions/listen", notifications=silent)),
            "legacy poll": legacy.stream(legacy.request("tools/call", **poll)),
            "modern poll": modern.stream(modern.request("tools/call", **poll)),
            "poll with progress": modern.stream(
                modern.request("tools/call", **poll, _meta={"progressToken": 1})
            ),
        }
        assert opened["listen"].next()["params"]["notifications"] == silent
        time.sleep(IDLE_S)
        household.fall("2")
        household.new_node()
        yield opened


def test_the_get_stream_delivers(streams):
    events = (message["params"]["data"] for message in iter(streams["get"].next, None))
    assert any(event["type"] == "fall" for event in events)


def test_listen_delivers(streams):
    stream = streams["listen"]
    assert stream.next()["params"]["uri"] == "ruview://nodes"
    stream.socket.settimeout(30)
    assert any(line.startswith(b": ") for line in stream.response), "the stream was cut"


@pytest.mark.parametrize("poll", ["legacy poll", "modern poll", "poll with progress"])
def test_a_long_poll_delivers(streams, poll):
    assert streams[poll].response.status == 200
    response = next(message for message in iter(streams[poll].next, None) if "id" in message)
    (event,) = answer_of(response["result"])["events"]
    assert (event["kind"], event["node_id"]) == ("fall", "2")
