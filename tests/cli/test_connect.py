import json
import shlex
import subprocess
import tomllib
from itertools import pairwise

import pytest

from ruview_actors.cli.remote.clients import CLIENTS
from tests.support.clients import HttpClient, StdioClient
from tests.support.frames import edge_vitals
from tests.support.home import Home
from tests.support.upstream import wait_for


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / 'mum\'s "home" $HOME \\ é😀')


def entry_of(client, text):
    if client == "codex":
        return tomllib.loads(text)["mcp_servers"]["ruview"]
    if client != "claude-code":
        return json.loads(text)["servers" if client == "vscode" else "mcpServers"]["ruview"]
    show = f'claude() {{ printf "%s\\n" "$@"; }}; {text}'
    words = subprocess.check_output(["sh", "-c", show], encoding="utf-8").splitlines()
    after = list(pairwise(words))
    if "--" not in words:
        headers = dict(b.split(": ") for a, b in after if a == "--header")
        return {"url": dict(after)["ruview"], "headers": headers}
    command, *args = words[words.index("--") + 1 :]
    env = dict(b.split("=", 1) for a, b in after if a == "--env")
    return {"command": command, "args": args, "env": env}


@pytest.mark.parametrize("client", CLIENTS)
def test_what_is_printed_starts_a_bridge_from_anywhere(home, upstream, tmp_path, client):
    upstream.token = home.env["RUVIEW_API_TOKEN"] = "it's $ecret"
    upstream.stream(edge_vitals)
    home.grant(client, "vitals")
    (tmp_path / "click.py").write_text("raise SystemExit('shadowed')")
    done = home.run("connect", client)
    assert "holds a secret" in done.stderr
    entry = entry_of(client, done.stdout)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [entry["command"], *entry["args"]]
    with subprocess.Popen(command, env=entry["env"], cwd=tmp_path, **pipes) as process:
        bridge = StdioClient(process, "2025-11-25")
        assert wait_for(lambda: bridge.attempt("vitals.get_all").get("heartrate_bpm")) == 72.5


def test_tokens_work_and_only_the_first_warns(home):
    with home.serve() as server:
        home.env["RVAGENT_HTTP_PORT"] = str(server.port)
        assert entry_of("cursor", home.run("connect", "cursor", "--http").stdout) == {
            "url": server.url
        }
        for client in ("claude-code", "cursor", "vscode", "codex"):
            done = home.run("connect", client, "--token")
            assert ("first token" in done.stderr) == (client == "claude-code")
            entry = entry_of(client, done.stdout)
            header = entry["http_headers" if client == "codex" else "headers"]["Authorization"]
            caller = HttpClient(entry["url"], header.removeprefix("Bearer "))
            server.clients.append(caller)
            # Until the server has read the new token, a request is anonymous or refused.
            request = caller.request("tools/call", name="ruview_pose_latest")
            wait_for(lambda: f"grant {client} ".encode() in caller.http(body=request).body)  # noqa: B023
    done = home.run("connect", "cursor", "--http")
    assert (done.returncode, done.stdout, "add --token" in done.stderr) == (2, "", True)


def test_output_is_private_and_names_the_allowed_tools(home, tmp_path):
    file = tmp_path / "my config.json"
    done = home.run("connect", "claude-code", "--output", file, "--tools", "presence.*, node.list")
    _, _, config, _, allowed = shlex.split(done.stdout)
    assert (config, file.stat().st_mode & 0o777) == (str(file), 0o600)
    assert allowed == "mcp__ruview__ruview_presence_now,mcp__ruview__ruview_node_list"
    assert json.loads(file.read_text())["mcpServers"]["ruview"]["args"][-2] == "--tools"


def test_an_existing_file_is_kept_and_no_token_is_made(home, tmp_path):
    (file := tmp_path / "mcp.json").write_text("my other servers")
    assert home.run("connect", "cursor", "--token", "--output", file).returncode == 2
    assert file.read_text() == "my other servers"
    assert not (home.path / "policy.json").exists()
    done = home.run("connect", "cursor", "--token", "--output", file, "--force")
    assert "rva_" in file.read_text()
    assert "rva_" not in done.stdout + done.stderr
    assert file.stat().st_mode & 0o777 == 0o600


def test_the_platforms_directories_are_carried_along(home, tmp_path):
    del home.env["RUVIEW_HOME"]
    home.env |= {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path / "xdg")}
    env = entry_of("cursor", home.run("connect", "cursor").stdout)["env"]
    assert env["XDG_CONFIG_HOME"] == str(tmp_path / "xdg")


def test_a_role_is_granted_and_only_its_tools_are_offered(home, tmp_path):
    for role in ("carer", "occupancy"):
        file = tmp_path / role
        done = home.run("connect", "claude-code", "--role", role, "--output", file)
        with home.stdio("--agent", "claude-code") as client:
            listed = [f"mcp__ruview__{tool['name']}" for tool in client.rpc("tools/list")["tools"]]
            assert listed == shlex.split(done.stdout)[-1].split(",")
            assert ("events" in client.attempt("events.list")) == (role == "carer")
            assert ("events_list" in client.initialized["instructions"]) == (role == "carer")
            assert client.call("home.status")["state"] == "unknown"


def test_a_roles_tool_list_holds_when_serve_answers_for_stdio(home):
    home.run("connect", "cursor", "--role", "occupancy")
    with home.serve() as server, home.stdio("--agent", "cursor") as client:
        names = {tool["name"].removeprefix("ruview_") for tool in client.rpc("tools/list")["tools"]}
        client.call("home.status")
        assert b"home.status" in server.client().http("GET", path="/metrics").body
    assert names == {"presence_now", "node_list", "node_status", "home_status", "home_wait"}


@pytest.mark.parametrize("client", ["claude-ai", "chatgpt", "home-assistant"])
def test_a_client_that_signs_in_is_given_the_public_address(home, client):
    refused = home.run("connect", client, "--url", "http://192.168.1.5:3100")
    assert (refused.returncode, "tailscale funnel" in refused.stderr) == (2, True)
    home.configure('[http]\npublic_url = "https://Home.example.net/"')
    steps = home.run("connect", client, "--role", "resident").stdout
    assert "example.net/mcp" in steps
    assert f"approve CODE --agent {client} --role resident" in steps


def test_gemini_cli_names_its_address_otherwise(home):
    assert "httpUrl" in entry_of("gemini-cli", home.run("connect", "gemini-cli", "--http").stdout)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["claude-desktop", "--token"], "only start a process"),
        (["cursor", "--url", "https://home.example.net"], "needs a token"),
        (["cursor", "--http", "--agent", "carer"], "add --token"),
        (["cursor", "--tools", "nothing"], "matches no tool"),
        (["cursor", "--token", "--agent", "everyone"], "cannot have a token"),
    ],
)
def test_a_config_that_could_not_work_is_not_printed(home, tmp_path, arguments, cause):
    done = home.run("connect", *arguments, "--output", tmp_path / "out")
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "out").exists()
