import contextlib
import json
import sqlite3

import pytest

from ruview_actors.access.trail import AuditEntry, Trail
from ruview_actors.model.errors import Refusal
from ruview_actors.model.times import now_ms
from tests.support.frames import edge_vitals
from tests.support.frozen import report
from tests.support.upstream import until, wait_for


def rows(home, *options):
    return [json.loads(line) for line in home.run("audit", "--json", *options).stdout.splitlines()]


def fill(home, times):
    with contextlib.closing(Trail(home.path / "audit.db")) as trail:
        trail.append(
            AuditEntry(time, "carer", "presence.now", "1", True, "granted") for time in times
        )


def test_every_decision_and_edit_is_recorded_without_readings_by_several_processes(home, upstream):
    home.run("policy", "grant", "local", "heart_rate")
    upstream.stream(lambda: edge_vitals(1))
    with home.stdio() as local, home.stdio("--agent", "other") as other:
        wait_for(lambda: local.attempt("vitals.get_heart_rate").get("heartrate_bpm") == 72.5)
        for _ in range(30):
            other.attempt("vitals.get_heart_rate", node_id="1")
    denied = rows(home, "--agent", "other")
    assert sum(row["count"] for row in denied) == 30
    assert {(r["tool"], r["node_id"], r["allowed"], r["reason"]) for r in denied} == {
        ("vitals.get_heart_rate", "1", False, "not granted: heart_rate")
    }
    assert rows(home, "--limit", "999")[0]["reason"] == "local: heart_rate on every node"
    assert b"72.5" not in (home.path / "audit.db").read_bytes()
    assert "intact" in home.run("audit", "verify").stdout


def test_a_decision_reaches_the_disk_while_the_server_runs(home):
    with home.stdio() as client:
        client.call("node.list")
        wait_for(lambda: rows(home, "--agent", "local"))
        client.process.kill()
    assert home.run("audit", "verify").returncode == 0


@pytest.mark.parametrize(
    ("edit", "finding"),
    [
        ("UPDATE audit SET agent_id = 'other' WHERE id = 3", "row 3 was changed"),
        ("UPDATE audit SET allowed = 0 WHERE id = 5", "row 5 was changed"),
        ("DELETE FROM audit WHERE id = 1", "row 1 is missing"),
        ("DELETE FROM audit WHERE id = 5", "ends at row 4"),
    ],
)
def test_verify_finds_an_edit(home, edit, finding):
    fill(home, [now_ms()] * 5)
    with contextlib.closing(sqlite3.connect(home.path / "audit.db")) as database, database:
        database.execute(edit)
    verified = home.run("audit", "verify")
    assert verified.returncode == 1
    assert finding in verified.stdout


def test_a_noted_head_shows_that_the_whole_trail_was_rewritten(home):
    fill(home, [now_ms()])
    head = home.run("audit", "verify").stdout.split()[-1]
    fill(home, [now_ms()])
    assert home.run("audit", "verify", "--head", head).returncode == 0
    (home.path / "audit.db").unlink()
    fill(home, [1, 2])
    assert home.run("audit", "verify", "--head", head).returncode == 1


async def test_old_rows_go_and_the_chain_still_holds(home):
    home.configure("[audit]\nretention_days = 1")
    fill(home, [now_ms() - 2 * 86_400_000] * 3 + [now_ms()])
    home.grant("local", "audit")
    async with home.open_bridge() as bridge:

        async def pruned():
            return (
                len((await bridge.call("policy.audit_log", {"agent_id": "carer"}))["events"]) == 1
            )

        await until(pruned)
    assert home.run("audit", "verify").returncode == 0


async def test_the_log_is_paged_with_no_row_twice_or_missing(home):
    fill(home, [now_ms() - number // 7 for number in range(250)])
    home.grant("local", "audit")
    async with home.open_bridge() as bridge:
        ids, arguments = [], {"agent_id": "carer", "since_ts": "1h"}
        while arguments.get("cursor", True):
            page = await bridge.call("policy.audit_log", arguments)
            ids += [event["id"] for event in page["events"]]
            arguments["cursor"] = page["next_cursor"]
    assert sorted(ids) == list(range(1, 251))


async def test_biometric_reads_stop_while_the_trail_cannot_be_written(home):
    home.grant("local", "vitals")
    (home.path / "audit.db").write_bytes(b"not a database" * 100)
    async with home.open_bridge() as bridge:
        await report(bridge)
        assert (await bridge.call("presence.now", {"max_age_ms": 60_000}))["present"]
        with pytest.raises(Refusal, match="audit trail cannot be written"):
            await bridge.call("vitals.get_all")
        (home.path / "audit.db").unlink()
        await until(lambda: bridge.audit.failure is None)
        assert await bridge.call("vitals.get_all")
    assert "audit trail unwritable" in [row["reason"] for row in rows(home)]
