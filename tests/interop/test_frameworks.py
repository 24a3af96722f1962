"""google-genai, LangChain and mcp-remote, each as it is published."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.interop.programs import CACHE, require
from tests.support.clients import StdioClient
from tests.support.frames import edge_vitals
from tests.support.home import COMMAND

pytestmark = pytest.mark.slow


def installed(folder, path):
    reason = "needs more clients: run tests/interop/install.sh frameworks"
    require((CACHE / folder / "installed").exists(), reason)
    return CACHE / folder / path


def run_case(name, home):
    server = {"transport": "stdio", "command": COMMAND[0], "args": [*COMMAND[1:], "stdio"]}
    done = subprocess.run(
        [
            installed("frameworks", "bin/python"),
            Path(__file__).with_name("framework_cases.py"),
            name,
        ],
        input=json.dumps(server | {"env": home.env}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_google_genai_takes_every_tool(home):
    found = run_case("google_genai", home)
    assert found["declared"] == found["listed"] >= 26
    assert "additional_properties" not in found["schemas"]


def test_langchain_gets_a_reading_from_each_new_process(home, upstream):
    upstream.stream(lambda: edge_vitals(1, presence=True))
    assert [answer["present"] for answer in run_case("langchain", home)] == [True] * 9


@pytest.fixture
def mcp_remote(node, home, tmp_path):
    proxy = installed("remote", "node_modules/mcp-remote/dist/proxy.js")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = {"HOME": str(tmp_path), "MCP_REMOTE_CONFIG_DIR": str(tmp_path)}
    return lambda server, token: subprocess.Popen(
        [node, proxy, server.url, "--header", f"Authorization: Bearer {token}"], env=env, **pipes
    )


def test_mcp_remote_works_with_a_token_and_names_a_wrong_one(home, mcp_remote):
    token = home.token("desktop")
    with home.serve() as server:
        with mcp_remote(server, token) as process:
            assert StdioClient(process, "2025-11-25").call("node.list")["nodes"] == []
            process.terminate()
        with mcp_remote(server, "rva_wrong") as process:
            log = process.stderr.read().decode()
    last_error = log[log.rindex("Fatal error") :].splitlines()[0]
    assert "token is missing, wrong or revoked" in last_error, log
