"""The files in examples/ do what they say, in a real `serve` and `stdio`."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.frames import edge_vitals
from tests.support.home import ROOT
from tests.support.upstream import wait_for

EXAMPLES = ROOT / "examples"
ROOMS = 'history.departure_hold_s = 0.2\nrooms.office.nodes = ["1"]\nrooms.hall.nodes = ["2"]\n'


def install(home, *modules):
    shutil.copytree(EXAMPLES, home.path / "plugins")
    home.configure(f"{ROOMS}plugins.modules = {json.dumps(modules)}")


def office(upstream, occupied):
    upstream.stream(lambda: edge_vitals(1, presence=occupied, motion=False))


def test_the_tool_is_listed_and_answers_over_http_and_stdio(home, upstream):
    install(home, "free_rooms")
    office(upstream, False)

    def check(client):
        (listed,) = (t for t in client.rpc("tools/list")["tools"] if "free" in t["name"])
        assert listed["inputSchema"]["properties"]["minutes"]["minimum"] == 0
        assert "may be in use" in listed["description"]
        wanted = {"free": ["office"], "unknown": ["hall"], "simulated": False}
        wait_for(lambda: client.call("rooms.free", minutes=0) == wanted)
        assert client.call("rooms.free")["free"] == []

    with home.stdio() as client:
        check(client)
    with home.serve() as server:
        check(server.client())
        with home.stdio("--tools", "rooms.*") as client:
            check(client)
        assert '"free"' in home.run("call", "rooms.free", "minutes=10").stdout


def test_connect_allows_a_plugins_tool(home, tmp_path):
    install(home, "free_rooms")
    done = home.run("connect", "claude-code", "--tools", "rooms.*", "--output", tmp_path / "a.json")
    assert done.stdout.split()[-1] == "mcp__ruview__ruview_rooms_free"


def test_the_actor_logs_arrivals_beside_a_plugin_that_cannot_be_imported(home, upstream):
    install(home, "broken", "absent", "arrivals")
    (home.path / "plugins" / "broken.py").write_text("\nimport sys\nsys.exit('no key')")
    home.grant("arrivals", "events")
    log = home.path / "arrivals.log"
    with home.serve() as server:
        office(upstream, False)
        wait_for(log.exists)
        assert server.client().call("home.wait", state="empty", room="office")["met"]
        office(upstream, True)
        wait_for(lambda: log.read_text().endswith(" office\n"))
        broken, absent = (line for line in server.process.log().splitlines() if "error" in line)
    assert "plugin 'broken' is left out: SystemExit: no key" in broken
    assert "broken.py, line 3" in broken
    assert "No module named 'absent'" in absent


@pytest.mark.parametrize("paused", [False, True])
def test_the_hook_holds_a_job_until_the_office_is_empty_and_blocks_it_in_doubt(
    home, upstream, paused
):
    settings = json.loads((EXAMPLES / "claude-code-settings.json").read_text())
    (hook,) = settings["hooks"]["PreToolUse"][0]["hooks"]
    script = f'ruview_actors() {{ "{sys.executable}" -m ruview_actors "$@"; }}; '
    script += hook["command"].replace("ruview-actors", "ruview_actors").replace(" 5m", " 0.5")
    script = script.replace("55m", "50")
    home.configure(ROOMS)
    home.pause(paused)
    office(upstream, True)
    with home.serve() as server:
        environment = home.env | {"RUVIEW_MCP_URL": server.url}
        with subprocess.Popen(
            ["sh", "-c", script], env=environment, stdin=subprocess.DEVNULL
        ) as job:
            if not paused:
                wait_for(lambda: "home.wait" in home.run("audit").stdout)
                assert job.poll() is None
                office(upstream, False)
            assert job.wait(60) == (2 if paused else 0)
