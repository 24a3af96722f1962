import contextlib
import ssl

import pytest
import trustme

from tests.faults.bad_clients import MIB
from tests.server.transport.wire import head, message, post


@pytest.fixture
def trusting(home):
    """A client's context, for a home that serves HTTPS."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert := home.path / "cert.pem")
    issued.private_key_pem.write_to_path(key := home.path / "key.pem")
    home.configure(f"[http]\ntls_cert = '{cert}'\ntls_key = '{key}'")
    return context


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_large_and_pipelined_messages_cross_tls(start, poller, trusting, version):
    trusting.maximum_version = version
    wire = start(poller).connect(tls=trusting, window=65_536)
    assert wire.ask(post(message().ljust(MIB))).status == 200
    wire.send(b"".join(post(message("tools/list", id)) for id in range(200)))
    assert [wire.response().json["id"] for _ in range(200)] == list(range(200))


def test_the_end_of_a_stream_is_announced(start, trusting):
    """Without TLS's closing alert, strict clients take a body with no length for a cut one."""
    server = start()
    wire, stream = server.connect(tls=trusting), server.connect(tls=trusting)
    opened = wire.ask(post(message("initialize", protocolVersion="2025-06-18")))
    session = {"Mcp_Session_Id": opened.headers["Mcp-Session-Id"]}
    assert stream.ask(head("GET /mcp HTTP/1.1", **session)).status == 200
    assert wire.ask(head("DELETE /mcp HTTP/1.1", Connection="close", **session)).status == 200
    assert (wire.rest(), stream.rest()) == (b"", b": open\n\n")


def test_failed_and_stalled_handshakes_harm_nobody(start, poller, trusting):
    server = start(poller)
    stalled = server.connect().send(b"\x16\x03\x01\x02\x00\x01")
    with pytest.raises(ssl.SSLCertVerificationError):
        server.connect(tls=ssl.create_default_context())
    with contextlib.suppress(ConnectionError):
        assert b"200 OK" not in server.connect().send(post()).rest()
    assert server.connect(tls=trusting).ask(post()).status == 200
    server.wait(11)
    assert b"HTTP" not in stalled.rest()


def test_serve_announces_an_https_address(home, trusting):
    with home.serve() as server:
        assert server.url.startswith("https://127.0.0.1:")
