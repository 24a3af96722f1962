"""What can be checked of the unit, the image and the Compose file without running them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.home import ROOT

DEPLOY = ROOT / "deploy"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    unit = (DEPLOY / "ruview-actors.service").read_text()
    file = tmp_path / "ruview-actors.service"
    file.write_text(unit.replace("/opt/ruview-actors/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", file], capture_output=True, text=True)
    assert (done.returncode, file.name in done.stderr) == (0, False), done.stderr


def test_the_images_command_needs_a_token_and_its_health_check_follows_the_server(home):
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    command = json.loads(re.search(r"^CMD (.+)", dockerfile, re.M)[1])
    assert "no token exists" in home.run(*command).stderr

    _, *check = json.loads(re.search(r"^HEALTHCHECK CMD (.+)", dockerfile, re.M)[1])
    home.token("carer")
    with home.serve() as server:
        check = [sys.executable, *(word.replace("3100", str(server.port)) for word in check)]
        assert subprocess.run(check, env={}, capture_output=True).returncode == 0
    assert subprocess.run(check, env={}, capture_output=True).returncode == 1


def test_compose_opens_only_the_nodes_port_to_the_network(home):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port for port in ports if not port.startswith("127.0.0.1:")] == ["5005:5005/udp"]
    home.env |= services["bridge"]["environment"]
    settings = home.settings()
    port = settings.servers[0].urls[0].rpartition(":")[2]
    assert f"--http-port={port}" in services["sensing-server"]["command"]
    assert str(settings.brokers[0].port) in services["mosquitto"]["command"]


def test_compose_pins_a_sensing_server_that_hears_the_nodes():
    server = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["sensing-server"]
    assert re.search(r":v\d", server["image"])
    assert server["environment"]["RUVIEW_UDP_BIND"] == "0.0.0.0"
    assert "192.168.0.0/16" in server["environment"]["RUVIEW_UDP_ALLOW"]


def test_the_replicas_file_holds_no_password_and_opens_only_tls():
    services = yaml.safe_load((DEPLOY / "replicas.yaml").read_text())["services"]
    assert [port for each in services.values() for port in each.get("ports", ())] == ["443:443"]
    asked = services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert asked.startswith("${POSTGRES_PASSWORD:?")
    proxied = re.findall(r"server 127.0.0.1:(\d+)", (DEPLOY / "nginx.conf").read_text())
    for bridge, port in zip((services["one"], services["two"]), proxied, strict=True):
        assert bridge["command"] == ["serve", "--port", port]
        assert bridge["environment"]["PGPASSWORD"] == asked
        assert bridge["environment"]["RUVIEW_DATABASE_URL"].count(":") == 1
