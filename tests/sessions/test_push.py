"""Events pushed to programs, and waits that end early, through a real server."""

import hashlib
import hmac
import http.server
import json
import queue
import socket
import threading

import psutil
import pytest

from tests.support.clients import MODERN, TASKS, RpcError, ToolError, answer_of
from tests.support.frames import edge_vitals, sensing_update
from tests.support.upstream import wait_for

LEGACY = "2025-11-25"
VITALS = "ruview://nodes/1/vitals/latest"
FALLS = {"duration_s": 600, "primitive": "fall_risk_elevated"}


@pytest.fixture
def receiver(home):
    posts, statuses = queue.Queue(), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put(
                (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response_only(statuses.pop(0) if statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = posts, statuses
        server.url = f"http://127.0.0.1:{server.server_port}"
        home.configure(f'[callbacks]\nallowed = ["{server.url}/hooks"]\nsecret = "shh"')
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(home, upstream):
    home.grant("anonymous", "all")
    with home.serve() as server:
        upstream.send(edge_vitals(1))
        client = server.client()
        wait_for(lambda: client.attempt("presence.now", max_age_ms=60_000)["ok"])
        yield server


def next_fall(stream):
    while (message := stream.next())["params"]["data"]["type"] != "fall":
        pass
    return message


def test_a_broken_stream_resumes_after_the_last_event_seen(home, server, upstream):
    client = server.client(version=LEGACY)
    home.grant("anonymous", "fleet")
    wait_for(lambda: "error" not in client.attempt("home.status"))
    handle = client.call("primitives.subscribe", **FALLS)["subscription_id"]
    stream = client.stream()
    upstream.send(edge_vitals(1, fall_detected=True))
    first = next_fall(stream)
    stream.close()
    upstream.send(edge_vitals(2, fall_detected=True))
    second = next_fall(client.stream(Last_Event_ID=stream.last_id))
    assert first["params"]["logger"] == second["params"]["logger"] == handle
    cursors = [message["params"]["_meta"]["ruview/cursor"] for message in (first, second)]
    assert cursors[0] < cursors[1]


def test_a_replay_leaves_out_what_has_been_revoked_since(home, server, upstream):
    client = server.client(version=LEGACY)
    handle = client.call("primitives.subscribe", **FALLS)["subscription_id"]
    upstream.send(edge_vitals(1, fall_detected=True))
    assert client.call("subscription.next", subscription_id=handle)["events"]
    home.revoke("anonymous", "primitives")
    wait_for(lambda: "error" in client.attempt("primitives.list_active"))
    replayed = client.stream(Last_Event_ID="0").next()
    assert replayed["params"]["data"] == {"type": "ended", "reason": "revoked"}


def test_delete_closes_the_stream_and_ends_the_subscriptions(server):
    client = server.client(version=LEGACY)
    handle = client.call("primitives.subscribe", **FALLS)["subscription_id"]
    stream = client.stream()
    assert stream.response.status == 200
    assert client.http("DELETE").status == 200
    assert stream.next() is None
    attempt = server.client().attempt("subscription.next", subscription_id=handle)
    assert attempt["error"] == "UNKNOWN_SUBSCRIPTION"


def test_listen_acknowledges_what_is_allowed_and_ends_cleanly_on_revocation(home, server, upstream):
    client = server.client()
    wanted = {"resourceSubscriptions": [VITALS, "ruview://nodes/9/vitals/latest", "nonsense"]}
    request = client.request("subscriptions/listen", notifications=wanted)
    stream = client.stream(request)
    assert stream.next()["params"]["notifications"] == {"resourceSubscriptions": [VITALS]}
    upstream.send(edge_vitals(1))
    assert stream.next()["params"]["uri"] == VITALS
    home.revoke("anonymous", "heart_rate")
    *_, last = iter(stream.next, None)
    assert last["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"] == request["id"]


def test_watching_a_resource_needs_the_subscribe_scope(home, server):
    client = server.client(version=LEGACY)
    home.revoke("anonymous", "subscribe")
    wait_for(lambda: "error" in client.attempt("primitives.subscribe", duration_s=1))
    with pytest.raises(RpcError, match="policy grant anonymous subscribe"):
        client.rpc("resources/subscribe", uri=VITALS)


def test_a_stalled_reader_is_cut_off_and_others_carry_on(server, upstream):
    stalled, healthy = server.client(version=LEGACY), server.client(version=LEGACY)
    stream = stalled.stream()
    stream.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    for _ in range(200):
        stalled.call("pose.subscribe", duration_s=600)
    healthy.call("primitives.subscribe", **FALLS)
    upstream.stream(lambda: sensing_update(1), every_s=0.02)

    port, process = stream.socket.getsockname()[1], psutil.Process(server.process.pid)
    wait_for(lambda: all(c.raddr[1:] != (port,) for c in process.net_connections()))
    upstream.send(edge_vitals(1, fall_detected=True))
    assert next_fall(healthy.stream())


def test_a_long_wait_becomes_a_task_that_ends_on_the_event(home, server, upstream):
    client = server.client()
    client.capabilities = TASKS
    handle = client.call("primitives.subscribe", **FALLS)["subscription_id"]
    cursor = client.call("subscription.next", subscription_id=handle, wait_s=0)["next_cursor"]
    arguments = {"subscription_id": handle, "cursor": cursor}
    task = client.rpc("tools/call", name="ruview_subscription_next", arguments=arguments)
    assert (task["resultType"], task["status"]) == ("task", "working")

    def result():
        return client.rpc("tasks/get", taskId=task["taskId"]).get("result")

    upstream.send(edge_vitals(1, fall_detected=True))
    assert answer_of(wait_for(result))["events"]
    home.revoke("anonymous", "primitives")
    wait_for(lambda: result().get("isError"))


def test_a_task_can_be_cancelled_and_needs_the_extension(server):
    client = server.client()
    client.capabilities = TASKS
    arguments = {"wait_s": 30, "kind": "fall"}
    task_id = client.rpc("tools/call", name="ruview_events_list", arguments=arguments)["taskId"]
    client.rpc("tasks/cancel", taskId=task_id)
    assert client.rpc("tasks/get", taskId=task_id)["status"] == "cancelled"
    client.capabilities = {}
    with pytest.raises(RpcError) as refused:
        client.rpc("tasks/get", taskId=task_id)
    assert refused.value.code == -32021


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_a_cancelled_wait_frees_its_place(home, upstream, version):
    home.configure("[limits]\nstreams_per_agent = 1")
    home.grant("anonymous", "all")
    with home.serve() as server:
        client = server.client(version=version)
        request = client.request("tools/call", name="ruview_events_list")
        request["params"]["arguments"] = {"wait_s": 50, "kind": "fall"}

        def has_room():
            return "error" not in client.attempt("events.list", wait_s=0.001, kind="fall")

        wait_for(has_room)
        while has_room():  # the probe itself may have taken the one place
            waiting = client.stream(request)
        if version == MODERN:
            waiting.close()
        else:
            client.notify("notifications/cancelled", requestId=request["id"])
        wait_for(has_room)


def test_a_callback_is_signed_retried_and_never_redirected(receiver, server, upstream):
    receiver.statuses.append(307)
    server.client().call("primitives.subscribe", callback_url=f"{receiver.url}/hooks/a", **FALLS)
    upstream.send(edge_vitals(1, fall_detected=True))
    for _ in range(2):
        path, headers, body = receiver.posts.get(timeout=60)
        sent, signature = (part.split("=")[1] for part in headers["RuView-Signature"].split(","))
        assert path == "/hooks/a"
        assert signature == hmac.new(b"shh", f"{sent}.".encode() + body, hashlib.sha256).hexdigest()
    assert "fall" in [event["type"] for event in json.loads(body)["events"]]


def test_a_callback_must_be_under_a_listed_prefix(receiver, server):
    client, url = server.client(), receiver.url
    for outside in (
        f"{url}/hooksmith",
        f"{url}/hooks/../other",
        f"{url}/hooks/%2e%2e/other",
        f"{url}/other?/hooks",
        f"{server.base_url}/hooks",
        url.replace("http:", "https:") + "/hooks",
        f"{url}@127.0.0.1:{server.port}/hooks",
    ):
        with pytest.raises(ToolError, match="callback_url"):
            client.call("primitives.subscribe", callback_url=outside, **FALLS)
