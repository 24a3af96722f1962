"""`run --while`, with real processes."""

import signal
from contextlib import contextmanager, nullcontext

import psutil
import pytest

from tests.support.frames import edge_vitals
from tests.support.upstream import wait_for

# It notes the signal, ignores it, and has a child that ignores it too.
STUBBORN = """
trap '' TERM USR1; sleep 600 &
trap 'echo TERM >> "$0.signals"' TERM; trap 'echo USR1 >> "$0.signals"' USR1
echo $$ $! >> "$0"
while :; do wait; done
"""


class Office:
    def __init__(self, home, upstream, server, pids):
        self.home, self.upstream, self.server, self._pids = home, upstream, server, pids
        pids.touch()
        self.sense(False)

    def sense(self, present):
        self.upstream.stream(lambda: edge_vitals(1, presence=present, motion=False))

    def arguments(self, *options):
        url = ["--url", self.server.url] if self.server else []
        return ["run", *url, "--while", "absent", "--room", "office", *options]

    @contextmanager
    def running(self, *options):
        command = ["--", "sh", "-c", STUBBORN, self._pids]
        with self.home.started(*self.arguments(*options), *command) as gate:
            wait_for(self.starts)
            yield gate

    def starts(self):
        return len(self._pids.read_text().splitlines())

    def signals(self):
        return self._pids.with_suffix(".signals").read_text().split()

    def all_are_gone(self):
        try:
            pids = [int(pid) for pid in self._pids.read_text().split()]
            return all(
                not psutil.pid_exists(p) or psutil.Process(p).status() == "zombie" for p in pids
            )
        except psutil.NoSuchProcess:
            return False


@pytest.fixture
def office(home, upstream, tmp_path):
    home.configure('history.departure_hold_s = 0.2\nrooms.office.nodes = ["1"]')
    with home.serve() as server:
        yield Office(home, upstream, server, tmp_path / "pids")


def test_a_return_stops_the_whole_group_with_the_chosen_signal_and_then_for_good(office):
    with office.running("--signal", "sigusr1", "--grace", "2") as gate:
        office.sense(True)
        assert gate.wait(60) == 75
        assert "Stopped: someone is sensed at node 1" in gate.log()
    assert office.signals() == ["USR1"]
    wait_for(office.all_are_gone)


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        (lambda office, gate: office.upstream.stream(None), 75),
        (lambda office, gate: office.home.pause(), 75),
        (lambda office, gate: office.server.process.kill(), 75),
        (lambda office, gate: gate.terminate(), 128 + signal.SIGTERM),
        (lambda office, gate: gate.kill(), -signal.SIGKILL),
    ],
    ids=["silent sensor", "pause", "lost bridge", "terminated", "killed"],
)
def test_no_child_is_left_behind(office, mishap, status):
    with office.running() as gate:
        mishap(office, gate)
        assert gate.wait(60) == status
    wait_for(office.all_are_gone)


@pytest.mark.parametrize("with_serve", [True, False])
def test_it_needs_no_url(home, upstream, tmp_path, with_serve):
    home.configure('history.departure_hold_s = 0.2\nrooms.office.nodes = ["1"]')
    with home.serve() if with_serve else nullcontext():
        office = Office(home, upstream, None, tmp_path / "pids")
        with office.running() as gate:
            office.sense(True)
            assert gate.wait(60) == 75
    wait_for(office.all_are_gone)


def test_restart_outlasts_a_return_and_a_pause(office):
    with office.running("--restart") as gate:
        office.sense(True)
        wait_for(office.all_are_gone)
        office.sense(False)
        wait_for(lambda: office.starts() == 2)
        office.home.pause()
        wait_for(lambda: "Waiting: The owner has paused" in gate.log())
        office.home.pause(False)
        wait_for(lambda: office.starts() == 3)


def test_exit_statuses(office):
    def run(*arguments, **options):
        return office.home.run(*office.arguments(*arguments), **options)

    done = run("sh", "-c", "cat; exit 7", input="passed through")
    assert (done.returncode, done.stdout) == (7, "passed through")
    assert run("sh", "-c", "kill -9 $$").returncode == 137
    assert run("no-such-program").returncode == 127
    assert run("--for", "1h", "--timeout", "0", "true").returncode == 124
    assert "not a signal" in run("--signal", "halt", "true").stderr
