"""Metadata documents. Names are resolved by a mock, and only our own loopback server is reached."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trio
import trustme

from ruview_actors.server.oauth.documents import Documents, get_from
from tests.support.oauth import CALLBACK, PUBLIC_ADDRESS, App, Web, fetch

URL = "https://assistant.example/client.json"
DOCUMENT = {"client_id": URL, "client_name": "Assistant", "redirect_uris": [CALLBACK]}


@pytest.fixture
def web():
    web = Web()
    web.pages[URL] = DOCUMENT
    return web


def test_a_client_signs_in_by_its_document_which_is_fetched_once(oauth, server):
    oauth.web.pages[URL] = DOCUMENT
    app = App(server, URL)
    assert server.client(app.sign_in(oauth)["access_token"]).call("home.status")
    assert fetch(app.link(redirect_uri="https://other.example/")).status == 400
    assert oauth.web.fetched == [(URL, PUBLIC_ADDRESS)]


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.169.254"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1%eth0", "fd00::1"),
        *("ff02::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::1"),
    ],
)
async def test_a_name_with_any_address_that_is_not_public_is_not_fetched(web, address):
    web.addresses = [PUBLIC_ADDRESS, address]
    with pytest.raises(ValueError, match="could not be fetched"):
        await Documents(web.resolve, web.get).fetch(URL)
    assert web.fetched == []


@pytest.mark.parametrize(
    "url",
    [
        *("https://10.0.0.1/a", "https://[::1]/a", "https://2130706433/a", "https://localhost/a"),
        *("https://a.example:8443/a", "https://user@a.example/a", "https://a.example/"),
        *("https://a.example/a/../b", "https://a.example/a#b", "https://a.example/a\r\nb"),
    ],
)
async def test_only_a_plain_https_url_is_fetched(web, url):
    with pytest.raises(ValueError, match="must be https"):
        await Documents(web.resolve, web.get).fetch(url)
    assert web.fetched == []


@pytest.mark.parametrize(
    "change", [{"client_id": f"{URL}2"}, {"client_name": None}, {"redirect_uris": 1}]
)
async def test_a_document_must_describe_itself(web, change):
    web.pages[URL] = DOCUMENT | change
    with pytest.raises(ValueError, match=r"client_id|redirect_uris"):
        await Documents(web.resolve, web.get).fetch(URL)


async def test_a_fetch_that_hangs_is_given_up(web, autojump_clock):
    with pytest.raises(ValueError, match="could not be fetched"):
        await Documents(web.resolve, lambda url, address: trio.sleep_forever()).fetch(URL)


@pytest.fixture
def site(monkeypatch):
    """An HTTPS server for assistant.example, on loopback. Gives its port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = b" " * 20_000 if self.path == "/large" else self.headers["Host"].encode()
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "/")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    monkeypatch.setattr("ruview_actors.network.http._tls_context", lambda: trusting)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("assistant.example").configure_cert(serving)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = serving.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.filterwarnings("ignore:Async generator '(httpcore2|httpx2):ResourceWarning")
async def test_the_checked_address_is_used_and_the_certificate_must_fit_the_name(site):
    host = f"assistant.example:{site}"
    assert await get_from(f"https://{host}/a", "127.0.0.1") == host.encode()
    for url, words in (
        (f"https://other.example:{site}/a", "not be reached"),
        (f"https://{host}/moved", "302"),
        (f"https://{host}/large", "10 KiB"),
    ):
        with pytest.raises(ValueError, match=words):
            await get_from(url, "127.0.0.1")
