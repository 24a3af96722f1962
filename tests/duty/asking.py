"""What the tests of duty ask of a home."""

import sqlite3
import urllib.error
import urllib.request
from contextlib import closing

from tests.support.frames import edge_vitals
from tests.support.rig import stored_events
from tests.support.upstream import wait_for


def grant_all(home):
    home.grant("everyone", "all", "audit")


def fall(node=1):
    return edge_vitals(node, fall_detected=True)


def alerted(webhook, kind="fall"):
    return [alert for alert in webhook.alerts if alert["kind"] == kind]


def stored_falls(home):
    return stored_events(home.settings(), kind="fall")


def is_leading(client):
    return client.call("home.status")["recording"]["by"] == "this_process"


def hears(client, node=1):
    return client.attempt("presence.now", node_id=node).get("ok")


def query(home, sql, name="history.db"):
    with closing(sqlite3.connect(home.path / name)) as database:
        return database.execute(sql).fetchall()


def wait_until_sent(home, count):
    """For that many falls to be stored, and noted as sent."""
    sent = "SELECT count(*) FROM deliveries JOIN events USING (seq) WHERE kind = 'fall' AND sent_ms"
    wait_for(lambda: query(home, sent) == [(count,)])


def is_ready(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"{server.base_url}/readyz") as answer:
            return answer.status == 200
    except urllib.error.HTTPError as error:
        with error:
            return {503: False}[error.status]
