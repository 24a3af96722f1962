import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from ruview_actors.cli.remote.target import mcp_url, read_token
from ruview_actors.model.errors import SetupError
from tests.support.frames import edge_vitals, person
from tests.support.mosquitto import free_port
from tests.support.upstream import wait_for


@pytest.fixture
def two_nodes(upstream):
    upstream.stream(lambda: [edge_vitals(1), edge_vitals(2, presence=False)])


def answer(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def await_readings(client):
    wait_for(lambda: client.attempt("presence.now", node_id="2")["ok"])


def test_with_no_server_it_starts_a_bridge_and_waits_for_the_first_readings(home, two_nodes):
    home.grant("local", "fleet")
    nodes = answer(home.run("call", "ruview.presence.now"))["nodes"]
    assert [(node["node_id"], node["present"]) for node in nodes] == [("1", True), ("2", False)]


def test_a_refusal_exits_with_1_and_quotes_the_grant(home, two_nodes):
    done = home.run("call", "vitals.get_all", "node_id=1", "--agent", "carer")
    assert (done.returncode, done.stdout) == (1, "")
    assert "POLICY_DENIED" in done.stderr
    assert "policy grant carer vitals" in done.stderr


def test_it_finds_this_machines_serve_and_uses_it_when_it_may(home, two_nodes):
    question = ("call", "policy.can_access_vitals", "node_id=1", "vital=all")
    home.grant("carer", "vitals")
    with home.serve() as server:
        home.env["RVAGENT_HTTP_PORT"] = str(server.port)
        assert answer(home.run(*question, "--agent", "carer"))["allowed"]

        token = home.token("carer")
        wait_for(lambda: server.client().http(body={"method": "x"}).status == 401)
        done = home.run(*question)
        assert not answer(done)["allowed"]
        assert "the running `serve`, as the agent `local`" in done.stderr

        home.env["RUVIEW_MCP_TOKEN"] = token
        assert answer(home.run(*question))["allowed"]


def test_no_token_goes_to_another_program_on_the_port(home):
    offered = []

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self):
            offered.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Stranger) as stranger:
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        home.env |= {"RVAGENT_HTTP_PORT": str(stranger.server_port), "RUVIEW_MCP_TOKEN": "secret"}
        done = home.run("call", "node.list")
        stranger.shutdown()
    assert answer(done)["nodes"] == []
    assert "a bridge started for this command" in done.stderr
    assert set(offered) == {None}


def test_a_remote_server_over_tls_with_a_token_file(home, two_nodes, tmp_path):
    authority, pem, ca = trustme.CA(), tmp_path / "server.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca)
    (file := tmp_path / "token").write_text(f"\ufeff{home.token('carer')}\r\n", encoding="utf-8")
    with home.serve("--tls-cert", pem, "--tls-key", pem) as server:
        command = ("call", "node.list", "--url", server.base_url)
        assert "not trusted" in home.run(*command, "--token-file", file).stderr
        home.env["SSL_CERT_FILE"] = str(ca)
        assert answer(home.run(*command, "--token-file", file))["upstreams"]
        refused = home.run(*command)
    assert refused.returncode == 2
    assert "401" in refused.stderr
    assert "RUVIEW_MCP_TOKEN" in refused.stderr


def test_values_are_json_only_where_the_tool_wants_no_text(home, two_nodes):
    home.configure('[nodes.1]\nname = "[1]"')
    home.grant("everyone", "vectors")
    with home.serve() as server:
        await_readings(server.client())
        home.env["RUVIEW_MCP_URL"] = server.url
        pose = json.dumps({"keypoints": person()["keypoints"]})
        stored = answer(home.run("call", "vector.store_pose", "node_id=[1]", f"pose={pose}"))
        listing, misspelt = home.run("call"), home.run("call", "presense.now")
    assert len(stored["embedding"]) == 34
    assert "node.status node_id" in " ".join(listing.stdout.split())
    assert (misspelt.returncode, "did you mean 'presence.now'" in misspelt.stderr) == (2, True)


def test_a_long_poll_outlasts_an_ordinary_calls_deadline(home):
    home.grant("local", "events")
    assert answer(home.run("call", "events.list", "wait_s=6"))["events"] == []


def test_an_unreachable_url_is_one_line_and_status_2(home):
    done = home.run("call", "node.list", "--url", f"127.0.0.1:{free_port()}")
    assert done.returncode == 2
    assert done.stderr.endswith("/mcp: connection refused\n")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["x", "node_id"], "NAME=VALUE"),
        (["x", "a=1", "a=2"], "given twice"),
        (["x", "--url", "http://me:hunter2@127.0.0.1:1"], "give a token separately"),
        (["x", "--url", "127.0.0.1:1", "--agent", "a"], "take no URL"),
    ],
)
def test_bad_usage_names_the_cause(home, arguments, cause):
    done = home.run("call", *arguments)
    assert (done.returncode, cause in done.stderr, "hunter2" in done.stderr) == (2, True, False)


def test_addresses_and_token_files_as_people_write_them(tmp_path):
    assert mcp_url(" pi.local:3100 ") == mcp_url("HTTP://pi.local:3100/mcp/")
    assert mcp_url("https://pi/ruview/mcp") == "https://pi/ruview/mcp"
    for content, cause in [
        (b"", "one token"),
        (b"a\nb", "one line"),
        ("a".encode("utf-16"), "UTF-8"),
    ]:
        (tmp_path / "token").write_bytes(content)
        with pytest.raises(SetupError, match=cause):
            read_token(tmp_path / "token", {})
