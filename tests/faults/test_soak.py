"""Everything at once, for SOAK_MINUTES (20). Run it with `-m slow -s` to see the figures."""

import contextlib
import itertools
import os
import re
import statistics
import threading
import time
from collections import Counter, defaultdict, deque

import psutil
import pytest

from tests.faults.bad_clients import STALLS, refused_requests
from tests.faults.crashing import driven, unexpected_errors
from tests.faults.crowd import Crowd, repeating
from tests.server.transport.wire import Wire
from tests.support import faults as machine
from tests.support.frames import edge_vitals, person, sensing_update
from tests.support.mosquitto import Mosquitto
from tests.support.upstream import wait_for

SECONDS = float(os.environ.get("SOAK_MINUTES", 20)) * 60
WARM_UP = 0.25
REST_S = 90  # takes in a full collection, which the server spaces out on a busy machine
# With a fall every 1.5 s, a node's falls are too far apart to count as one burst.
NODES = range(2, 26)
WITNESS = 99
SESSION_TTL_S = 5
DISK_ERRORS = (
    "nothing is being recorded|audit trail cannot be written|cannot agree on duty|vectors.db"
)
CONFIG = f"""
[limits]
session_ttl_s = {SESSION_TTL_S}
[vectors]
path = "vectors.db"
capacity = 400
"""


def household():
    """A person who never holds one pose, beside nodes that report once a second."""
    for tick in itertools.count():
        skeleton = person()
        skeleton["keypoints"][tick % 17]["x"] += tick % 199
        others = [edge_vitals(node, rssi=-40 - tick % 30) for node in NODES[tick % 10 :: 10]]
        yield [sensing_update(1, persons=[skeleton]), *others]


class Falls:
    """A fall has reached the bridge if the frame sent after it, from another node, shows."""

    def __init__(self, upstream, crowd):
        self._upstream, self._crowd = upstream, crowd
        self._turns = enumerate(itertools.cycle(NODES), start=1)
        self.sent = defaultdict(list)  # Unix ms, by node id
        self.reached = set()  # of (node id, Unix ms)
        self.datable = threading.Lock()  # held while a fall could not be known by its time

    def fall(self, rng):
        with self.datable:
            self._fall()

    def _fall(self):
        if not self._upstream.clients:
            return
        serial, node = next(self._turns)
        sent_ms = time.time_ns() // 1_000_000
        self.sent[str(node)].append(sent_ms)
        detector = edge_vitals(WITNESS, motion_energy=serial)
        self._upstream.send(edge_vitals(node, fall_detected=True), detector)
        time.sleep(0.5)
        with self._crowd.client() as client:
            answer = client.call("vitals.get_all", node_id=WITNESS, max_age_ms=60_000)
        if answer.get("motion_energy") == serial:
            self.reached.add((str(node), sent_ms))

    def times_stored(self):
        """Each stored fall counts for the last one sent to its node before it."""
        stored, cursor = Counter(), "0"
        with self._crowd.client() as client:
            while (page := client.call("events.list", kind="fall", cursor=cursor))["events"]:
                for event in page["events"]:
                    sent = self.sent[event["node_id"]]
                    sent_ms = max(ms for ms in sent if ms <= event["timestamp_ms"] + 1000)
                    stored[event["node_id"], sent_ms] += 1
                cursor = page["next_cursor"]
        return stored


class Faults:
    def __init__(self, upstream, broker, actors, port, token):
        self._upstream, self._broker, self._actors, self._port = upstream, broker, actors, port
        self._auth = {"Authorization": f"Bearer {token}"}
        self._refused = list(refused_requests(**self._auth).values())
        self._stalled = deque()
        self.restarts_s = []

    def crash(self, rng):
        by_kind = defaultdict(list)
        for path in self._actors.paths():
            by_kind[path.rstrip("0123456789")].append(path)
        if seconds := self._actors.crash(rng.choice(by_kind[rng.choice(sorted(by_kind))])):
            self.restarts_s.append(seconds)

    def break_upstream(self, rng):
        upstream = self._upstream
        match rng.randrange(7):
            case 0:
                upstream.drop()
            case 1:
                _between(upstream.stop, upstream.start, 2)
            case 2:
                _between(upstream.freeze, upstream.thaw, 7)
            case 3:
                upstream.send("{", b"\xff\x00", '{"type": "edge_vitals"}', "[" * 5000)
            case 4:
                upstream.send("x" * (5 << 20))
            case 5:
                upstream.send(*(sensing_update(1) for _ in range(500)))
            case 6:
                upstream.refuse_with = 401
                upstream.drop()
                time.sleep(2)
                upstream.refuse_with = None

    def break_broker(self, rng):
        broker = self._broker
        for payload in ("true", b"\xff", "{" * 5000, "false") * 20:
            broker.publish("ruview/seed-01/bfld/presence/state", payload)
        if rng.random() < 0.5:
            _between(broker.stop, broker.start, 2)
        else:
            _between(broker.freeze, broker.thaw, 7)

    def misbehave(self, rng):
        refused = rng.choice(self._refused)
        with Wire(self._port) as wire:
            assert wire.ask(refused.request).status in (refused.status, 503)
        self._stalled.append(rng.choice(STALLS)(self._port, **self._auth))
        if len(self._stalled) > 15:  # long enough for the server's deadlines to pass
            self._stalled.popleft().reset()

    def release(self):
        while self._stalled:
            self._stalled.popleft().close()


