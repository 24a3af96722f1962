"""Real servers, fed over the wire, that share a home, are killed, and run out of disk."""

import itertools
import random
import sqlite3
import sys
import time
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.support.clients import ToolError
from tests.support.frames import edge_vitals
from tests.support.rig import stored_events
from tests.support.upstream import wait_for


@pytest.fixture(autouse=True)
def _grants(home):
    for agent in ("local", "anonymous"):
        home.grant(agent, "all")


def falls(client, **arguments):
    page = client.attempt("events.list", kind="fall", limit=200, **arguments)
    return [event["event_id"] for event in page.get("events", ())]


def role(client):
    return client.call("home.status")["recording"]["by"]


def test_one_flagged_packet_in_a_flood_is_one_fall(home, upstream, webhook):
    home.configure(webhook.rule())
    flood = [edge_vitals(1, presence=bool(i % 2)) for i in range(5000)]
    with home.serve() as server:
        upstream.send(*flood, edge_vitals(1, fall_detected=True), *flood, edge_vitals(2))
        client = server.client()
        wait_for(lambda: client.attempt("presence.now", node_id=2, max_age_ms=99_000)["ok"])
        (event_id,) = falls(client, wait_s=30)
        assert [alert["event_id"] for alert in wait_for(lambda: webhook.alerts)] == [event_id]
        assert len(client.call("events.list", node_id=1, kind="arrived")["events"]) == 1
        assert client.call("history.summary", since="1h")["events"]["fall"] == 1
        assert client.call("events.acknowledge", event_id=event_id)["acknowledged"]


def test_three_stdio_processes_take_turns(home, upstream, webhook):
    home.configure(webhook.rule())
    with ExitStack() as stack:
        clients = {}
        for _ in range(3):
            client = stack.enter_context(home.stdio())
            clients[client] = client.process
        wait_for(lambda: upstream.clients == 3)
        for count in (1, 2, 3):
            upstream.send(edge_vitals(count, fall_detected=True))
            wait_for(lambda n=count: all(len(falls(client)) == n for client in clients))
            assert len({tuple(falls(client)) for client in clients}) == 1
            wait_for(lambda n=count: len(webhook.alerts) == n)
            (leader,) = wait_for(lambda: [c for c in clients if role(c) == "this_process"])
            process = clients.pop(leader)
            wait_for(lambda: not unsent_alerts(home))
            process.kill() if count == 1 else process.terminate()
            process.wait()
            assert "locked" not in process.log()
    events = stored_events(home.settings())
    assert [e.event_id for e in events if e.kind == "fall"] == [
        a["event_id"] for a in webhook.alerts
    ]
    assert [event.node_id for event in events if event.kind == "arrived"] == ["1", "2", "3"]


def unsent_alerts(home):
    return query(home, "SELECT seq FROM deliveries WHERE sent_ms IS NULL")


def query(home, sql):
    with closing(sqlite3.connect(home.path / "history.db")) as database:
        return database.execute(sql).fetchall()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kills", [5, pytest.param(60, marks=pytest.mark.slow)])
def test_kill_9_loses_nothing_that_was_seen(home, upstream, webhook, kills):
    rng, seen, acknowledged = random.Random(kills), set(), set()
    for number in range(kills):
        # Each life has its own server name, and so a fresh 256 nodes to fall.
        home.env["RUVIEW_SENSING_SERVER_URL"] = "off"
        home.configure(f'{webhook.rule()}[servers.s{number}]\nurl = "{upstream.url}"')
        nodes = itertools.cycle(range(256))
        upstream.stream(lambda nodes=nodes: edge_vitals(next(nodes), fall_detected=True), 0.01)
        with home.serve() as server:
            client = server.client()
            wait_for(lambda c=client: set(falls(c)) - seen)
            until = time.monotonic() + rng.uniform(0, 0.4)
            while time.monotonic() < until:
                seen.update(latest := falls(client))
                client.call("events.acknowledge", event_id=latest[-1])
                acknowledged.add(latest[-1])
            time.sleep(rng.uniform(0, 0.01))
            server.process.kill()
            server.process.wait()
        assert query(home, "PRAGMA integrity_check") == [("ok",)]
        stored = stored_events(home.settings(), kind="fall")
        seen.update(alert["event_id"] for alert in webhook.alerts)
        assert seen <= {fall.event_id for fall in stored}
        assert acknowledged <= {fall.event_id for fall in stored if fall.acknowledged}
        assert len({fall.node_id for fall in stored}) == len(stored)
        seen.update(fall.event_id for fall in stored)
    upstream.stream(None)
    with home.serve():
        wait_for(lambda: seen <= {alert["event_id"] for alert in webhook.alerts}, 300)


@pytest.mark.skipif(sys.platform != "linux", reason="it changes another process's limits")
def test_a_full_disk_is_reported_while_live_reads_and_alerts_go_on(home, upstream, webhook):
    home.configure(webhook.rule())
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        client, process = server.client(), psutil.Process(server.process.pid)
        client.call("events.list", wait_s=30)
        # With this limit, every write to a file fails.
        limits = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
        upstream.send(edge_vitals(1, fall_detected=True))
        (alert,) = wait_for(lambda: webhook.alerts)
        status = client.call("home.status")
        assert "history.db" in status["recording"]["problem"]
        assert [fall["event_id"] for fall in status["open_events"]] == [alert["event_id"]]
        assert client.call("presence.now", max_age_ms=60_000)["present"]
        with pytest.raises(ToolError) as refusal:
            client.call("events.list", kind="fall")
        assert refusal.value.code == "STORAGE_UNAVAILABLE"

        process.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert wait_for(lambda: falls(client)) == [alert["event_id"]]
        wait_for(lambda: not unsent_alerts(home))
        assert role(client) == "this_process"
        upstream.drop()  # the log is a file too, and goes on
        wait_for(lambda: "no link to the server" in server.process.log())
    assert len(webhook.alerts) == 1
