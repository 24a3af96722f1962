"""The official TypeScript clients accept our answers and receive events, on each transport."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.interop.programs import CLIENTS
from tests.support.home import COMMAND

DRIVER = Path(__file__).with_name("typescript_client.mjs")


@pytest.fixture(scope="module")
def served(node, household):
    home = household.home("agent")
    token = home.token("agent")
    with home.serve("--legacy-sse") as server:
        yield {"url": server.base_url, "token": token}


@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
@pytest.mark.parametrize("client", ["sdk1", "client2-legacy", "client2-modern"])
def test_a_client_receives_events(node, household, served, client, transport):
    node_id, (program, *arguments) = household.new_node(), COMMAND
    job = served | {
        "packages": str(CLIENTS),
        "client": client,
        "transport": transport,
        "node_id": node_id,
        "command": {"command": program, "args": [*arguments, "stdio"]},
    }
    environment = household.home("local").env
    job["command"]["env"] = {k: v for k, v in environment.items() if k.startswith("RUVIEW_")}
    with subprocess.Popen([node, DRIVER, json.dumps(job)], stdout=subprocess.PIPE) as driver:
        try:
            assert driver.stdout.readline().strip() == b"ready"
            household.fall(node_id)
            seen = json.loads(driver.stdout.readline())
            assert driver.wait(60) == 0
        finally:
            driver.kill()

    assert seen["errors"] == []
    assert seen["stale"]["reason"] == "stale"
    assert node_id in [answer["node_id"] for answer in seen["fleet"]["nodes"]]
    assert seen["refused"]["isError"]
    assert seen["updated"]["uri"] == f"ruview://nodes/{node_id}/vitals/latest"
    assert seen["polled"]["node_id"] == node_id
    if client != "client2-modern":
        assert seen["logged"]["data"] == seen["polled"]
