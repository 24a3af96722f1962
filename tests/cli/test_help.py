import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from ruview_actors import __version__
from ruview_actors.cli.main import cli
from tests.support.home import ROOT

COMMANDS = cli.list_commands(click.Context(cli))


def imported_by(home, code):
    script = f"import sys, atexit; atexit.register(lambda: print(*sys.modules)); {code}"
    done = subprocess.run([sys.executable, "-c", script], env=home.env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.decode().splitlines()[-1].split())


def completions(words):
    env = {"_X_COMPLETE": "bash_complete", "COMP_WORDS": f"x {words}"}
    env["COMP_CWORD"] = str(words.count(" ") + 1)
    output = CliRunner().invoke(cli, prog_name="x", env=env).output
    return [line.partition(",")[2] for line in output.split()]


def test_help_lists_every_command_and_imports_none(home):
    assert re.findall(r"^  ([a-z]+)  +\w", home.run("--help").stdout, re.M) == COMMANDS
    modules = imported_by(home, "from ruview_actors.cli.main import cli; cli(['--help'])")
    assert not modules & {"trio", "attrs", "msgspec", "ruview_actors.cli.serve"}


def test_no_command_loads_a_heavy_library_before_it_runs(home):
    load = f"[cli.get_command(None, name) for name in {COMMANDS}]"
    modules = imported_by(home, f"from ruview_actors.cli.main import cli; {load}")
    assert not modules & {"mcp", "rich", "httpx2", "numpy", "paho", "yaml"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help_and_its_options_are_in_the_manual(name):
    result = CliRunner().invoke(cli, [name, "--help"])
    assert result.exit_code == 0
    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    options = set(re.findall(r"^  (--[a-z-]+)", result.output, re.M))
    assert f"`{name}" in manual
    assert {option for option in options if option not in manual} == set()


def test_version_and_a_misspelt_command():
    assert __version__ in CliRunner().invoke(cli, ["--version"]).output
    result = CliRunner().invoke(cli, ["docter"])
    assert (result.exit_code, "Did you mean 'doctor'" in result.output) == (2, True)


def test_completion_knows_commands_tools_states_and_clients():
    assert completions("wa") == ["watch", "wait"]
    assert completions("--v") == ["--version"]
    assert completions("call pres") == ["presence.now"]
    assert completions("wait ab") == ["absent"]
    assert completions("connect cur") == ["cursor"]
