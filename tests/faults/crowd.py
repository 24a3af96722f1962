"""Ordinary clients in threads, which carry on through crashes and check every answer."""

import contextlib
import http.client
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.clients import MODERN, VERSIONS, HttpClient, RpcError, ToolError
from tests.vectors.poses import pose

INTERNAL_ERROR = -32603


@contextlib.contextmanager
def repeating(jobs, seed=0):
    """Runs each `job(rng)` of `{job: pause_s}` again and again. Yields a count of outcomes.

    A refusal or a cut connection is an outcome. A hang or an internal error fails the test.
    """
    outcomes, stopping = Counter(), threading.Event()

    def repeat(job, pause_s):
        rng = random.Random(f"{seed}{job.__name__}")
        while not stopping.wait(pause_s):
            outcomes[job.__name__, _outcome(job, rng)] += 1

    with ThreadPoolExecutor(len(jobs)) as pool:
        running = [pool.submit(repeat, job, pause_s) for job, pause_s in jobs.items()]
        try:
            yield outcomes
        finally:
            stopping.set()
    for thread in running:
        thread.result()


def _outcome(job, rng):
    try:
        job(rng)
    except ToolError as error:
        return error.code
    except RpcError as error:
        if error.code == INTERNAL_ERROR:
            raise
        return str(error.code)
    except (ConnectionError, http.client.IncompleteRead, StreamCut):
        return "cut"
    return "ok"


class StreamCut(Exception):
    pass


class _Client(HttpClient):
    def notify(self, method, **params):
        """Its session may have crashed already, which the next call shows."""
        self.http(body={"jsonrpc": "2.0", "method": method, "params": params})

    def exchange(self, request):
        try:
            return super().exchange(request)
        except AssertionError as error:  # an event stream that ends without its response
            raise StreamCut from error


class Crowd:
    """Make it before the server starts, then set `url`. Node 1 must always report a person."""

    def __init__(self, home):
        home.grant("carer", "all", "audit")
        self.url = None
        self.token, self._stranger_token = home.token("carer"), home.token("stranger")

    def client(self, version=MODERN, token=None):
        return contextlib.closing(_Client(self.url, token or self.token, version))

    def jobs(self, pause_s):
        everyone = (self.read, self.pry, self.churn, self.subscribe, self.search, self.look_back)
        return dict.fromkeys(everyone, pause_s)

    def read(self, rng):
        with self.client() as client:
            for _ in range(5):
                answer = client.call("presence.now", node_id="1")
                assert answer["present"] if answer["ok"] else answer["value"] is None, answer

    def pry(self, rng):
        with self.client(token=self._stranger_token) as client:
            answer = client.call("vitals.get_all", node_id="1")
        raise AssertionError(f"the gate let out {answer}")

    def churn(self, rng):
        """A session that is ended properly, or just abandoned."""
        with self.client(rng.choice(VERSIONS[:-1])) as client:
            client.call("pose.subscribe", node_id="1", duration_s=rng.choice((1, 3600)))
            client.rpc("resources/subscribe", uri="ruview://nodes/1/vitals/latest")
            assert client.stream().response.status in (200, 404)
            if rng.random() < 0.5:
                client.http("DELETE")

    def subscribe(self, rng):
        with self.client() as client:
            made = client.call("pose.subscribe", node_id="1", duration_s=2)
            client.call("subscription.next", subscription_id=made["subscription_id"], wait_s=0.5)

    def search(self, rng):
        with self.client() as client:
            skeleton = pose(rng.randrange(200))
            client.call("vector.store_pose", pose=skeleton, node_id="1")
            distances = [
                m["distance"] for m in client.call("vector.search_pose", pose=skeleton)["matches"]
            ]
            assert distances == sorted(distances)

    def look_back(self, rng):
        with self.client() as client:
            client.call("home.status")
            client.call("events.list", kind="left", wait_s=0.2)
            client.call("history.summary", node_id="1", since="10m")
            client.call("policy.audit_log")
