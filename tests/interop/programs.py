"""Finds the outside programs. A missing one skips its tests, but fails them in CI."""

import os
import shutil

import pytest

from tests.support.home import ROOT

CACHE = ROOT / ".cache" / "interop"
CLIENTS = CACHE / "clients"


def require(found, reason):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


def find_program(name):
    path = os.pathsep.join([str(CACHE / "node" / "bin"), os.environ["PATH"], "/usr/sbin"])
    return require(shutil.which(name, path=path), f"{name} is not installed")


def find_chromium():
    """The headless shell, where there is one, opens a page for a third of the CPU."""
    return shutil.which("chromium-headless-shell") or find_program("chromium")


def find_node():
    reason = "needs Node 22+ and npm packages: run tests/interop/install.sh"
    require((CLIENTS / "installed").exists(), reason)
    os.environ.setdefault("NODE_COMPILE_CACHE", str(CACHE / "compiled"))  # for quicker starts
    return find_program("node")


def find_claude():
    found = sorted(CACHE.glob("claude/node_modules/@anthropic-ai/claude-code-*/claude"))
    return require(found, "needs Claude Code: run tests/interop/install.sh claude")[0]
