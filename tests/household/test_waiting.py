"""`home.wait`."""

import pytest

from ruview_actors.model.errors import Refusal
from tests.support.clients import TASKS, answer_of
from tests.support.frames import edge_vitals
from tests.support.rig import open_rig
from tests.support.upstream import wait_for

ROOMS = 'rooms.Office.nodes = ["1"]\nrooms.Hall.nodes = ["2"]\n'


def waiting(nursery, rig, **arguments):
    """The list that will hold the answer or the refusal."""
    outcome = []

    async def wait():
        try:
            outcome.append(await rig.bridge.call("home.wait", {"wait_s": 3600} | arguments))
        except Refusal as refusal:
            outcome.append(refusal)

    nursery.start_soon(wait)
    return outcome


async def test_a_waiter_sleeps_through_changes_that_do_not_meet_its_goal(
    tmp_path, wall, nursery, monkeypatch
):
    async with open_rig(tmp_path, wall, ROOMS) as rig:
        await rig.run(5, lambda: (rig.feed("1"), rig.feed("2")))
        soon, later = (
            waiting(nursery, rig, state="empty", room="office", for_s=seconds)
            for seconds in (100, 200)
        )
        await rig.quiet()
        audited = []
        monkeypatch.setattr(rig.bridge.audit, "record", lambda *entry: audited.append(entry))
        for present in (False, True, False):
            await rig.run(40, lambda present=present: (rig.feed("1"), rig.feed("2", present)))
        await rig.run(99, lambda: rig.feed("1", False))
        assert (soon, audited) == ([], [])
        await rig.run(2, lambda: rig.feed("1", False))
        assert (soon[0]["met"], later, len(audited)) == (True, [], 1)
        await rig.crash("waits")
        await rig.run(100, lambda: rig.feed("1", False), step=0.5)
        assert later[0]["met"]


@pytest.mark.parametrize(("then", "state"), [(True, "occupied"), (None, "unknown")])
async def test_ends_returns_when_the_state_is_over_or_in_doubt(
    tmp_path, wall, nursery, then, state
):
    async with open_rig(tmp_path, wall, ROOMS) as rig:
        await rig.run(40, lambda: rig.feed("1", False))
        ended = waiting(nursery, rig, state="empty", node_ids=["1"], ends=True)
        await rig.run(5, lambda: rig.feed("1", False))
        assert ended == []
        await rig.run(16, lambda: then and rig.feed("1"))
        assert (ended[0]["met"], ended[0]["state"]) == (True, state)


async def test_a_pause_or_a_lapsed_grant_ends_the_wait_at_once(tmp_path, wall, nursery):
    async with open_rig(tmp_path, wall, ROOMS) as rig:
        paused = waiting(nursery, rig, state="empty")
        await rig.set_policy({"everyone": [{"scopes": ["presence"]}], "paused": True})
        await rig.quiet()
        assert "paused" in paused[0].message
        grant = {"scopes": ["presence"], "nodes": ["1"], "expires": "2027-01-10T12:01:00Z"}
        await rig.set_policy({"everyone": [grant]})
        lapsed = waiting(nursery, rig, state="empty")
        hidden = waiting(nursery, rig, state="empty", node_ids=["1", "2"])
        await rig.run(50)
        assert (lapsed, hidden[0].code) == ([], "POLICY_DENIED")
        await rig.run(11)
        assert lapsed[0].code == "POLICY_DENIED"


def test_it_runs_as_a_task(home, upstream):
    home.configure(ROOMS)
    with home.serve() as server:
        client = server.client()
        client.capabilities = TASKS
        task = client.rpc("tools/call", name="ruview_home_wait", arguments={"state": "occupied"})
        assert client.rpc("tasks/get", taskId=task["taskId"])["status"] == "working"
        upstream.stream(edge_vitals)
        result = wait_for(lambda: client.rpc("tasks/get", taskId=task["taskId"]).get("result"))
    assert answer_of(result)["why"] == "someone is sensed at node 1"
