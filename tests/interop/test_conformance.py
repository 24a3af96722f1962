"""The official conformance suite.

The scenarios left out need what we do not offer (media, sampling, elicitation, skills, tasks that
ask for input), or a fixture that gives a fixed text.
"""

import functools
import json
import subprocess

import pytest

from tests.interop.fixture_relay import FixtureRelay
from tests.interop.local_server import answering_posts
from tests.interop.programs import CLIENTS
from tests.support.clients import MODERN
from tests.support.upstream import wait_for

LEGACY = "2025-11-25"
SUITE = CLIENTS / "node_modules" / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"

_IN_BOTH_ERAS = """tools-list resources-list prompts-list
    dns-rebinding-protection server-sse-multiple-streams"""
DIRECT = {
    LEGACY: f"{_IN_BOTH_ERAS} server-initialize server-session-lifecycle ping logging-set-level",
    MODERN: f"""{_IN_BOTH_ERAS} server-stateless caching http-header-validation
        sep-2164-resource-not-found""",
}
_RELAYED_IN_BOTH = """tools-call-simple-text tools-call-error resources-read-text prompts-get-simple
    completion-complete"""
RELAYED = {
    LEGACY: f"{_RELAYED_IN_BOTH} resources-subscribe resources-unsubscribe",
    MODERN: f"""{_RELAYED_IN_BOTH} tasks-lifecycle tasks-capability-negotiation tasks-wire-fields
        tasks-request-state-removal tasks-request-headers tasks-dispatch-and-envelope""",
}

# The checks that cannot pass here. Any other failure fails the test, and so does a pass of these.
CANNOT_PASS = {
    "server-stateless": {
        # They need the suite's diagnostic tools in the list.
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
        "sep-2575-http-server-no-independent-requests-on-stream",
        "sep-2575-server-no-log-without-loglevel",
    },
    # They need a job that is made to fail.
    "tasks-lifecycle": {
        "sep-2663-tool-error-uses-completed-status",
        "sep-2663-tasks-get-status-failed",
    },
    # It ends with a job that asks for input.
    "tasks-dispatch-and-envelope": {"tasks-result-type-complete-on-non-task-responses"},
    # It wants the text "Hello, sep-2243!".
    "tasks-request-headers": {"tasks-headers-tolerate-mcp-method-on-tools-call"},
}


def cases(scenarios):
    pairs = [(version, name) for version, names in scenarios.items() for name in names.split()]
    return pytest.mark.parametrize(("version", "scenario"), pairs)


@pytest.fixture(scope="module")
def server(node, household):
    with household.home("anonymous").serve() as server:  # the suite cannot send a token
        client = server.client()
        wait_for(lambda: client.attempt("presence.now", node_id="2")["ok"])
        yield server


@pytest.fixture(scope="module")
def relay(server, household):
    with answering_posts(FixtureRelay(server, household).respond) as url:
        yield f"{url}/mcp"


@pytest.fixture(scope="module")
def run_suite(node, tmp_path_factory):
    @functools.cache
    def run(url, *options):
        folder = tmp_path_factory.mktemp("conformance")
        command = [node, SUITE, "server", "--url", url, "--output-dir", folder, *options]
        print(subprocess.run(command, capture_output=True, text=True).stderr)
        return folder

    return run


def assert_conforms(folder, scenario):
    (report,) = folder.glob(f"server-{scenario}-????-??-??T*/checks.json")
    checks = json.loads(report.read_text(encoding="utf-8"))
    failed = {
        check["id"]: check.get("errorMessage")
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    }
    assert failed.keys() == CANNOT_PASS.get(scenario, set()), failed
    assert any(check["status"] == "SUCCESS" for check in checks)


@cases(DIRECT)
def test_scenario(run_suite, server, version, scenario):
    # One run of everything is quicker than a start of Node for each scenario.
    assert_conforms(run_suite(server.url, "--suite", "all", "--spec-version", version), scenario)


@cases(RELAYED)
def test_scenario_with_our_tools_as_its_fixtures(run_suite, relay, version, scenario):
    options = ["--scenario", scenario, "--spec-version", version, "--force"]
    assert_conforms(run_suite(relay, *options), scenario)
