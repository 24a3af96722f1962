"""Installs as a user would, outside the checkout and with a compiler only for hnswlib."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.interop.programs import find_program, require
from tests.support.home import ROOT

EXTRAS = {"hnsw": "hnswlib", "notify": "apprise", "postgres": "psycopg"}  # and what each brings
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    return require(found[0], f"Python {version} is not installed")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from just the files that the Dockerfile copies."""
    source = tmp_path_factory.mktemp("source")
    for names in re.findall(r"^COPY (.+) \S+$", (ROOT / "deploy/Dockerfile").read_text(), re.M):
        for name in names.split():
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    subprocess.run([sys.executable, "-m", "venv", source / "builder"], check=True)
    build = [source / "builder/bin/pip", "wheel", "--quiet", "--no-deps", "-w", source, source]
    subprocess.run(build, check=True)
    (built,) = source.glob("*-py3-none-any.whl")
    return built


def test_the_wheel_holds_both_typed_packages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {"ruview_actors/py.typed", "supervisors/py.typed"} <= set(names)
    tops = {name.partition("/")[0] for name in names if ".dist-info/" not in name}
    assert tops == {"ruview_actors", "supervisors"}
    assert not [name for name in names if name.endswith(".pyc")]


@pytest.mark.parametrize(
    ("version", "extra"), [("3.11", ""), ("3.13", ""), *(("3.11", extra) for extra in EXTRAS)]
)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_and_serves_the_demo_and_the_dashboard(
    request, home, tmp_path, origin, version, extra
):
    programs = tmp_path / "venv" / "bin"
    subprocess.run([find_python(version), "-m", "venv", programs.parent], check=True)
    (programs / "git").symlink_to(find_program("git"))
    env = {name: value for name, value in home.env.items() if name not in ("PYTHONPATH", "CC")}
    options = {"env": env | {"PATH": str(programs)}, "cwd": tmp_path, "text": True}

    def run(*command):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout

    source = (
        request.getfixturevalue("wheel").as_uri()
        if origin == "wheel"
        else f"git+file://localhost{ROOT}"
    )
    wanted = f"ruview-actors[{extra}] @ {source}" if extra else source
    path = f"{programs}:{env['PATH']}" if extra == "hnsw" else str(programs)
    run(shutil.which("env"), f"PATH={path}", "pip", "install", "--quiet", wanted)
    for name, module in EXTRAS.items():
        found = subprocess.run(["python", "-c", f"import {module}"], **options).returncode == 0
        assert found == (name == extra), module

    command = ["ruview-actors", "serve", "--demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            base = re.search(r"(http://\S+)/mcp", server.stdout.readline())[1]
            assert any("nodes so far" in line for line in server.stdout)
            answer = json.loads(run("ruview-actors", "call", "node.list", "--url", base))
            assert [node["simulated"] for node in answer["nodes"]] == [True] * 4
            browser = build_opener(ProxyHandler({}))
            with browser.open(base) as response:
                assets = re.findall(r'(?:src|href)="([^"#:]+)"', response.read().decode())
            assert any(asset.endswith(".js") for asset in assets)
            for asset in assets:
                with browser.open(f"{base}/{asset.lstrip('/')}") as response:
                    assert response.read()
        finally:
            server.terminate()
    assert "SIMULATED" in run("ruview-actors", "watch", "--demo", "--once")
    entry = json.loads(run("ruview-actors", "connect", "cursor"))["mcpServers"]["ruview"]
    assert (Path(entry["command"]).parent, "PYTHONPATH" in entry["env"]) == (programs, False)
