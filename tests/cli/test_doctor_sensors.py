"""What `doctor` says of real hardware, of each room and of Home Assistant."""

import time

import pytest
import trio

from ruview_actors.cli.diagnosis.checkup import diagnose
from ruview_actors.cli.diagnosis.rooms import check_rooms, read_saved
from ruview_actors.demo.firmware import Firmware
from tests.support.frames import edge_vitals
from tests.support.home_assistant import FakeHomeAssistant, sensor_tables
from tests.support.mosquitto import free_port
from tests.support.rig import open_rig


async def findings(home, seconds=1):
    """What is said under each code, with its fixes."""
    said = {}
    for each in await diagnose(home.settings(), seconds, ()):
        said[each.code] = f"{said.get(each.code, '')}{each.status} {each.message} {each.fix}\n"
    return said


async def test_silence_is_first_blamed_on_the_servers_udp_address(home, upstream):
    fix = (await findings(home))["no_readings"]
    assert fix.index("RUVIEW_UDP_BIND") < fix.index("power")


async def test_calibration_advice_does_not_stop_the_server(home, upstream):
    withheld = {"breathing_rate_bpm": None, "heartrate_bpm": None}
    upstream.stream(
        lambda: edge_vitals(**withheld, abstention_reason="explicit_calibration_required")
    )
    advice = (await findings(home))["vitals_withheld"]
    assert "--calibrate" not in advice
    assert "expires" in advice


async def test_the_python_server_is_live(home, upstream):
    frame = {"type": "sensing_update", "source": "macos_wifi", "nodes": [{"node_id": 1}]}
    upstream.stream(
        lambda: frame | {"timestamp": time.time(), "classification": {"presence": True}}
    )
    said = await findings(home)
    assert "node 1" in said["stream_live"]
    assert not any(text.startswith(("problem", "warning")) for text in said.values())


@pytest.mark.parametrize(("heard", "shared"), [(1, True), (2, False)])
async def test_boards_that_may_share_the_default_id(home, upstream, heard, shared):
    home.configure('[rooms.Hall]\nnodes = ["0", "1", "2"]')
    upstream.stream(lambda: edge_vitals(heard))
    assert ("share an id" in (await findings(home))["node_never_heard"]) is shared


async def test_each_room_says_what_it_can_tell(home, upstream):
    node = Firmware(1)
    upstream.stream(lambda: [node.packet(), edge_vitals(2, heartrate_bpm=0, breathing_rate_bpm=0)])
    home.configure('[rooms.Hall]\nnodes = ["1"]\n[rooms.Bed]\nnodes = ["2"]')
    said = await findings(home)
    assert "Hall: can tell presence, rates; not stillness, falls" in said["room_abilities"]
    assert "Bed: can tell presence, stillness; not rates, falls" in said["room_abilities"]
    assert "default firmware" in said["no_falls"]


async def test_a_node_that_was_never_quiet_is_named_from_what_was_saved(
    tmp_path, wall, monkeypatch
):
    monkeypatch.setattr("ruview_actors.household.signs.RESTLESS_AFTER_S", 600)
    async with open_rig(tmp_path, wall, '[rooms.Hall]\nnodes = ["1"]') as rig:
        rig.feed("1", motion=False, fall=True)
        await rig.run(700, lambda: rig.feed("1", motion=True), step=2.5)
        await rig.settle()
        snapshot = rig.bridge.household.snapshot(trio.current_time())
        assert snapshot.nodes["1"].fault == "never_quiet"
    said = {f.code: f.message for f in check_rooms(rig.settings, read_saved(rig.settings), {})}
    assert "Hall: node 1 was never quiet" in said["never_quiet"]
    assert said["room_abilities"] == "Hall: can tell presence, stillness, falls; not rates"


async def test_each_entity_is_checked_and_unused_ones_are_offered(home):
    with FakeHomeAssistant() as hass:
        hass.set("hall", "off")
        hass.set("flat", "unavailable")
        hass.set("sensor.lux", "42")
        hass.set("kitchen_motion", "off", device_class="motion")
        hass.set("event.sos_button", "unknown")
        hass.set("washing_done", "on", device_class="running")
        hass.set("renamed", "on", device_class="occupancy", published_by="ruview-actors")
        tables = sensor_tables(
            hall="motion", flat="door", kitchen_moton="motion", lux=("sensor.lux", "motion")
        )
        home.configure(hass.table() + tables)
        said = await findings(home)
        assert "from hall " in said["entities_usable"]
        assert "Did you mean binary_sensor.kitchen_motion?" in said["entity_missing"]
        assert "binary_sensor.flat" in said["entity_unavailable"]
        assert "sensor.lux" in said["entity_unusable"]
        offered = "binary_sensor.kitchen_motion (motion), event.sos_button (fall) None\n"
        assert said["entities_unused"].endswith(f": {offered}")
        assert "node_never_heard" not in said
        home.configure(hass.table("wrong-secret") + tables)
        assert "wrong-secret" not in (await findings(home))["home_assistant_token"]
    assert "refused" in (await findings(home))["home_assistant_unreachable"]
    home.configure(tables)
    assert "home_assistant_missing" in await findings(home)


async def test_a_home_of_sensors_alone_needs_no_ruview(home, monkeypatch):
    unused = tuple(f"http://127.0.0.1:{free_port()}" for _ in range(2))
    monkeypatch.setattr("ruview_actors.settings.endpoints._USUAL_URLS", unused)
    del home.env["RUVIEW_SENSING_SERVER_URL"]
    with FakeHomeAssistant() as hass:
        hass.set("hall", "off")
        home.configure(hass.table() + sensor_tables(hall="motion"))
        assert not any(text.startswith("problem") for text in (await findings(home)).values())