class MachineFaults:
    """Of the disk, the clock and the processes of the home, one at a time."""

    def __init__(self, home, server, faults, datable):
        self._home, self._process = home, server.process
        self._faults, self._datable = faults, datable

    def break_machine(self, rng):
        match rng.randrange(5):
            case 0:
                with self._faults.hanging_disk():
                    time.sleep(7)
            case 1:  # with this limit, every write to a file fails
                process = psutil.Process(self._process.pid)
                limits = process.rlimit(psutil.RLIMIT_FSIZE)
                process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
                time.sleep(3)
                process.rlimit(psutil.RLIMIT_FSIZE, limits)
            case 2:
                with self._datable:
                    self._faults.set_clock(rng.choice((3600, 365 * 86_400, -1_700_000_000)))
                    time.sleep(3)
                    self._faults.set_clock(0)
                    time.sleep(1)
            case 3:  # the editor's process takes over, and then hands back
                with self._home.started("stdio"), self._datable:
                    time.sleep(1)
                    with machine.frozen(self._process):
                        time.sleep(8)
                    time.sleep(3)
            case 4:
                with self._home.started("serve") as rival:
                    time.sleep(5)
                    rival.kill()


def _between(start, stop, seconds):
    start()
    time.sleep(seconds)
    stop()


def census(process, actors, mapped):
    """The level at rest: the least of many looks, once the clients' sessions have expired.

    Mapped files count as a fixed `mapped`, since paging them out would hide growth.
    """
    wait_for(lambda: not any(path.startswith("sessions/") for path in actors.paths()))
    looks = []
    for _ in range(REST_S):
        memory = process.memory_info()
        looks.append(
            ((memory.rss - memory.shared + mapped) / 1e6, actors.tasks(), process.num_fds())
        )
        time.sleep(1)
    return dict(
        zip(("MB", "tasks", "descriptors"), map(min, zip(*looks, strict=True)), strict=True)
    )


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 600)
def test_nothing_leaks_and_every_fall_is_stored_once(home, upstream, tmp_path):
    home.configure(CONFIG)
    crowd, preloaded = Crowd(home), machine.Faults(home, tmp_path)
    upstream.stream(household().__next__, every_s=0.1)
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(tmp_path))
        home.env["RUVIEW_MQTT_URL"] = broker.url
        server, actors = stack.enter_context(driven(home.serve()))
        crowd.url, process = server.url, psutil.Process(server.process.pid)
        falls = Falls(upstream, crowd)
        faults = Faults(upstream, broker, actors, server.port, crowd.token)
        stack.callback(faults.release)
        jobs = crowd.jobs(pause_s=0.25) | {
            falls.fall: 1,
            faults.crash: 2,
            faults.misbehave: 1,
            faults.break_upstream: 15,
            faults.break_broker: 20,
            MachineFaults(home, server, preloaded, falls.datable).break_machine: 10,
        }
        outcomes, levels, mapped = Counter(), [], 0
        for share in (WARM_UP, 1 - WARM_UP):
            with repeating(jobs, seed=share) as counted:
                time.sleep(SECONDS * share)
            faults.release()
            outcomes += counted
            wait_for(lambda: upstream.clients)
            mapped = mapped or process.memory_info().shared
            levels.append(census(process, actors, mapped))
        stored, log = falls.times_stored(), server.process.log()
        cpu_s = sum(process.cpu_times()[:2])

    warm, end = levels
    restarts = faults.restarts_s
    print(f"warmed up: {warm}\nat the end: {end}\nserver CPU: {cpu_s:.0f} s")
    print(f"{len(restarts)} restarts: median {statistics.median(restarts)}, worst {max(restarts)}")
    sent = sum(map(len, falls.sent.values()))
    print(f"falls: {sent} sent, {len(falls.reached)} seen to arrive, {stored.total()} stored")
    print(*(f"{job} {end}: {count}" for (job, end), count in sorted(outcomes.items())), sep="\n")
    assert {
        "lost": sorted(falls.reached - stored.keys()),
        "repeated": [fall for fall, count in stored.items() if count > 1],
        "grown": [name for name in warm if end[name] > warm[name] * 1.05],
        "errors": [line for line in unexpected_errors(log) if not re.search(DISK_ERRORS, line)],
    } == {"lost": [], "repeated": [], "grown": [], "errors": []}
    assert len(falls.reached) > sent / 2
    assert all(outcomes[job.__name__, "ok"] for job in jobs if job != crowd.pry)
    assert home.run("audit", "verify").returncode == 0
