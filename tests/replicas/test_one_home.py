"""Replicas on several machines act as one home."""

import json
from urllib.request import urlopen

from tests.duty.asking import is_ready
from tests.replicas.network import DATABASE, SERVICES, ip
from tests.support.faults import frozen
from tests.support.upstream import wait_for


def test_what_is_done_on_one_holds_on_all(cluster):
    guest = cluster.owner.token("guest")
    cluster.owner.grant("carer", "pause", "acknowledge")
    replicas = holder, other = cluster.start(2)

    cluster.fall(1)
    cluster.wait_until_sent(1)
    (alert,) = cluster.alerts(1)
    wait_for(lambda: other.attempt("home.status")["open_events"])
    other.attempt("events.acknowledge", event_id=alert["event_id"])
    wait_for(lambda: not holder.attempt("home.status")["open_events"])

    assert other.attempt("policy.pause")["paused"]
    wait_for(lambda: "paused" in holder.attempt("node.list").get("message", ""))

    clients = [replica.server.client(guest) for replica in replicas]
    assert cluster.owner.run("token", "revoke", "guest").returncode == 0
    wait_for(lambda: all(each.http(body={"method": "ping"}).status == 401 for each in clients))

    cluster.owner.configure(cluster.webhook.rule().replace("/hook", "/another"))
    findings = json.loads(cluster.owner.run("doctor", "--json", "--seconds", 1).stdout)["findings"]
    said = {finding["code"]: finding["message"] for finding in findings}
    assert "2 of 2" in said["replicas_differ"]


def test_a_holder_that_froze_stores_and_sends_nothing_more(cluster):
    holder, other = cluster.start(2)
    with frozen(holder.process):
        cluster.fall(1)
        cluster.wait_until_sent(1)
    wait_for(lambda: holder.attempt("presence.now", node_id=1, max_age_ms=60_000)["ok"])
    cluster.fall(2)
    cluster.wait_until_sent(2)
    assert (holder.is_leading(), other.is_leading()) == (False, True)
    assert [fall["node_id"] for fall in cluster.stored_falls()] == ["1", "2"]
    assert (len(cluster.alerts(1)), len(cluster.alerts(2))) == (1, 1)


def test_a_holder_that_is_cut_off_alerts_but_denies_agents(cluster):
    holder, other = cluster.start(2)
    with holder.cut_off(DATABASE):
        cluster.fall(1)
        wait_for(lambda: len(cluster.alerts(1)) == 2)
        assert (is_ready(holder.server), is_ready(other.server)) == (False, True)
        wait_for(lambda: "cannot be confirmed" in holder.attempt("node.list").get("message", ""))
        assert other.answers()
        with urlopen(f"{holder.server.base_url}/healthz") as answer:
            assert answer.status == 200
    cluster.settled()
    (stored,) = cluster.stored_falls()
    told = sorted((alert["stored"], alert["event_id"]) for alert in cluster.alerts(1))
    assert told == [(False, stored["event_id"]), (True, stored["event_id"])]


def test_a_holder_that_cannot_reach_the_destination_gives_way(cluster):
    holder, other = cluster.start(2)
    with holder.entered():
        ip(f"rule add to {SERVICES} ipproto tcp dport {cluster.webhook.server_port} unreachable")
    cluster.fall(1)
    cluster.wait_until_sent(1)
    assert (len(cluster.alerts(1)), other.is_leading()) == (1, True)
