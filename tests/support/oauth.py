"""`serve --oauth` in a thread, on a clock that can jump, and a client that shows each step."""

import base64
import contextlib
import hashlib
import html
import http.client
import json
import queue
import re
import secrets
import threading
import time
from functools import partial
from urllib.parse import parse_qsl, urlencode, urlsplit

import attrs
import trio
from click.testing import CliRunner

from ruview_actors.cli.main import cli
from ruview_actors.server.oauth.documents import Documents
from ruview_actors.server.serving import open_server
from tests.support.home import Server

CALLBACK = "https://assistant.example/callback"
PUBLIC_ADDRESS = "93.184.216.34"  # only ever handed to a mock


class Web:
    """Stands in for DNS and for clients' web servers. It opens no connection."""

    def __init__(self):
        self.addresses, self.pages, self.fetched = [PUBLIC_ADDRESS], {}, []

    async def resolve(self, host):
        return self.addresses

    async def get(self, url, address):
        self.fetched.append((url, address))
        if url not in self.pages:
            raise ValueError("its server answered 404")
        return json.dumps(self.pages[url]).encode()


class OAuthHome:
    def __init__(self, home, monkeypatch):
        self.home, self.web, self.ahead_s = home, Web(), 0
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + self.ahead_s)
        documents = partial(Documents, self.web.resolve, self.web.get)
        monkeypatch.setattr("ruview_actors.server.oauth.endpoints.Documents", documents)

    @contextlib.contextmanager
    def serve(self, **http):
        settings, started, stop = self.home.settings(), queue.Queue(), threading.Event()
        http = attrs.evolve(settings.config.http, oauth=True, **http)
        settings = attrs.evolve(settings, config=attrs.evolve(settings.config, http=http))

        async def run():
            async with open_server(settings) as (_, url):
                started.put(url)
                await trio.to_thread.run_sync(stop.wait)

        thread = threading.Thread(target=trio.run, args=[run])
        thread.start()
        server = None
        try:
            yield (server := Server(None, started.get(timeout=30)))
        finally:
            for client in server.clients if server else ():
                client.close()
            stop.set()
            thread.join()

    def owner(self, *arguments):
        """A command, in this process and so on the same clock."""
        return CliRunner().invoke(cli, arguments, env=self.home.env)

    def approve(self, page, agent="phone", role="carer"):
        done = self.owner("approve", code_on(page), "--agent", agent, "--role", role)
        assert done.exit_code == 0, done.output

    def visit(self, url, agent="phone"):
        """What a person does with a sign-in link. Gives where the browser is then sent."""
        page = fetch(url)
        while page.status != 200:
            page = fetch(url := page.headers["Location"])
        self.approve(page.text, agent)
        onward = html.unescape(re.search(r'url=(\?[^"]*)', page.text)[1])
        return fetch(url.partition("?")[0] + onward).headers["Location"]


def code_on(page):
    return re.search(r'id="code">([^<]+)', page)[1]


def fetch(url, body=None, **headers):
    """One exchange, with no redirect followed: `.status`, `.headers`, `.text`, `.json`."""
    parts = urlsplit(url)
    assert parts.hostname in ("127.0.0.1", "localhost")
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        method = "GET" if body is None else "POST"
        connection.request(method, url.partition(parts.netloc)[2], body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
    is_json = response.headers["Content-Type"] == "application/json"
    response.json = json.loads(response.text) if is_json else None
    return response


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class App:
    """An OAuth client. In each step, a parameter given as None is left out."""

    def __init__(self, server, client_id=None, redirect_uri=CALLBACK, name="Assistant"):
        self.base_url, self.redirect_uri = server.base_url, redirect_uri
        self.resource, self.verifier = server.url, secrets.token_urlsafe(40)
        metadata = json.dumps({"client_name": name, "redirect_uris": [redirect_uri]})
        self.client_id = client_id or fetch(f"{self.base_url}/register", metadata).json["client_id"]

    def link(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest())
        asked = {"response_type": "code", "redirect_uri": self.redirect_uri, "state": "a b&c"}
        asked |= {"code_challenge": challenge.rstrip(b"="), "code_challenge_method": "S256"}
        return f"{self.base_url}/authorize?{self._encoded(asked | changes)}"

    def redeem(self, code, **changes):
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": self.verifier}
        return self.post("/token", **form | {"redirect_uri": self.redirect_uri} | changes)

    def refresh(self, tokens, **changes):
        form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return self.post("/token", **form | changes)

    def post(self, path, **form):
        return fetch(self.base_url + path, self._encoded(form))

    def get_code(self, oauth, agent="phone", **changes):
        return query_of(oauth.visit(self.link(**changes), agent))["code"]

    def sign_in(self, oauth, agent="phone", **changes):
        return self.redeem(self.get_code(oauth, agent, **changes)).json

    def _encoded(self, parameters):
        merged = {"client_id": self.client_id, "resource": self.resource} | parameters
        return urlencode({name: value for name, value in merged.items() if value is not None})
