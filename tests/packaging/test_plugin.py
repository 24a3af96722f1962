import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from ruview_actors import __version__
from tests.interop.programs import find_claude, find_program, require
from tests.support.home import ROOT

PLUGIN = ROOT / "plugin"


def test_the_package_and_the_plugin_have_one_version():
    manifest = json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert manifest["version"] == project["version"] == __version__


def test_the_plugins_server_has_every_tool_that_its_agent_names(home):
    _, *arguments = json.loads((PLUGIN / ".mcp.json").read_text())["mcpServers"]["ruview"]["args"]
    with home.stdio(*arguments) as client:
        listed = {tool["name"] for tool in client.rpc("tools/list")["tools"]}
    named = set(re.findall(r"`(ruview_\w+)`", (PLUGIN / "agents/home-sensing.md").read_text()))
    assert named
    assert named <= listed


@pytest.fixture
def shell(home, tmp_path):
    """Runs a script that has `claude`, in a network with nothing but its own loopback."""
    (tmp_path / "claude").symlink_to(find_claude())
    path = f"{tmp_path}:{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/bin"
    env = {name: value for name, value in home.env.items() if name.startswith("RUVIEW_")}
    env |= {"PATH": path, "HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": str(tmp_path / "config")}
    isolated = [find_program("unshare"), "--map-root-user", "--net"]
    require(not subprocess.call([*isolated, "true"]), "cannot make a network namespace")

    def run(script):
        command = [*isolated, "sh", "-ec", f"ip link set lo up\n{script}", "sh", ROOT]
        return subprocess.check_output(
            command, env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, encoding="utf-8"
        )

    return run


@pytest.mark.slow
def test_claude_code_validates_installs_and_connects_the_plugin(shell):
    output = shell("""
        claude plugin validate --strict "$1/plugin"
        claude plugin validate --strict "$1"
        claude plugin marketplace add "$1"
        claude plugin install ruview@ruview-actors
        claude mcp list
    """)
    assert re.search(r"^plugin:ruview:ruview: .* Connected$", output, re.M), output


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--token"])
def test_claude_code_connects_by_the_printed_command(shell, flags):
    output = shell(f"""
        eval "$(ruview-actors connect claude-code {flags})"
        ruview-actors serve >greeting &
        trap "kill $!" EXIT
        until [ -s greeting ]; do kill -0 $!; sleep 0.1; done
        claude mcp list
    """)
    assert re.search(r"^ruview: .* Connected$", output, re.M), output
