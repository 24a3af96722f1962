"""The link to a broker, against a real Mosquitto."""

import attrs
import pytest
import trio

from ruview_actors.settings.endpoints import Broker
from tests.sensing.rig import open_sensing, settings_in
from tests.support.frames import edge_vitals, entity_topic, simulated_update, stamped
from tests.support.mosquitto import Mosquitto, free_port
from tests.support.upstream import FakeUpstream, until


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


async def connected(rig, name=""):
    await until(lambda: (link := rig.link("broker", name)) and link.state == "connected")


async def failure(rig):
    return await until(lambda: (link := rig.link("broker")) and link.last_error)


def report(broker, presence="ON", **where):
    broker.publish(entity_topic("presence", **where), presence)
    broker.publish(entity_topic("heart_rate", **where), stamped(bpm=61))


async def heard(rig, broker, presence, node_id="1", **where):
    def arrived():
        report(broker, presence, **where)
        return (now := rig.fresh(node_id)) and now.present == (presence == "ON")

    await until(arrived)


async def drain(rig, broker):
    """Returns once all that was published before has been through ingest."""
    broker.publish("ruview/marker/bfld/scan_result", {"presence": True})
    await until(lambda: rig.node("marker"))
    await trio.testing.wait_all_tasks_blocked()


@pytest.mark.parametrize("tls", [False, True])
async def test_a_password_tls_and_a_restart(tmp_path, caplog, tls):
    with Mosquitto(tmp_path, password="p@ss/word", tls=tls) as broker:
        config = f"[mqtt]\nurl = \"x\"\nca_file = '{broker.ca_file}'" if tls else ""
        async with open_sensing(settings_in(tmp_path, config, broker=broker.url)) as rig:
            await heard(rig, broker, "ON")
            broker.stop()
            await until(lambda: rig.link("broker").state == "reconnecting")
            broker.start()
            await heard(rig, broker, "OFF")
            assert "word" not in repr(rig.link("broker")) + caplog.text


async def test_every_message_of_a_burst_gets_through_tls(tmp_path):
    with Mosquitto(tmp_path, tls=True) as broker:
        for number in range(200):
            broker.publish(entity_topic("presence", number), "ON", retain=True)
        config = f"[mqtt]\nurl = 'x'\nca_file = '{broker.ca_file}'"
        async with open_sensing(settings_in(tmp_path, config, broker=broker.url)) as rig:
            await until(lambda: rig.cache.counts["mqtt_messages"] == 200)
            assert not rig.cache.nodes


@pytest.mark.parametrize(
    ("options", "url", "reason"),
    [
        ({"password": "right"}, "mqtt://ruview:wrong@", "refused the login"),
        ({"tls": True}, "mqtts://", "not trusted"),
        ({"tls": True}, "mqtt://", "closed|does not speak"),
        ({}, "mqtts://", "TLS|reset|in time"),
    ],
)
async def test_a_failure_is_named(tmp_path, options, url, reason):
    with Mosquitto(tmp_path, **options) as broker:
        settings = settings_in(tmp_path, broker=f"{url}127.0.0.1:{broker.port}")
        async with open_sensing(settings) as rig:
            error = await failure(rig)
            assert any(words in error for words in reason.split("|"))


async def test_a_frozen_broker_is_noticed_and_rejoined(tmp_path, broker):
    async with open_sensing(settings_in(tmp_path, broker=broker.url)) as rig:
        await heard(rig, broker, "ON")
        broker.freeze()
        await failure(rig)
        assert not rig.fresh()
        broker.thaw()
        await heard(rig, broker, "OFF")


async def test_an_absent_default_broker_is_not_worth_a_word(tmp_path, caplog):
    absent = Broker("", "127.0.0.1", free_port(), optional=True)
    async with open_sensing(attrs.evolve(settings_in(tmp_path), brokers=(absent,))) as rig:
        await failure(rig)
    assert not caplog.text


async def test_bad_payloads_are_counted_and_the_link_is_kept(tmp_path, broker):
    async with open_sensing(settings_in(tmp_path, broker=broker.url)) as rig:
        await connected(rig)
        for payload in (b"\xff", "{", "ON" + " " * (2 << 20)):
            broker.publish(entity_topic("presence"), payload)
        await drain(rig, broker)
        assert (rig.cache.counts["malformed"], rig.link("broker").last_error) == (3, None)


async def test_a_scan_without_a_risk_is_finished_by_time(tmp_path, broker):
    async with open_sensing(settings_in(tmp_path, broker=broker.url)) as rig:
        await connected(rig)
        broker.publish("ruview/seed/bfld/presence/state", "true")
        assert (await until(lambda: rig.node("seed"))).bfld.privacy_class == 3


async def test_named_brokers_have_their_own_prefix_ids_and_fate(tmp_path, broker):
    config = f'brokers.barn = {{url = "{broker.url}", prefix = "farm/ha"}}\n'
    config += f'brokers.shed = {{url = "127.0.0.1:{free_port()}"}}'
    async with open_sensing(settings_in(tmp_path, config)) as rig:
        await connected(rig, "barn")
        report(broker, node=2)
        await heard(rig, broker, "ON", "barn.1", prefix="farm/ha")
        assert list(rig.cache.nodes) == ["barn.1"]


async def test_the_websocket_wins_and_mqtt_takes_over_when_it_is_gone(tmp_path, broker):
    with FakeUpstream() as upstream:
        upstream.send(edge_vitals(presence=False))
        settings = settings_in(tmp_path, server=upstream.url, broker=broker.url)
        async with open_sensing(settings) as rig:
            await connected(rig)
            await until(lambda: rig.node() and not rig.fresh())
            before = rig.node().heard
            report(broker)
            broker.publish(entity_topic("room_active"), "ON")
            await drain(rig, broker)
            assert rig.node().heard is before
            upstream.stop()
            await heard(rig, broker, "ON")


async def test_mqtt_is_distrusted_from_the_moment_a_server_starts_simulating(tmp_path, broker):
    with FakeUpstream() as upstream:
        upstream.stop()
        settings = settings_in(tmp_path, server=upstream.url, broker=broker.url)
        async with open_sensing(settings) as rig:
            await connected(rig)
            await until(lambda: rig.link().last_error)
            upstream.send(simulated_update())
            upstream.start()
            report(broker)
            await drain(rig, broker)
            assert set(rig.cache.nodes) == {"sim-1", "marker"}
            assert rig.cache.counts["distrusted"] == 2
