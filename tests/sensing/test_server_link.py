"""The link to a sensing server, over real sockets."""

import logging
import ssl
import time

import attrs
import pytest
import trio
import trustme

from ruview_actors.network.failures import LinkError
from ruview_actors.sensing.links import websocket
from ruview_actors.sensing.links.reconnect import BACKOFF
from ruview_actors.settings.endpoints import Server
from tests.sensing.rig import open_sensing, settings_in
from tests.support.frames import edge_vitals, sensing_update
from tests.support.upstream import FakeUpstream, until


def error_of(rig, name=""):
    return (link := rig.link(name=name)) and link.last_error


async def test_with_no_upstream_the_tree_idles(tmp_path):
    async with open_sensing(settings_in(tmp_path)) as rig:
        assert rig.tree.snapshot().children[1].running
        assert not rig.cache.upstreams


async def test_garbage_is_counted_and_the_link_is_kept(tmp_path, upstream):
    upstream.send("{", b"\xff\x00", {"type": "edge_vitals"}, {"type": "novel"}, edge_vitals())
    async with open_sensing(settings_in(tmp_path, server=upstream.url)) as rig:
        await until(rig.node)
        assert rig.cache.counts == {"frames": 5, "malformed": 3, "ignored": 1}
        assert upstream.connections == 1


@pytest.mark.parametrize(
    ("fault", "cure", "reason"),
    [
        (lambda up: up.drop(), None, "closed"),
        (lambda up: up.stop(), "start", "refused"),
        (lambda up: up.freeze(), "thaw", "stopped answering"),
        (lambda up: up.send("x" * (2 << 20)), None, "over 1 MiB"),
        (lambda up: up.send_raw(b"\xff" * 64), None, "closed"),
    ],
    ids=["dropped", "killed", "frozen", "oversized", "not-websocket"],
)
async def test_the_link_recovers_without_a_restart(tmp_path, upstream, fault, cure, reason):
    upstream.stream(sensing_update)
    async with open_sensing(settings_in(tmp_path, server=upstream.url)) as rig:
        await until(rig.fresh)
        fault(upstream)
        await until(lambda: reason in (error_of(rig) or ""))
        if cure:
            assert rig.link().state == "reconnecting"
            await until(lambda: not rig.fresh())
            getattr(upstream, cure)()
        upstream.stream(lambda: sensing_update(1, "absent"))
        await until(lambda: rig.fresh() and not rig.fresh().present)
        assert rig.link().state == "connected"


async def test_a_quiet_server_that_answers_pings_is_kept(tmp_path, upstream, monkeypatch):
    monkeypatch.setattr("ruview_actors.sensing.links.messages.IDLE_S", 0.02)
    async with open_sensing(settings_in(tmp_path, server=upstream.url)) as rig:
        await until(lambda: upstream.pings >= 5)
        assert (upstream.connections, rig.link().last_error) == (1, None)


async def test_a_flood_loses_no_fall(tmp_path, upstream):
    upstream.send(*(edge_vitals(i % 3, fall_detected=i % 30 == 1) for i in range(9000)))
    async with open_sensing(settings_in(tmp_path, server=upstream.url)) as rig:
        await until(lambda: rig.falls() == 300)


@pytest.mark.parametrize(("status", "remedy"), [(401, "RUVIEW_API_TOKEN"), (421, "--allowed-host")])
async def test_a_refusal_names_its_remedy_in_our_own_words(
    tmp_path, upstream, caplog, status, remedy
):
    caplog.set_level(logging.INFO)
    upstream.refuse_with = status
    settings = settings_in(tmp_path, server=upstream.url, RUVIEW_API_TOKEN="hunter2")
    async with open_sensing(settings) as rig:
        await until(lambda: len(upstream.requests) >= 3)
        assert remedy in error_of(rig)
        assert rig.link().state == "connecting"
    assert caplog.text.count(remedy) == 1
    assert "HomeNet" not in caplog.text
    assert "hunter2" not in caplog.text


