"""200 falls while replicas are killed, frozen and cut off, and the database restarts."""

import itertools
import random
import time
from contextlib import ExitStack, contextmanager

import pytest

from tests.replicas.network import DATABASE, SERVICES
from tests.support.faults import frozen
from tests.support.upstream import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

FALLS = 200
BATCH = 12  # during each fault, and just after


@contextmanager
def killed(replica):
    replica.kill()
    yield
    replica.start()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_each_is_stored_once_and_alerted_within_ten_seconds(cluster, seed):
    rng, fell_at = random.Random(seed), {}
    cluster.start(3)
    mishaps = [
        killed,
        lambda replica: frozen(replica.process),
        lambda replica: replica.cut_off(DATABASE),
        lambda replica: replica.cut_off(DATABASE, SERVICES),
    ]

    def outage(_):
        return cluster.postgres.stopped()

    # Each pairs a fault with the place of its victim, of which the first is on duty.
    plans = [[(mishap, 0)] for mishap in mishaps] + [[(outage, 0)]]
    plans += [[(mishap, 0), (outage, 0)] for mishap in mishaps]
    plans += [[(outage, 0), (mishap, 0)] for mishap in mishaps]
    plans += [[(rng.choice(mishaps), 0), (mishap, 1)] for mishap in mishaps]
    rng.shuffle(plans)
    nodes = iter(range(1, FALLS + 1))

    def let_fall(count, within_s):
        for node in itertools.islice(nodes, count):
            time.sleep(rng.uniform(0, 2 * within_s / count))
            fell_at[node] = time.perf_counter()
            cluster.fall(node)

    for plan in plans:
        replicas = cluster.settled()
        with ExitStack() as faults:
            for fault, victim in plan:
                let_fall(2 // len(plan), 0.02)  # in flight when it strikes
                faults.enter_context(fault(replicas[victim]))
            let_fall(BATCH - 4, rng.choice([1, 5, 14]))
        let_fall(2, 0.5)
    assert len(fell_at) == FALLS
    cluster.settled()
    wait_for(lambda: all(map(cluster.alerts, fell_at)))
    time.sleep(15)  # for late copies

    stored = cluster.stored_falls()
    assert sorted(int(fall["node_id"]) for fall in stored) == sorted(fell_at)
    for fall in stored:
        alerts = cluster.alerts(fall["node_id"])
        assert {alert["event_id"] for alert in alerts} == {fall["event_id"]}, alerts
    delays = {}
    for alert, at in zip(cluster.webhook.alerts, cluster.webhook.arrivals, strict=True):
        if alert["kind"] == "fall":
            delays.setdefault(node := int(alert["node_id"]), at - fell_at[node])
    told = sum(len(cluster.alerts(node)) for node in fell_at)
    print(f"slowest alert: {max(delays.values()):.1f} s; alerts: {told}")
    assert {node: delay for node, delay in delays.items() if delay >= 10} == {}


def test_a_change_holds_on_all_within_a_second(cluster):
    cluster.owner.grant("carer", "pause", "acknowledge")
    replicas = cluster.start(3)

    def holds(condition):
        began = time.perf_counter()
        wait_for(lambda: all(map(condition, replicas)))
        assert time.perf_counter() - began < 1

    for node, replica in enumerate(replicas, start=1):
        cluster.fall(node)
        wait_for(lambda: all(each.attempt("home.status")["open_events"] for each in replicas))
        (fall,) = wait_for(lambda: cluster.stored_falls()[node - 1 :])  # noqa: B023
        replica.attempt("events.acknowledge", event_id=fall["event_id"])
        holds(lambda each: not each.attempt("home.status")["open_events"])
        replica.attempt("policy.pause")
        holds(lambda each: not each.answers())
        replica.attempt("policy.resume")
        holds(lambda each: each.answers())
        replica.home.revoke("carer", "nodes")
        holds(lambda each: not each.answers())
        replica.home.grant("carer", "nodes")
        holds(lambda each: each.answers())
        cluster.postgres.stop()
        cluster.postgres.start()
        cluster.settled()
