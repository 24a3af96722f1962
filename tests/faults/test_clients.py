"""Faulty clients in numbers, against a real process whose memory and descriptors are watched."""

import contextlib
import sys

import psutil
import pytest

from tests.faults import bad_clients
from tests.faults.bad_clients import MIB, refused_requests
from tests.faults.crashing import unexpected_errors
from tests.server.transport.wire import Wire, call, post
from tests.support.frames import edge_vitals
from tests.support.upstream import wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="counts file descriptors")


@pytest.fixture(autouse=True)
def household(home, upstream):
    home.grant("anonymous", "all", "audit")
    upstream.stream(edge_vitals, every_s=0.2)


class Watched:
    def __init__(self, server):
        self.healthy = server.client()
        wait_for(self.is_well)
        self.healthy.call("events.list")
        self.process = psutil.Process(server.process.pid)
        self._memory, self._descriptors = self.process.memory_info().rss, self.process.num_fds()

    def is_well(self):
        return self.healthy.attempt("presence.now", max_age_ms=60_000).get("present")

    def grown_mib(self):
        return (self.process.memory_info().rss - self._memory) // MIB

    def wait_for_release(self):
        wait_for(lambda: self.process.num_fds() <= self._descriptors)


def test_refused_requests_leave_no_memory_behind(home):
    with home.serve() as server:
        watched, grown = Watched(server), {}
        for name, refused in refused_requests().items():
            before = watched.grown_mib()
            for _ in range(40):
                with Wire(server.port) as wire:
                    assert wire.ask(refused.request).status == refused.status
            assert watched.is_well()
            grown[name] = watched.grown_mib() - before
        assert {name: mib for name, mib in grown.items() if mib > 16} == {}
        watched.wait_for_release()
        assert unexpected_errors(server.process.log()) == []


@pytest.mark.parametrize("stall", bad_clients.STALLS)
def test_stalled_clients_stay_under_a_memory_cap_and_go_without_trace(home, stall):
    with home.serve() as server:
        watched = Watched(server)
        for _ in range(3):
            with contextlib.ExitStack() as stack:
                for _ in range(10 if stall is bad_clients.never_reading else 60):
                    stack.callback(stall(server.port).reset)
                assert all(watched.is_well() for _ in range(20))
                # 32 for unfinished bodies, and the allocator's spare, which is trimmed every 3 s.
                wait_for(lambda: watched.grown_mib() < 56, 4)
            watched.wait_for_release()
        assert unexpected_errors(server.process.log()) == []


def test_subscribers_that_vanish_in_mid_stream_harm_no_other(home, upstream):
    upstream.stream(lambda: [edge_vitals(presence=p) for p in (False, True)], every_s=0.02)
    uri = "ruview://nodes/1/vitals/latest"
    with home.serve() as server:
        watched, streams = Watched(server), []
        for _ in range(10):
            client = server.client(version="2025-11-25")
            client.rpc("resources/subscribe", uri=uri)
            streams.append(client.stream())
        for stream in streams:
            assert stream.next()["params"]["uri"] == uri
        for client in server.clients[1:-1]:
            client.close()
        assert all(streams[-1].next()["params"]["uri"] == uri for _ in range(50))
        server.clients[-1].close()
        watched.wait_for_release()
        assert unexpected_errors(server.process.log()) == []


def test_with_few_descriptors_clients_leave_enough_for_files_and_links(home, upstream):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    with home.serve(preexec_fn=limit) as server, contextlib.ExitStack() as stack:
        watched = Watched(server)
        for _ in range(200):
            stack.enter_context(bad_clients.slow_head(server.port))
        with Wire(server.port) as wire:
            assert wire.ask(post(call("policy.audit_log"))).json["result"].keys() == {"content"}
        upstream.drop()
        upstream.wait_connected()
        home.pause()
        wait_for(lambda: not watched.is_well())
        assert unexpected_errors(server.process.log()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="changes the limit of a running process")
def test_it_recovers_when_descriptors_have_run_out_altogether(home, upstream):
    with home.serve() as server:
        watched = Watched(server)
        limits = watched.process.rlimit(psutil.RLIMIT_NOFILE)
        watched.process.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
        with Wire(server.port) as queued:
            queued.send(post())
            upstream.drop()

            def has_logged_all():
                watched.healthy.attempt("node.list")  # an idle connection would be given up
                faults = "cannot accept", "no link to the server", "policy.json cannot be read"
                return all(map(server.process.log().__contains__, faults))

            wait_for(has_logged_all)
            assert watched.healthy.attempt("presence.now")["error"] == "POLICY_DENIED"
            watched.process.rlimit(psutil.RLIMIT_NOFILE, limits)
            assert queued.response().status == 200
        upstream.wait_connected()
        wait_for(watched.is_well)
        assert "crashed" not in server.process.log()
