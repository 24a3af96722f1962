"""Claude Code as the client. test_claude_code.py runs these where only loopback exists."""

import contextlib
import json
import os
import re
import socket
import subprocess
import threading

import pytest

from ruview_actors.server.oauth.grants import ACCESS_S
from tests.interop.local_server import answering_posts
from tests.interop.mock_model import MockModel, text_of
from tests.interop.programs import find_claude, find_program
from tests.support.clients import tool_name
from tests.support.home import COMMAND
from tests.support.oauth import OAuthHome, fetch
from tests.support.upstream import wait_for

pytestmark = pytest.mark.timeout(300)

API_KEY = "not-a-key"
PAST_ITS_HEADER_TIMEOUT_S = 75


class Claude:
    def __init__(self, folder, stack):
        self._folder, self._stack, self._program = folder, stack, find_claude()
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "CLAUDE_CONFIG_DIR": str(folder),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ANTHROPIC_API_KEY": API_KEY,
        }
        # The answers to the questions of a first interactive start.
        answered = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [API_KEY]},
            "projects": {str(folder): {"hasTrustDialogAccepted": True}},
        }
        (folder / ".claude.json").write_text(json.dumps(answered))

    def connect(self, home, transport):
        if transport == "stdio":
            settings = [f"--env={k}={v}" for k, v in home.env.items() if k.startswith("RUVIEW_")]
            target = [*settings, "--", *COMMAND, "stdio", "--agent", "claude"]
        else:
            header = f"Authorization: Bearer {home.token('claude')}"
            server = self._stack.enter_context(home.serve("--legacy-sse"))
            url = server.url if transport == "http" else f"{server.base_url}/sse"
            target = [url, "--header", header]
        self._run(self._program, "mcp", "add", "--transport", transport, "ruview", *target)
        assert "Connected" in self._run(self._program, "mcp", "list")

    def sign_in(self, oauth, server):
        self._run(self._program, "mcp", "add", "--transport", "http", "ruview", server.url)
        ours, theirs = os.openpty()  # it signs in only on a terminal
        login = [self._program, "mcp", "login", "--no-browser", "ruview"]
        terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(login, cwd=self._folder, env=self._env, **terminal) as process:
            os.close(theirs)
            self._stack.callback(os.close, ours)
            shown = ""
            while not (link := re.search(r"(http://[!-~]+/authorize\?[!-~]+)[^!-~]", shown)):
                shown += os.read(ours, 4096).decode(errors="replace")
            fetch(oauth.visit(link[1], "claude"))
            assert process.wait(60) == 0

    def status(self):
        return self._run(self._program, "mcp", "list")

    def ask(self, model):
        self._think_with(model)
        self._run(self._program, "-p", "go", "--allowedTools", "mcp__ruview")

    def chat(self, model):
        """Starts an interactive session. Gives a function that shows its screen."""
        self._think_with(model)
        tmux = [find_program("tmux"), "-S", "tmux.socket"]
        self._run(*tmux, "new-session", "-d", self._program, "--allowedTools", "mcp__ruview")
        self._stack.callback(self._run, *tmux, "kill-server")

        def screen():
            return self._run(*tmux, "capture-pane", "-p")

        self._stack.callback(lambda: print(screen()))
        wait_for(lambda: "Claude Code" in screen(), 120)

        def asked():
            """Keys typed while it is still starting are lost."""
            self._run(*tmux, "send-keys", "go")
            self._run(*tmux, "send-keys", "Enter")
            return model.asked.wait(5)

        wait_for(asked, 120)
        return screen

    def _think_with(self, model):
        self._env["ANTHROPIC_BASE_URL"] = self._stack.enter_context(answering_posts(model.respond))

    def _run(self, *command):
        done = subprocess.run(
            command,
            cwd=self._folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def claude(tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run test_claude_code.py"
    with contextlib.ExitStack() as stack:
        yield Claude(tmp_path, stack)


def step(tool, **arguments):
    return lambda answers: (tool_name(tool), arguments)


@pytest.mark.parametrize("transport", ["http", "stdio", "sse"])
def test_the_model_gets_a_reading_a_fall_and_an_error(claude, household, transport):
    node_id = household.new_node()

    def poll(answers):
        threading.Timer(1, household.fall, [node_id]).start()
        handle = answers[-1]["subscription_id"]
        return tool_name("subscription.next"), {"subscription_id": handle}

    model = MockModel(
        step("events.list", kind="fall", wait_s=2),  # gives a new `stdio` time to hear the node
        step("presence.now", node_id=node_id, max_age_ms=60_000),
        step(
            "primitives.subscribe", node_id=node_id, primitive="fall_risk_elevated", duration_s=600
        ),
        poll,
        step("presence.now", node_id="250"),
    )
    claude.connect(household.home("claude"), transport)
    claude.ask(model)
    _, reading, _, page, error = model.answers()
    assert reading["present"]
    assert "fall" in [event["type"] for event in page["events"]]
    assert error["error"] == "UNKNOWN_NODE"


def test_a_long_poll_outlasts_its_wait_for_headers(claude, household):
    node_id = household.new_node()

    def poll(answers):
        threading.Timer(PAST_ITS_HEADER_TIMEOUT_S, household.fall, [node_id]).start()
        return tool_name("events.list"), {"node_id": node_id, "kind": "fall", "wait_s": 200}

    claude.connect(household.home("claude"), "http")
    claude.ask(model := MockModel(poll))
    assert [event["kind"] for event in model.answers()[0]["events"]] == ["fall"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_fall_wakes_an_idle_session_through_a_task(claude, household, transport):
    node_id = household.new_node()
    model = MockModel(step("events.list", node_id=node_id, kind="fall", wait_s=30))
    claude.connect(household.home("claude"), transport)
    screen = claude.chat(model)

    wait_for(lambda: model.results() and "Done." in screen(), 120)
    assert "server-side task" in text_of(model.results()[0])
    assert "event_id" not in json.dumps(model.messages)
    household.fall(node_id)
    wait_for(lambda: "event_id" in json.dumps(model.messages), 120)


def test_it_signs_in_refreshes_and_is_revoked(claude, home, monkeypatch):
    oauth = OAuthHome(home, monkeypatch)
    with oauth.serve() as server:
        claude.sign_in(oauth, server)
        assert "Claude Code at localhost" in oauth.owner("token", "list").output
        oauth.ahead_s = ACCESS_S + 1
        claude.ask(model := MockModel(step("home.status")))
        assert model.answers()[0]["state"] == "unknown"
        wait_for(lambda: "oauth.refresh" in oauth.owner("audit").output)
        oauth.owner("token", "revoke", "claude")
        wait_for(lambda: "Needs authentication" in claude.status())
