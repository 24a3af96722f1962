import pytest
import trio

from ruview_actors import LinkMessage, PoseMessage, ReadingMessage, SensingClient
from ruview_actors.sensing.client import MAX_WAITING
from tests.support.frames import edge_vitals, sensing_update, simulated_update
from tests.support.upstream import until

CONNECTED = LinkMessage(connected=True, reason=None)


async def take(client, count):
    with trio.fail_after(60):
        return [await anext(client) for _ in range(count)]


async def test_it_yields_only_news_and_no_rate_from_an_empty_room(upstream):
    update = sensing_update(2)
    upstream.send(
        edge_vitals(1), update, update, "junk", edge_vitals(1, presence=False, n_persons=4)
    )
    upstream.send(simulated_update())
    async with SensingClient(upstream.url) as client:
        link, edge, csi, pose, empty, simulated = await take(client, 6)
    assert link == CONNECTED
    assert (edge.node_id, edge.present, edge.heartrate_bpm, edge.simulated) == (
        "1",
        True,
        72.5,
        False,
    )
    assert (csi.node_id, csi.source) == ("2", "csi")
    assert isinstance(pose, PoseMessage)
    assert (len(pose.persons[0].keypoints), pose.persons[0].origin) == (17, "template")
    assert (empty.present, empty.n_persons, empty.breathing_rate_bpm) == (False, 0, None)
    assert (simulated.node_id, simulated.simulated) == ("sim-1", True)


async def test_it_reports_an_outage_and_carries_on(upstream):
    async with SensingClient(upstream.url) as client:
        await until(lambda: upstream.clients)
        upstream.drop()
        upstream.send(edge_vitals(3))
        _, lost, back, reading = await take(client, 4)
    assert (lost.connected, lost.reason) == (False, "the server closed the connection")
    assert (back, reading.node_id) == (CONNECTED, "3")


async def test_it_opens_while_the_server_is_down_and_connects_when_it_is_back(upstream):
    upstream.refuse_with = 503
    async with SensingClient(upstream.url) as client:
        (down,) = await take(client, 1)
        upstream.refuse_with = None
        upstream.stream(edge_vitals)
        up, reading = await take(client, 2)
    assert (down.connected, "503" in down.reason) == (False, True)
    assert (up, reading.node_id) == (CONNECTED, "1")


async def test_a_slow_reader_loses_old_readings_but_no_fall(upstream):
    upstream.send(edge_vitals(1, fall_detected=True), *[edge_vitals(2)] * (MAX_WAITING + 10))
    async with SensingClient(upstream.url) as client:
        await until(lambda: client.dropped == 10)
        link, fall, reading = await take(client, 3)
    assert (link, fall.fall_detected, reading.node_id) == (CONNECTED, True, "2")


async def test_the_configured_token_goes_only_to_the_configured_server(home, upstream, monkeypatch):
    upstream.token = home.env["RUVIEW_API_TOKEN"] = "secret"
    monkeypatch.setattr("os.environ", home.env)
    async with SensingClient(upstream.url) as client:
        assert "401" in (await anext(client)).reason
    upstream.stream(edge_vitals)
    async with SensingClient() as client:
        assert isinstance((await take(client, 2))[1], ReadingMessage)


async def test_an_error_in_the_block_comes_out_as_it_is_and_closes_the_link(upstream):
    client = SensingClient(upstream.url)
    with pytest.raises(KeyError):
        async with client:
            raise KeyError
    await until(lambda: upstream.connections and not upstream.clients)
    with pytest.raises(RuntimeError, match="async with"):
        aiter(client)
