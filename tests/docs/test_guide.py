"""The guide's own commands, in its order. Those for `sudo` are not run, but `serve` stands in."""

import re
import shlex
from contextlib import ExitStack

from tests.support.frames import edge_vitals
from tests.support.home import ROOT
from tests.support.mosquitto import free_port

GUIDE = (ROOT / "docs" / "guide.md").read_text(encoding="utf-8")
LINES = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.S)).splitlines()


def test_the_guide_leads_to_an_acknowledged_drill_and_a_first_answer(
    home, upstream, webhook, tmp_path
):
    upstream.stream(edge_vitals)
    upstream.rest["/api/v1/nodes"] = {
        "nodes": [{"node_id": 1, "status": "active", "last_seen_ms": 5}]
    }
    home.env["RVAGENT_HTTP_PORT"] = str(free_port())
    typed = {
        "init": ["", "Kitchen", "", "", "", "", webhook.url, "https://pi.example.net", "", "", "y"],
        "restore": ["y"],
    }
    more = {"init": ["--home-assistant", "off", "--listen", "2"]}  # it must search nowhere else
    said = {}
    with ExitStack() as service:
        for line in LINES:
            if line.startswith("sudo systemctl"):
                service.close()
                service.enter_context(home.serve())
            elif line.startswith("ruview-actors "):
                if "EVENT_ID" in line:
                    line = line.replace("EVENT_ID", said["alerts"].split()[-1])
                command, *words = shlex.split(line.replace("/var/tmp", str(tmp_path)))[1:]
                answers = "\n".join([*typed.get(command, ()), ""])
                done = home.run(command, *words, *more.get(command, ()), input=answers)
                assert done.returncode == 0, (line, done.stdout, done.stderr)
                said[command] = done.stdout
    assert "https://pi.example.net/#token=" in said["init"]
    assert sum(b"drill" in body.lower() for _, body in webhook.requests) >= 2
    assert re.search("test of the alerts.*acknowledged", said["events"], re.I)
    assert re.search(r'"present": ?true', said["call"])
    assert "claude mcp add" in said["connect"]
    assert "restore" in said


def test_it_installs_what_the_service_runs():
    unit = (ROOT / "deploy" / "ruview-actors.service").read_text(encoding="utf-8")
    user, program, home = (
        re.search(rf"{key}=(\S+)", unit)[1] for key in ("User", "ExecStart", "RUVIEW_HOME")
    )
    guide = "\n".join(LINES)
    assert re.search(rf"useradd .*--home-dir {home} .* {user}\n", guide)
    assert f"{program.removesuffix('ruview-actors')}pip install ." in guide
    assert f"sudo -u {user} env RUVIEW_HOME={home} {program}" in guide
