"""Real processes that share a home: each fall is stored and alerted once."""

import random
import sys
from contextlib import ExitStack

import pytest

from tests.duty.asking import (
    alerted,
    fall,
    grant_all,
    hears,
    is_leading,
    stored_falls,
    wait_until_sent,
)
from tests.support.faults import frozen
from tests.support.frames import edge_vitals
from tests.support.upstream import FakeUpstream, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it freezes processes")


def test_a_rule_that_is_added_alerts_whatever_was_running_before(home, upstream, webhook):
    grant_all(home)
    with home.stdio() as editor:
        wait_for(lambda: is_leading(editor))
        home.configure(webhook.rule())
        with home.serve():
            upstream.send(fall())
            wait_until_sent(home, 1)
    # The fall comes as the lease changes hands, so the same alert may leave from both.
    assert {alert["event_id"] for alert in webhook.alerts} == {stored_falls(home)[0].event_id}


def test_a_frozen_holder_is_replaced_and_tells_nothing_again_when_it_thaws(home, upstream, webhook):
    grant_all(home)
    home.configure(webhook.rule())
    upstream.stream(lambda: edge_vitals(1), 0.2)
    with home.stdio() as first:
        wait_for(lambda: is_leading(first) and hears(first))
        with home.stdio() as second:
            wait_for(lambda: hears(second))
            with frozen(first.process):
                wait_for(lambda: is_leading(second))
                upstream.send(fall())
                wait_until_sent(home, 1)
        wait_for(lambda: is_leading(first) and hears(first))
        upstream.send(fall(2))
        wait_until_sent(home, 2)
    assert [each.node_id for each in stored_falls(home)] == ["1", "2"]
    assert len(alerted(webhook)) == 2


@pytest.mark.parametrize("holder_hears", [True, False])
def test_a_fall_that_only_another_process_hears(home, upstream, webhook, holder_hears):
    grant_all(home)
    home.configure(webhook.rule())
    if holder_hears:
        upstream.stream(lambda: edge_vitals(1))
    with home.serve() as holder, FakeUpstream() as annex:
        wait_for(lambda: is_leading(holder.client()))
        home.env["RUVIEW_SENSING_SERVER_URL"] = annex.url
        with home.serve():
            annex.send(fall(7))
            wait_until_sent(home, 1)
    assert [alert["node_id"] for alert in alerted(webhook)] == ["7"]


def test_a_read_only_home_alerts_each_fall_once(disk, home, upstream, webhook, tmp_path):
    grant_all(home)
    home.configure(webhook.rule())
    home.env["TMPDIR"] = str(tmp_path)
    disk.make_read_only()
    upstream.stream(lambda: edge_vitals(1))
    with home.serve() as first, home.serve() as second, FakeUpstream() as annex:
        wait_for(lambda: hears(first.client()) and hears(second.client()))
        upstream.send(fall())
        wait_for(lambda: alerted(webhook))
        assert "running `serve`" in home.run("call", "node.list").stderr
        home.env["RUVIEW_SENSING_SERVER_URL"] = annex.url
        with home.serve():
            annex.send(fall(7))
            wait_for(lambda: alerted(webhook)[-1]["node_id"] == "7")
    assert [(a["node_id"], a["stored"]) for a in alerted(webhook)] == [("1", False), ("7", False)]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_orders_of_start_freeze_thaw_and_kill(home, upstream, webhook, seed):
    grant_all(home)
    home.configure(webhook.rule())
    upstream.stream(lambda: edge_vitals(200), 0.2)
    rng, running, stopped = random.Random(seed), [], []
    with ExitStack() as stack:
        for count in range(1, 16):
            action = rng.choice(["start", "freeze", "freeze", "thaw", "kill"])
            if action == "thaw" and stopped:
                server, freeze = stopped.pop(rng.randrange(len(stopped)))
                freeze.close()
                running.append(server)
            elif action in ("freeze", "kill") and len(running) > 1:
                holders = [each for each in running if is_leading(each.client())]
                running.remove(server := rng.choice(holders * 4 + running))
                if action == "kill":
                    server.process.kill()
                else:
                    stopped.append((server, stack.enter_context(ExitStack())))
                    stopped[-1][1].enter_context(frozen(server.process))
            else:
                running.append(stack.enter_context(home.serve()))
            wait_for(lambda: any(hears(each.client(), 200) for each in running))
            upstream.send(fall(count))
            wait_until_sent(home, count)
    nodes = [str(number) for number in range(1, 16)]
    assert [each.node_id for each in stored_falls(home)] == nodes
    assert [alert["node_id"] for alert in alerted(webhook)] == nodes
