"""Runs the Claude Code cases in a network namespace of their own, so it can reach nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.interop.programs import find_claude, find_program, require
from tests.support.home import ROOT

CASES = Path(__file__).with_name("claude_code_cases.py")


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_claude_code(tmp_path):
    find_claude()
    find_program("tmux")
    isolated = [find_program("unshare"), "--map-root-user", "--net"]
    isolated += ["sh", "-c", '"$0" link set lo up && exec "$@"', find_program("ip")]
    require(subprocess.run([*isolated, "true"]).returncode == 0, "needs network namespaces")
    cases = [sys.executable, "-m", "pytest", CASES, "--basetemp", tmp_path]
    assert subprocess.run([*isolated, *cases], cwd=ROOT).returncode == 0
