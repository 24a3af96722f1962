"""How `serve` and `stdio` start and stop."""

import signal
import socket
import sys

import pytest

from tests.server.transport.wire import Wire, call, post

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")


def assert_one_line(result, cause):
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_a_taken_port_is_one_line(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_one_line(home.run("serve", "--port", port), f"port {port} is taken")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("RVAGENT_HTTP_PORT", "eighty", "RVAGENT_HTTP_PORT"),
        ("RUVIEW_RATE_LIMIT", "0", "RUVIEW_RATE_LIMIT"),
        ("RUVIEW_SENSING_SERVER_URL", "ftp://127.0.0.1:1", "RUVIEW_SENSING_SERVER_URL"),
        ("RUVIEW_ALLOWED_ORIGINS", "*", "not an origin"),
        ("RUVIEW_ALLOWED_HOSTS", "https://home.test", "without a scheme"),
        ("RUVIEW_ALLOWED_HOSTS", "home.test", "token create"),
        ("RUVIEW_HOME", "~nobody-has-this-name/ruview", "RUVIEW_HOME"),
    ],
)
def test_a_bad_variable_is_one_line(home, variable, value, cause):
    home.env[variable] = value
    assert_one_line(home.run("serve"), cause)


@pytest.mark.parametrize(
    ("command", "toml", "cause"),
    [
        ("stdio", "[limits]\nsesions = 3", "did you mean 'sessions'"),
        ("stdio", "[[alerts]]\nwebhook = 'nowhere'", "alert rule 1"),
        ("serve", "[http\n", "line 1"),
        ("serve", "[http]\ntls_cert = 'absent.pem'", "--tls-key"),
        ("serve", "[http]\ntls_cert = 'absent.pem'\ntls_key = 'absent.pem'", "absent.pem"),
    ],
)
def test_a_bad_config_file_is_one_line(home, command, toml, cause):
    home.configure(toml)
    assert_one_line(home.run(command), cause)


def assert_stops_cleanly(home, process, number):
    """The audit trail stops last, so it holds a call made just before the signal."""
    process.send_signal(number)
    assert (process.wait(60), process.log()) == (0, "")
    assert "node.list" in home.run("audit").stdout


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_serve_in_order_and_frees_its_port(home, number):
    home.grant("anonymous", "all")
    with home.serve() as server, Wire(server.port) as waiting:
        waiting.send(post(call("events.list", wait_s=3600)))
        client = server.client(version="2025-11-25")
        stream = client.stream()
        assert stream.response.status == 200
        client.attempt("node.list")
        assert_stops_cleanly(home, server.process, number)
        assert (stream.next(), waiting.rest()) == (None, b"")
    with home.serve("--port", server.port) as again:
        assert again.client().rpc("tools/list")["tools"]


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_stdio_in_order(home, number):
    with home.stdio() as client:
        client.attempt("node.list")
        assert_stops_cleanly(home, client.process, number)