async def test_each_server_has_its_own_token_ids_and_fate(tmp_path):
    with FakeUpstream("one") as house, FakeUpstream("two") as barn:
        config = f'servers.house = {{url = "{house.url}", token = "one"}}\n'
        config += f'servers.barn = {{url = "{barn.url}", token = "two"}}'
        house.stream(edge_vitals)
        barn.stream(lambda: edge_vitals(presence=False))
        async with open_sensing(settings_in(tmp_path, config)) as rig:
            await until(lambda: rig.fresh("house.1") and rig.fresh("barn.1"))
            barn.stop()
            await until(lambda: not rig.fresh("barn.1") and rig.fresh("house.1"))
            assert (rig.node("house.1").presence.present, house.connections) == (True, 1)
        assert {headers["authorization"] for _, headers in house.requests} == {"Bearer one"}


async def test_discovery_gives_the_token_only_to_what_answers_as_ruview(tmp_path):
    with FakeUpstream() as stranger, FakeUpstream("secret") as ruview, FakeUpstream() as gone:
        gone.stop()
        stranger.rest["/health"] = {"status": "ok"}
        ruview.send(edge_vitals())
        server = Server("", (gone.url, stranger.url, ruview.url), "secret")
        async with open_sensing(attrs.evolve(settings_in(tmp_path), servers=(server,))) as rig:
            await until(rig.node)
            assert rig.link().address == ruview.url
        assert {(p, h.get("authorization")) for p, h in stranger.requests} == {("/health", None)}


async def test_rest_adds_nodes_but_never_freshness(tmp_path, upstream):
    row = {"node_id": 7, "status": "active", "last_seen_ms": 12, "rssi_dbm": -60.0}
    upstream.rest["/api/v1/nodes"] = {"nodes": [row]}
    upstream.rest["/api/v1/status"] = {"source": "wifi:HomeNet"}
    async with open_sensing(settings_in(tmp_path, server=upstream.url)) as rig:
        node = await until(lambda: rig.node("7"))
        assert (node.listing.rssi, node.heard, rig.link().source) == (-60, None, "wifi")


async def test_a_jump_of_our_wall_clock_does_not_touch_ages(tmp_path, upstream, monkeypatch):
    upstream.stream(edge_vitals)
    real = time.time
    async with open_sensing(settings_in(tmp_path, server=upstream.url)) as rig:
        for jump_s in (86_400, -86_400):
            monkeypatch.setattr(time, "time", lambda jump_s=jump_s: real() + jump_s)
            await until(
                lambda: (now := rig.fresh()) and abs(now.timestamp_ms / 1000 - time.time()) < 60
            )
        upstream.stream(None)
        await until(lambda: not rig.fresh())


async def test_a_killed_link_comes_back(tmp_path, upstream):
    async with open_sensing(settings_in(tmp_path, server=upstream.url)) as rig:
        await until(lambda: upstream.clients)
        rig.tree.kill("sensing/server")
        await until(lambda: upstream.connections == 2 and rig.link().state == "connected")
        rig.crashes.clear()


@pytest.mark.parametrize("trusted", [True, False])
async def test_tls_is_verified(monkeypatch, trusted):
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    context = ssl.create_default_context()
    if trusted:
        authority.configure_trust(context)
    monkeypatch.setattr(websocket, "_tls_context", lambda: context)
    with FakeUpstream(tls=serving) as upstream:
        upstream.send("hello")
        try:
            async with websocket.open_messages(upstream.url, None) as messages:
                outcome = await anext(messages)
        except LinkError as error:
            outcome = str(error)
    assert ("hello" if trusted else "not trusted") in outcome


@pytest.mark.parametrize("greeting", [b"SSH-2.0-x\r\n\r\n", b"", b"HTTP/1.1 101 x\r\n\r\n"])
async def test_a_peer_that_is_no_websocket_is_a_link_error(nursery, greeting):
    async def greet(stream):
        await stream.receive_some()
        await stream.send_all(greeting)

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    nursery.start_soon(trio.serve_listeners, greet, listeners)
    with pytest.raises(LinkError):
        async with websocket.open_messages(
            f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}", None
        ):
            pass


def test_back_off_is_capped_and_jittered_however_long_the_outage():
    delays = {BACKOFF.delay(10**6) for _ in range(20)}
    assert len(delays) > 1
    assert BACKOFF.max_s / 2 <= min(delays) <= max(delays) <= BACKOFF.max_s
