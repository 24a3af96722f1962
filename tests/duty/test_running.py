"""Readiness, the heartbeat, and config.toml followed live."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio

from ruview_actors.history.store import Store
from ruview_actors.model.errors import SetupError
from ruview_actors.model.nodes import ALL_NODES
from tests.duty.asking import alerted, fall, grant_all, hears, is_ready, wait_until_sent
from tests.support.frames import edge_vitals
from tests.support.rig import open_rig
from tests.support.upstream import until, wait_for


@pytest.fixture
def monitor():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.beats += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.beats, server.body = 0, b"OK"
        server.config = f'[heartbeat]\nurl = "http://127.0.0.1:{server.server_port}/key"\n'
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_ready_only_while_a_fall_would_be_noticed_and_sent(home, upstream, webhook, monitor):
    home.configure(f"{webhook.rule()}{monitor.config}every_s = 0.1")
    with home.serve() as server:
        upstream.wait_connected()
        assert (is_ready(server), monitor.beats) == (False, 0)
        upstream.stream(lambda: edge_vitals(1))
        wait_for(lambda: is_ready(server) and monitor.beats > 2)
        home.pause()
        wait_for(lambda: not is_ready(server))
        beats = monitor.beats
        home.run("token", "list")
        assert monitor.beats <= beats + 1
        home.pause(False)
        wait_for(lambda: is_ready(server))
        webhook.status = 500
        upstream.send(fall())
        wait_for(lambda: not is_ready(server))
        webhook.status = 200
        wait_for(lambda: is_ready(server))
        upstream.stream(None)
        wait_for(lambda: not is_ready(server))


async def test_a_heartbeat_that_is_refused_in_its_body_is_reported(home, upstream, monitor):
    home.configure(monitor.config)
    monitor.body = b"OK (not found)"
    upstream.stream(lambda: edge_vitals(1))
    async with home.open_bridge() as bridge:
        assert "not found" in await until(lambda: bridge.readiness.heartbeat.problem)


async def test_the_first_start_after_an_outage_says_how_long_it_was(tmp_path, wall, caplog):
    for _ in range(2):
        async with open_rig(tmp_path, wall) as rig:
            await rig.settle()
        wall.jump(7800)
    assert caplog.text.count("the home went unwatched") == 1
    assert "unwatched for 2 h 10 min, from 2027-01-10T12:00" in caplog.text


def test_edits_are_followed_and_a_broken_one_changes_nothing(home, upstream, webhook):
    grant_all(home)
    upstream.stream(lambda: [edge_vitals(1), edge_vitals(2)])
    good = f'{webhook.rule()}[rooms.Hall]\nnodes = ["01, 2"]\n'

    def rooms(server):
        return [room["room"] for room in server.client().call("home.status")["rooms"]]

    with home.serve() as server:
        wait_for(lambda: hears(server.client(), 2))
        home.configure(good)
        wait_for(lambda: rooms(server) == ["Hall"])
        home.configure(good.replace("]\nnodes", "\nnodes"))
        wait_for((home.path / "last-good-config.toml").exists)
        wait_for(lambda: "config.toml is broken" in server.process.log())
        upstream.send(fall())
        wait_for(lambda: alerted(webhook))
    with home.serve() as server:
        assert rooms(server) == ["Hall"]
        wait_for(lambda: "config.toml is broken" in server.process.log())
        assert "is broken" in server.client().call("home.status")["config_problem"]
        assert home.run("doctor").returncode
        home.configure(good.replace("Hall", "Den") + "[limits]\nrate = 500")
        wait_for(lambda: rooms(server) == ["Den"] and "restart: limits" in server.process.log())
        wait_until_sent(home, 1)
    assert [alert["room"] for alert in alerted(webhook)] == ["Hall"]
    assert not (home.path / "last-good-config.toml").exists()


def test_failed_logins_are_counted(home):
    home.token("carer")
    with home.serve() as server:
        for token in (None, "wrong", "wrong", "also wrong"):
            assert server.client(token).http(body={"method": "x"}).status == 401
    rows = map(json.loads, home.run("audit", "--agent", "(unknown)", "--json").stdout.splitlines())
    counts = Counter(reason for row in rows for reason in [row["reason"]] * row["count"])
    assert counts == {"no token": 1, "token not accepted": 3}


async def test_one_agents_many_questions_hold_up_no_other(home, upstream, nursery):
    grant_all(home)
    gate, asked = threading.Semaphore(0), []
    async with home.open_bridge() as bridge:
        upstream.send(fall())
        (event,) = await until(lambda: list(bridge.history.open_incidents(ALL_NODES)[0]))
        async with trio.open_nursery() as flood:
            for _ in range(50):
                flood.start_soon(
                    bridge.history.use, lambda _: asked.append(gate.acquire()), "flood"
                )
            await bridge.call("events.acknowledge", {"event_id": event.event_id})
            gate.release(2)
            await bridge.history.use(Store.node_ids, "carer")
            assert len(asked) <= 2
            gate.release(48)


@pytest.mark.parametrize("nodes", ['["1, 2"]', '["01", "002"]', '["1 2"]', '["1;2,"]', "[1, 2]"])
def test_a_rooms_nodes_as_people_type_them(home, nodes):
    home.configure(f"[rooms.Hall]\nnodes = {nodes}")
    assert home.settings().layout.rooms["Hall"].nodes == ("1", "2")


@pytest.mark.parametrize("password", ["a#b", "a/b?c", "a@b:c", "a b[", "100%"])
def test_a_brokers_password_may_hold_anything(home, password):
    home.env["RUVIEW_MQTT_URL"] = f"mqtt://me:{password}@127.0.0.1:1884"
    (broker,) = home.settings().brokers
    assert (broker.host, broker.port, broker.password) == ("127.0.0.1", 1884, password)


@pytest.mark.parametrize("name", ["missing.pem", "config.toml", "."])
def test_certificates_that_cannot_be_used_name_their_variable(home, name):
    home.configure("")
    home.env["SSL_CERT_FILE"] = str(home.path / name)
    with pytest.raises(SetupError, match="SSL_CERT_FILE"):
        home.settings()
