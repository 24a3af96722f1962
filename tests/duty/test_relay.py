"""`stdio` and the commands answer through the running `serve`."""

import json
import socket
import sys

import pytest

from tests.duty.asking import alerted, fall, grant_all, hears, is_leading, wait_until_sent
from tests.support.faults import frozen
from tests.support.frames import edge_vitals
from tests.support.upstream import FakeUpstream, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="each runs its own bridge there")


def request(request_id, method, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def imported(log):
    return {line.rpartition("|")[2].strip() for line in log.splitlines() if "|" in line}


def test_stdio_knows_what_serve_knows_as_its_own_agent(home, upstream):
    home.grant("carer", "events")
    home.token("somebody")
    with home.serve():
        upstream.send(edge_vitals(1))
        home.env["PYTHONPROFILEIMPORTTIME"] = "1"
        with home.stdio("--agent", "carer") as carer, home.stdio("--tools", "events.*") as other:
            assert wait_for(lambda: carer.attempt("presence.now", max_age_ms=99_000)["ok"])
            assert carer.call("events.list", wait_s=30)["events"]
            assert "agent local " in str(other.attempt("events.list")).lower()
            names = [tool["name"] for tool in other.rpc("tools/list")["tools"]]
            assert sorted(names) == ["ruview_events_acknowledge", "ruview_events_list"]
            assert upstream.connections == 1
            modules = imported(carer.process.log())
            assert "socket" in modules
            assert not modules & {"trio", "click", "attrs", "msgspec", "sqlite3"}
        done = home.run("call", "events.list", "--agent", "carer")
        assert json.loads(done.stdout)["events"]
        assert not imported(done.stderr) & {"mcp", "httpx2", "ruview_actors.bridge"}


def test_a_pipeline_gets_its_answers_and_a_bad_option_its_cause(home):
    lines = [request(1, "ping"), "x" * (2 << 20), request("b", "ping")]
    with home.serve():
        done = home.run("stdio", input="\r\n".join(map(json.dumps, lines)))
        refused = home.run("stdio", "--tools", "nothing.*")
    answers = list(map(json.loads, done.stdout.splitlines()))
    assert ([answer["id"] for answer in answers], done.returncode) == ([1, None, "b"], 0)
    assert (refused.returncode, "matches no tool" in refused.stderr) == (2, True)


@pytest.mark.parametrize("ending", ["terminate", "kill", "freeze"])
def test_a_conversation_moves_to_serve_and_back_unnoticed(home, upstream, ending):
    grant_all(home)
    upstream.stream(lambda: edge_vitals(1), 0.2)
    with home.stdio(version="2025-03-26") as client:
        wait_for(lambda: hears(client))
        waiting = {"name": "ruview_events_list", "arguments": {"kind": "fall", "wait_s": 100}}
        client.send(request("long", "tools/call", **waiting))
        with home.serve() as server:
            wait_for(lambda: upstream.connections == 2 and upstream.clients == 1)
            client.send([request(7, "ping")])  # only the version that it chose has batches
            assert [answer["id"] for answer in client.next()] == [7]
            if ending == "freeze":
                with frozen(server.process):
                    wait_for(lambda: upstream.connections == 3 and is_leading(client))
                    server.process.kill()
            getattr(server.process, ending, server.process.kill)()
            server.process.wait()
        wait_for(lambda: upstream.connections == 3 and hears(client))
        upstream.send(fall())
        answer = client.next()
        assert (answer["id"], "structuredContent" in answer["result"]) == ("long", False)
        assert json.loads(answer["result"]["content"][0]["text"])["events"][0]["kind"] == "fall"


def test_a_serve_with_a_wrong_address_does_not_deafen_a_stdio_with_the_right_one(home, webhook):
    home.configure(webhook.rule())
    with FakeUpstream() as wrong, FakeUpstream() as right:
        wrong.refuse_with = 404
        home.env["RUVIEW_SENSING_SERVER_URL"] = wrong.url
        with home.serve() as server:
            wait_for(lambda: server.client().call("node.list")["upstreams"][0]["last_error"])
            home.env["RUVIEW_SENSING_SERVER_URL"] = right.url
            with home.stdio():
                right.send(fall())
                wait_until_sent(home, 1)
    assert len(alerted(webhook)) == 1


def test_only_a_reader_of_the_home_gets_in_and_only_serve_is_believed(home):
    with home.serve():
        (port_file,) = (home.path / "run").glob("*.port")
        assert not (port_file.stat().st_mode | port_file.parent.stat().st_mode) & 0o077
        version, port, secret, answer = port_file.read_bytes().split()
        with socket.create_connection(("127.0.0.1", int(port))) as stranger:
            stranger.sendall(b"0" * 64 + b" " + b"local".hex().encode() + b"  \n")
            assert stranger.recv(100) == b""
        port_file.write_bytes(b" ".join((version, port, secret, answer[::-1])))
        assert "started for this command" in home.run("call", "node.list").stderr
