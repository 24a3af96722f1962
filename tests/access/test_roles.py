"""Roles, and the scopes that format 2 of policy.json added."""

import json

import pytest

from ruview_actors.access.policy_file import read_policy
from ruview_actors.access.rules import Rules
from ruview_actors.access.scopes import Scope


def holds(home, agent, node_id="1"):
    document = read_policy(home.settings().home)
    rules = Rules.compile(document, home.settings().layout, default_token=None, exposed=False)
    return {scope.value for scope in Scope if rules.grants(agent, [scope], node_id, 0)}


def test_a_role_stands_wherever_a_scope_does(home):
    home.run("policy", "revoke", "everyone")
    home.run("policy", "grant", "anna", "Carer")
    home.run("policy", "grant", "anna", "pose")
    assert "  carer on every node" in home.run("policy", "show").stdout
    stories = {"primitives", "events", "history", "subscribe", "pose"}
    assert holds(home, "anna") == {"presence", "nodes", "fleet"} | stories
    home.run("policy", "revoke", "anna", "occupancy")
    assert holds(home, "anna") == stories


def test_all_may_acknowledge_but_not_pause_and_revoking_everything_takes_both(home):
    home.grant("anna", "all")
    assert holds(home, "anna") & {"acknowledge", "pause", "audit"} == {"acknowledge"}
    home.grant("anna", "resident")
    assert holds(home, "anna") >= {"acknowledge", "pause", "audit"}
    home.revoke("anna")
    assert holds(home, "anna") == set()


@pytest.mark.parametrize("version", [{"version": 1}, {}, {"Version": None}])
def test_an_older_grant_of_events_can_do_what_it_could_and_no_more(home, version):
    old = {
        "everyone": [{"scopes": ["events"], "nodes": ["1"]}],
        "agents": {"barred": {"revoked": ["events"]}, "anna": {"grants": [{"scopes": ["events"]}]}},
    }
    (home.path / "policy.json").write_text(json.dumps(version | old))
    for _ in range(2):  # as it was found, and as a change writes it back
        assert holds(home, "other") == holds(home, "anna", "2") == {"events", "acknowledge"}
        assert holds(home, "other", "2") == holds(home, "barred") == set()
        home.grant("new", "events", nodes=["2"])
        assert holds(home, "new", "2") == {"events"}
    assert json.loads((home.path / "policy.json").read_text())["version"] == 2
