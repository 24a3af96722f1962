"""Acknowledging from the alert, and the drill, on real processes."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import pytest

from ruview_actors.alerts.links import LIFETIME_S, Ticket
from tests.alerts.waiting import delivered, kinds
from tests.support.frames import edge_vitals
from tests.support.home import COMMAND
from tests.support.mosquitto import free_port
from tests.support.rig import open_rig
from tests.support.upstream import wait_for
from tests.support.webhook import Webhook


def reachable(home):
    """The configuration for links that lead to this home's `serve`."""
    port = home.env["RVAGENT_HTTP_PORT"] = str(free_port())
    return f'[http]\npublic_url = "http://127.0.0.1:{port}"\n'


def fetch(method, url, **headers):
    return httpx2.request(method, url, headers=headers, trust_env=False, timeout=60)


def test_incident_alert_escalation_link_and_all_clear(home, upstream, webhook):
    with Webhook() as brother:
        rules = webhook.rule('name = "Ann"') + brother.rule('name = "Tom"\nafter = "1s"')
        home.configure(f"{reachable(home)}[rooms.Bathroom]\nnodes = [1]\n{rules}")
        home.token("carer")  # so that the link is seen to need none
        with home.serve():
            upstream.send(edge_vitals(1, fall_detected=True))
            (first,), (escalated,) = (
                wait_for(lambda: webhook.alerts),
                wait_for(lambda: brother.alerts),
            )
        assert first["message"].startswith("Possible fall in Bathroom at ")
        link = escalated["acknowledge_url"]
        assert link != first["acknowledge_url"]
        with home.serve():
            page = fetch("GET", link)
            assert (page.status_code, "<button>" in page.text) == (200, True)
            assert "bathroom" not in (page.text + link).lower()
            for bad in (link[:-1], link.replace("ev_", "ev_0"), link.split("?")[0], f"{link}é"):
                assert fetch("POST", bad).status_code == 404
            assert "[OPEN]" in home.run("events").stdout
            assert fetch("POST", link, Origin="http://127.0.0.1:1").status_code == 200
            assert fetch("POST", first["acknowledge_url"]).status_code == 200
            wait_for(lambda: kinds(webhook)[-1] == kinds(brother)[-1] == "acknowledged")
    assert webhook.alerts[-1]["message"].startswith("Acknowledged by Tom at ")
    assert "[acknowledged by Tom]" in home.run("events").stdout
    assert "through Tom" in home.run("audit").stdout


async def test_a_link_expires_and_ends_with_its_rule(tmp_path, wall, webhook):
    config = f'[http]\npublic_url = "https://home.test"\n{webhook.rule()}'
    async with open_rig(tmp_path, wall, config) as rig:
        rig.feed("1", fall=True)
        await delivered(rig, webhook, 1)
        secret = urlsplit(webhook.alerts[0]["acknowledge_url"]).query.removeprefix("t=")
        ticket = await rig.alerts.links.check(secret)
        assert rig.alerts.route_of(ticket).name == "alert rule 1"
        assert rig.alerts.route_of(Ticket(ticket.event_id, "removed")) is None
        wall.jump(LIFETIME_S + 1)
        assert await rig.alerts.links.check(secret) is None


def test_a_drill_reports_on_each_destination_and_can_be_acknowledged(home, webhook):
    assert "no [[alerts]] rule" in home.run("alerts", "test").stderr
    with Webhook() as broken:
        broken.status = 404
        held = 'after = "1h"\nname = "Tom"'
        home.configure(reachable(home) + webhook.rule(held) + broken.rule())
        done = home.run("alerts", "test")
    assert done.returncode == 1
    assert "Tom (webhook): accepted" in done.stdout
    assert "alert rule 2 (webhook): FAILED: the webhook answered 404" in done.stdout
    assert "no drill has reached alert rule 2," in home.run("doctor", "--seconds", "1").stdout
    (drill,) = webhook.alerts
    assert (drill["kind"], drill["message"].startswith("This is a drill")) == ("drill", True)
    assert home.run("events", "--open").stdout == ""
    with home.serve():
        assert fetch("POST", drill["acknowledge_url"]).status_code == 200
        wait_for(lambda: kinds(webhook) == ["drill", "acknowledged"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 0), (b"n\n", 1)])
def test_on_a_terminal_it_asks_whether_the_drill_arrived(home, webhook, answer, code):
    home.configure(webhook.rule())
    ours, theirs = os.openpty()
    try:
        os.write(ours, answer)
        command = [*COMMAND, "alerts", "test"]
        done = subprocess.run(command, env=home.env, stdin=theirs, stdout=theirs, timeout=60)
    finally:
        os.close(ours)
        os.close(theirs)
    assert done.returncode == code
    assert ("no drill has reached" in home.run("doctor", "--seconds", "1").stdout) == bool(code)


def test_apprise_carries_the_words_and_the_link(home, webhook):
    address = webhook.url.replace("http://", "json://")
    rules = f'[[alerts]]\napprise = "{address}"\n[[alerts]]\napprise = "nosuch://secret"\n'
    home.configure(reachable(home) + rules)
    done = home.run("alerts", "test")
    assert "alert rule 2 (Apprise): FAILED: Apprise does not know" in done.stdout
    assert "secret" not in done.stdout + done.stderr
    (sent,) = webhook.alerts
    assert (sent["title"], "/acknowledge?t=" in sent["message"]) == ("Test alert", True)


def test_a_pause_from_the_shell_is_told_and_lets_falls_through(home, upstream, webhook):
    home.configure(webhook.rule())
    with home.serve():
        upstream.wait_connected()
        home.run("policy", "pause", "--for", "2h", "--keep-falls")
        assert wait_for(lambda: webhook.alerts)[0]["message"].endswith("Only falls will alert.")
        upstream.send(edge_vitals(1, fall_detected=True))
        wait_for(lambda: kinds(webhook) == ["paused", "fall"])
        home.run("policy", "resume")
        wait_for(lambda: kinds(webhook) == ["paused", "fall", "resumed"])
