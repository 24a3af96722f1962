"""A disk that hangs or is full, under a real server."""

import json

from ruview_actors.access.trail import AuditEntry, Trail
from ruview_actors.model.times import DAY_MS, now_ms
from tests.duty.asking import alerted, fall, grant_all, is_ready, stored_falls, wait_until_sent
from tests.support.frames import bfld_update, edge_vitals
from tests.support.upstream import wait_for


def test_a_hanging_disk_holds_up_no_alert_and_lets_no_biometrics_by(
    home, upstream, webhook, faults
):
    grant_all(home)
    home.configure(webhook.rule())
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        client = server.client()
        wait_for(lambda: is_ready(server) and "heartrate_bpm" in client.attempt("vitals.get_all"))
        with faults.hanging_disk():
            upstream.send(fall())
            (alert,) = wait_for(lambda: alerted(webhook))
            assert (alert["stored"], is_ready(server)) == (False, False)
            wait_for(lambda: "audit trail" in str(client.attempt("vitals.get_all")))
            assert "does not answer" in client.call("home.status")["recording"]["problem"]
            assert client.call("events.acknowledge", event_id=alert["event_id"])["acknowledged"]
        wait_for(lambda: is_ready(server) and "heartrate_bpm" in client.attempt("vitals.get_all"))
    assert [(f.event_id, f.acknowledged) for f in stored_falls(home)] == [(alert["event_id"], True)]
    assert len(alerted(webhook)) == 1


def test_a_new_pseudonym_waits_for_no_hanging_disk(home, upstream, faults):
    grant_all(home)
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        wait_for(lambda: is_ready(server))
        with faults.hanging_disk():
            upstream.send(bfld_update("AA:BB:CC:00:11:22"))
            wait_for(lambda: "bfld-" in str(server.client().attempt("node.list")))


def test_a_server_stops_when_told_to_although_its_disk_hangs(home, upstream, faults):
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        wait_for(lambda: is_ready(server))
        with faults.hanging_disk():
            server.process.terminate()
            assert server.process.wait(60) == 0


def test_a_revocation_takes_effect_while_the_disk_hangs(home, faults):
    token = home.token("thief")
    with home.serve() as server, faults.hanging_disk(), home.started("token", "revoke", "thief"):
        wait_for(lambda: server.client(token).http(body={"method": "x"}).status == 401)


def test_safety_actions_work_on_a_full_disk(disk, home, upstream, webhook):
    grant_all(home)
    token = home.token("carer")
    home.token("thief")
    rule = webhook.rule('kinds = ["fall", "node_silent"]')
    home.configure(f"{rule}[history]\nsilent_after_s = 1")
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as server:
        wait_for(lambda: is_ready(server) and (home.path / "reserve").exists())
        disk.fill()
        upstream.send(fall(1), fall(2))
        wait_for(lambda: len(alerted(webhook)) == 2 and alerted(webhook, "node_silent"))
        first, second = (alert["event_id"] for alert in alerted(webhook))
        disk.fill()
        assert server.client(token).call("events.acknowledge", event_id=first)["acknowledged"]
        for command in (["events", "acknowledge", second], ["token", "revoke", "thief"]):
            disk.fill()
            assert (done := home.run(*command)).returncode == 0, done.stderr
        assert [each.acknowledged for each in stored_falls(home)] == [True, True]
        disk.fill()
        assert (done := home.run("policy", "pause")).returncode == 0, done.stderr
    disk.fill()
    assert (done := home.run("purge", "--yes")).returncode == 0, done.stderr
    assert not stored_falls(home)
    assert not json.loads((home.path / "policy.json").read_text())["agents"]["thief"]["tokens"]


def test_a_shorter_retention_frees_a_full_disk(disk, home, upstream, webhook):
    with home.serve():
        wait_for((home.path / "reserve").exists)
    (home.path / "audit.db").unlink()
    trail = Trail(audit := home.path / "audit.db")
    for _ in range(50):
        trail.append(
            [AuditEntry(now_ms() - 9 * DAY_MS, "carer", "node.list", "1", True, "granted")] * 1000
        )
    trail.close()
    home.configure(f"{webhook.rule()}[audit]\nretention_days = 7")
    assert audit.stat().st_size > 4_000_000
    disk.fill()
    with home.serve():
        wait_for(lambda: audit.stat().st_size < 200_000)
        upstream.send(fall())
        wait_until_sent(home, 1)
    assert home.run("audit", "verify").returncode == 0
