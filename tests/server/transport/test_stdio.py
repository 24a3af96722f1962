"""The stdio transport, through a real process."""

import json
import os
import subprocess
import threading
import time

import psutil
import pytest

from tests.faults.bad_clients import MIB
from tests.server.transport.wire import call, message
from tests.support.frames import edge_vitals
from tests.support.home import COMMAND
from tests.support.upstream import wait_for


def answers(home, data, *arguments):
    """Every line of stdout must be a message."""
    result = subprocess.run(
        [*COMMAND, "stdio", *arguments], env=home.env, input=data, capture_output=True, timeout=90
    )
    assert (result.returncode, b"Traceback" in result.stderr) == (0, False), result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def lines(*messages):
    return b"".join(each + b"\n" for each in messages)


def test_stdout_holds_only_messages_however_much_is_logged(home):
    requests = lines(message(id=1), call("node.list", 2))
    got = answers(home, requests, "--demo", "--log-level", "debug")
    assert [answer["id"] for answer in got] == [1, 2]


def test_empty_input_ends_it_with_no_output(home):
    assert answers(home, b"") == []


def test_it_answers_before_the_upstream_does(home, upstream):
    upstream.freeze()
    with home.stdio() as client:
        assert client.rpc("tools/list")["tools"]
        assert client.attempt("presence.now")["ok"] is False
        upstream.stream(edge_vitals)
        upstream.thaw()
        assert wait_for(lambda: client.attempt("presence.now").get("present"))


def test_line_ends_a_bom_and_blank_lines_do_not_matter(home):
    data = b"\xef\xbb\xbf%b\r\n\r\n \t\n  %b \n%b" % tuple(message(id=n) for n in (1, 2, 3))
    assert [(a["id"], a["result"]) for a in answers(home, data)] == [(1, {}), (2, {}), (3, {})]


def test_each_bad_line_gets_one_error_and_spoils_no_other(home):
    bad = [b"{", b"\xff", b"[" * 5000 + b"]" * 5000, b"x" * (MIB + 1), b"x" * (20 * MIB)]
    largest = message(id="largest")[:-1].ljust(MIB - 1) + b"}"
    *errors, last = answers(home, lines(*bad, largest))
    assert [error["error"]["code"] for error in errors] == [-32700] * 2 + [-32600] * 3
    assert "1 MiB" in errors[-1]["error"]["message"]
    assert last["id"] == "largest"


def test_files_work_as_stdin_and_stdout(home, tmp_path):
    (requests := tmp_path / "in").write_bytes(lines(*(message("tools/list", n) for n in range(99))))
    with requests.open() as stdin, (tmp_path / "out").open("w+", encoding="utf-8") as stdout:
        command = [*COMMAND, "stdio"]
        subprocess.run(command, env=home.env, stdin=stdin, stdout=stdout, timeout=90, check=True)
        stdout.seek(0)
        assert [json.loads(line)["id"] for line in stdout] == list(range(99))


def test_a_slow_pipeline_gets_every_answer_after_the_input_has_ended(home):
    """As with `ruview-actors stdio < requests | less`."""
    with home.started("stdio") as process:
        process.stdin.write(lines(*(message("tools/list", n) for n in range(10))))
        process.stdin.close()
        ids = []
        for line in process.stdout:
            ids.append(json.loads(line)["id"])
            time.sleep(0.2)
        assert ids == list(range(10))


def test_the_end_of_input_ends_waiting_calls(home):
    home.grant("local", "all")
    with home.stdio() as client:
        client.send(call("events.list", "waiting", wait_s=3600))
        client.rpc("ping")
        client.process.stdin.close()
        assert client.process.wait(60) == 0


def test_it_ends_when_its_reader_has_gone(home):
    with home.stdio() as client:
        client.process.stdout.close()
        client.send(message())
        assert (client.process.wait(60), client.process.log()) == (0, "")


def test_a_client_that_stops_reading_costs_little_and_loses_nothing(home, upstream):
    count = 2000  # about 50 MB of answers
    with home.stdio(version="2025-03-26") as client:
        client.rpc("tools/list")
        upstream.wait_connected()
        process = psutil.Process(client.process.pid)
        before = process.memory_info().rss
        requests = b"\n".join(message("tools/list", n) for n in range(count))
        writer = threading.Thread(target=client.send, args=(requests,))
        writer.start()
        pings = upstream.pings
        wait_for(lambda: upstream.pings > pings)  # meanwhile the other actors carry on
        assert process.memory_info().rss - before < 20 * MIB
        assert [client.next()["id"] for _ in range(count)] == list(range(count))
        writer.join()


@pytest.mark.skipif(not hasattr(os, "get_blocking"), reason="pipes always block here")
def test_a_shared_pipe_is_left_as_it_was_found(home):
    """The next command of a shell script would fail to write to a non-blocking one."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), os.fdopen(writing, "wb") as stdout:
        command = [*COMMAND, "stdio"]
        subprocess.run(command, env=home.env, input=b"", stdout=stdout, timeout=90, check=True)
        assert os.get_blocking(writing)
