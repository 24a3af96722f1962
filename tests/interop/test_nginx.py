"""Events cross a reverse proxy with default settings, which cuts any upstream silent for 60 s."""

import contextlib
import socket
import subprocess
import time

import pytest

from tests.interop.programs import find_program
from tests.support.clients import MODERN, HttpClient, answer_of
from tests.support.upstream import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

IDLE_S = 90
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass {target}; }}
    }}
}}
"""


@contextlib.contextmanager
def nginx(folder, target):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, target=target))
    command = [find_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            wait_for((folder / "nginx.pid").exists)  # written once it listens
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def streams(household, tmp_path_factory):
    """Each way to wait, opened through nginx, left idle, and then given a fall at node 2."""
    home = household.home("agent")
    token = home.token("agent")
    with (
        home.serve() as server,
        nginx(tmp_path_factory.mktemp("nginx"), server.base_url) as url,
        contextlib.closing(HttpClient(url, token, "2025-11-25")) as legacy,
        contextlib.closing(HttpClient(url, token, MODERN)) as modern,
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
