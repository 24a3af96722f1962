"""Crashes in a real `serve` or `stdio`, seen by its clients."""

import contextlib
import random
import time

import pytest

from tests.faults.crashing import ProcessEnded, driven, unexpected_errors
from tests.faults.crowd import Crowd, repeating
from tests.server.transport.wire import call, message
from tests.support.frames import edge_vitals, sensing_update
from tests.support.mosquitto import Mosquitto
from tests.support.upstream import wait_for

URI = "ruview://nodes/1/vitals/latest"


def test_every_actor_crashes_in_random_order_under_load(home, upstream, tmp_path):
    crowd = Crowd(home)
    upstream.stream(lambda: sensing_update(1))
    with contextlib.ExitStack() as stack:
        home.env["RUVIEW_MQTT_URL"] = stack.enter_context(Mosquitto(tmp_path)).url
        home.configure("[[alerts]]\nmqtt_topic = 'alerts'\n[vectors]\npath = 'vectors.db'")
        server, actors = stack.enter_context(driven(home.serve()))
        crowd.url = server.url
        wait_for(lambda: "sensing/ingest/1" in actors.paths())
        # Last, since the crash of their supervisor does end all sessions.
        paths = [path for path in actors.paths() if path != "sessions"]
        random.Random(1).shuffle(paths)
        bystander = stack.enter_context(crowd.client("2025-11-25"))
        bystander.rpc("resources/subscribe", uri=URI)
        jobs = crowd.jobs(pause_s=0.02)
        with repeating(jobs) as outcomes:
            for path in paths:
                time.sleep(0.55)  # a faster run of crashes would rightly end the process
                wait_for(lambda path=path: actors.crash(path))
            stream = bystander.stream()
            upstream.stream(lambda: [edge_vitals(1, rssi=random.randrange(-90, -30))])
            wait_for(lambda: stream.next()["params"].get("uri") == URI)
            actors.crash("sessions")
            upstream.stream(lambda: sensing_update(1))
            outcomes.clear()
            for job in jobs.keys() - {crowd.pry}:
                wait_for(lambda job=job: outcomes[job.__name__, "ok"])
        assert outcomes["pry", "POLICY_DENIED"]
        assert unexpected_errors(server.process.log()) == []
    assert home.run("audit", "verify").returncode == 0


def test_a_session_whose_actor_crashed_is_told_to_start_again(home):
    with driven(home.serve()) as (server, actors):
        doomed = server.client(version="2025-11-25")
        (session,) = wait_for(lambda: [p for p in actors.paths() if p.startswith("sessions/")])
        spared, stream = server.client(version="2025-11-25"), doomed.stream()
        assert stream.response.status == 200
        actors.crash(session)
        assert (stream.next(), doomed.http(body=message()).status) == (None, 404)
        assert spared.rpc("ping") == {}


@pytest.mark.parametrize("path", ["transport", "sessions"])
def test_no_stdio_request_is_left_unanswered_by_a_crash(home, upstream, path):
    """There is no connection whose end could tell the client to ask again."""
    home.grant("local", "all")
    upstream.stream(edge_vitals)
    with driven(home.stdio()) as (client, actors):
        following = {"node_id": "1", "primitive": "bed_exit", "duration_s": 3600}
        made = wait_for(
            lambda: client.attempt("primitives.subscribe", **following).get("subscription_id")
        )
        client.send(call("subscription.next", "waiting", subscription_id=made, wait_s=2))
        client.rpc("ping")
        actors.crash(path)
        answered = set()
        for number in range(40):
            client.send(message(id=number))
            while number not in answered:
                answered.add(client.next().get("id"))
            if "waiting" in answered:
                break
            time.sleep(0.25)
        assert "waiting" in answered


@pytest.mark.parametrize(
    ("command", "path"), [("serve", "transport"), ("serve", "policy"), ("stdio", "household")]
)
def test_a_crash_loop_ends_the_process_with_its_cause(home, command, path):
    with driven(home.started(command)) as (process, actors):
        with contextlib.suppress(ProcessEnded):
            for _ in range(500):
                actors.crash(path)
        assert process.wait(60) == 1
        last_words = process.log().splitlines()[-1]
        assert ("giving up" in last_words, f"{path} crashed: Killed" in last_words) == (True, True)
