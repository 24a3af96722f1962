"""ntfy: what it is sent and, where `ntfy` is on the PATH, what the real server makes of it."""

import json
import shutil
import socket
import subprocess

import pytest

from ruview_actors.model.nodes import ALL_NODES
from tests.alerts.test_links import fetch, reachable
from tests.alerts.waiting import delivered
from tests.support.frames import edge_vitals
from tests.support.mosquitto import free_port
from tests.support.rig import open_rig
from tests.support.upstream import wait_for


async def test_an_incident_is_urgent_and_has_a_button(tmp_path, wall, webhook):
    config = f'[http]\npublic_url = "https://home.test"\n[[alerts]]\nntfy = "{webhook.url}/"\n'
    async with open_rig(tmp_path, wall, config) as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 1)
        (fall,) = rig.open_falls()
        await rig.history.acknowledge(fall.event_id, ALL_NODES, "ann", "")
        await delivered(rig, webhook, 2)
        assert rig.alerts.problems() == []  # although this server cannot clear
    alert, clear = webhook.alerts
    assert (alert["topic"], alert["priority"], alert["sequence_id"]) == ("hook", 5, fall.event_id)
    assert alert["actions"][0]["url"].startswith("https://home.test/acknowledge?t=")
    assert (clear["priority"], "actions" in clear) == (3, False)


@pytest.fixture
def ntfy(tmp_path):
    if (program := shutil.which("ntfy")) is None:
        pytest.skip("needs the ntfy server, such as conda-forge's")
    port, config = free_port(), tmp_path / "server.yml"
    config.write_text(f"listen-http: 127.0.0.1:{port}\n")

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "serve", "--config", config]) as process:
        try:
            wait_for(is_listening)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.slow
def test_the_real_server_shows_the_alert_and_clears_it(home, upstream, ntfy):
    def seen(count):
        lines = fetch("GET", f"{ntfy}/mum/json?poll=1").text.splitlines()
        return len(lines) >= count and list(map(json.loads, lines))

    rule = f'[[alerts]]\nname = "Ann"\nntfy = "{ntfy}/mum"\n'
    home.configure(f'{reachable(home)}[rooms."Baño"]\nnodes = [1]\n{rule}')
    with home.serve():
        upstream.send(edge_vitals(1, fall_detected=True))
        (alert,) = wait_for(lambda: seen(1))
        assert (alert["priority"], alert["title"]) == (5, "Possible fall")
        assert alert["message"].startswith("Possible fall in Baño at ")
        (button,) = alert["actions"]
        assert fetch(button["method"], button["url"]).status_code == 200
        _, told, cleared = wait_for(lambda: seen(3))
    assert told["message"].startswith("Acknowledged by Ann")
    assert (cleared["event"], cleared["sequence_id"]) == ("message_clear", alert["sequence_id"])
    assert home.run("alerts", "test").returncode == 0
    assert seen(4)[-1]["title"] == "Test alert"
