"""One home on several machines: real processes, each with its own network and its own disk."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.duty.asking import alerted, is_ready
from tests.replicas.network import DATABASE, SERVICES, Hub, Machine
from tests.support.frames import edge_vitals, sensing_update
from tests.support.home import Home
from tests.support.postgres import Postgres
from tests.support.upstream import FakeUpstream, wait_for
from tests.support.webhook import Webhook

STEADY_NODE = 250


def packet(node, **changes):
    """What the sensing server sends for one packet of a node."""
    return [edge_vitals(node, **changes), sensing_update(node, edge=True)]


class Replica(Machine):
    def __init__(self, cluster, number):
        super().__init__(cluster.stack, cluster.hub, number)
        self._cluster, self.home = cluster, cluster.new_home(f"replica{number}")
        self._running = cluster.stack.enter_context(contextlib.ExitStack())

    def start(self):
        self._running.close()
        with self.entered():
            serving = self.home.serve("--host", self.address, "--port", "3100")
            self.server = self._running.enter_context(serving)
        self.process = self.server.process

    def kill(self):
        self.process.kill()
        self.process.wait()

    def attempt(self, tool, token=None, **arguments):
        with contextlib.closing(self.server.client(token or self._cluster.token)) as client:
            return client.attempt(tool, **arguments)

    def answers(self):
        return "nodes" in self.attempt("node.list")

    def is_leading(self):
        return self.attempt("home.status").get("recording", {}).get("by") == "this_process"

    def is_ready(self):
        return is_ready(self.server) and self.answers()


class Cluster:
    def __init__(self, stack, folder):
        self.stack, self._folder, self.hub = stack, folder, Hub(stack)
        stack.enter_context(self.hub.entered())
        self.postgres = stack.enter_context(Postgres(DATABASE))
        self.upstream = stack.enter_context(FakeUpstream(host=SERVICES))
        self.webhook = stack.enter_context(Webhook(SERVICES))
        self.upstream.stream(lambda: packet(STEADY_NODE), 0.25)
        self.config = self.webhook.rule()
        self.owner = self.new_home("laptop")  # where no bridge runs
        self.owner.grant("everyone", "all")
        self.token = self.owner.token("carer")

    def new_home(self, name):
        home = Home(self._folder / name)
        home.env["RUVIEW_DATABASE_URL"] = self.postgres.url("postgres")
        home.env["RUVIEW_SENSING_SERVER_URL"] = self.upstream.url
        home.configure(self.config)
        return home

    def start(self, count):
        """The replicas, with the one on duty first."""
        self.replicas = [Replica(self, number) for number in range(1, count + 1)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(Replica.start, self.replicas))
        return self.settled()

    def settled(self):
        wait_for(lambda: all(replica.is_ready() for replica in self.replicas))
        (holder,) = wait_for(lambda: [each for each in self.replicas if each.is_leading()][:1])
        return [holder, *(each for each in self.replicas if each is not holder)]

    def fall(self, node):
        self.upstream.send(*packet(node, fall_detected=True))

    def alerts(self, node):
        """The first word of each time that this node's fall was told."""
        return [each for each in alerted(self.webhook) if each["node_id"] == str(node)]

    def stored_falls(self):
        query = "SELECT body FROM ruview_history.events WHERE kind = 'fall' ORDER BY seq"
        return [json.loads(line) for line in self.postgres.sql(query).splitlines()]

    def wait_until_sent(self, count):
        query = (
            "SELECT count(sent_ms) FROM ruview_history.deliveries "
            "JOIN ruview_history.events USING (seq) WHERE kind = 'fall'"
        )
        wait_for(lambda: self.postgres.sql(query) == str(count))


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path)
