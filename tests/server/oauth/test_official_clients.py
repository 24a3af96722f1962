"""The official Python client and the conformance suite sign in."""

import json
import re
import socket
import subprocess
from contextlib import closing

import pytest
import trio
from mcp import Client
from mcp.client.oauth import BrowserAuth, OAuthError

from ruview_actors.server.oauth.grants import ACCESS_S
from tests.interop.programs import CLIENTS, find_node
from tests.interop.python_client import CLIENT_WARNINGS
from tests.support.oauth import App, fetch
from tests.support.upstream import wait_for

DOCUMENT = "https://assistant.example/client.json"
SUITE = CLIENTS / "node_modules" / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"


class NobodyApproves(Exception):
    pass


@pytest.mark.slow
@CLIENT_WARNINGS
@pytest.mark.parametrize(
    ("mode", "document"), [("legacy", None), ("auto", None), ("auto", DOCUMENT)]
)
async def test_the_python_client_signs_in_refreshes_and_is_revoked(
    oauth, server, nursery, mode, document
):
    pages, callback = [], "http://127.0.0.1/cimd/callback"
    described = {"client_id": DOCUMENT, "client_name": "Tests", "redirect_uris": [callback]}
    oauth.web.pages[DOCUMENT] = described

    async def open_url(url):
        pages.append(url)
        if len(pages) > 1:
            raise NobodyApproves
        nursery.start_soon(trio.to_thread.run_sync, lambda: fetch(oauth.visit(url)))

    async def ask(client):
        assert not (await client.call_tool("ruview_home_status", {})).is_error

    auth = BrowserAuth("Tests", open_url=open_url, client_metadata_url=document)
    async with Client(server.url, auth=auth, mode=mode) as client:
        await ask(client)
        oauth.ahead_s = ACCESS_S + 1
        await ask(client)
    wait_for(lambda: "oauth.refresh" in oauth.owner("audit").output)
    assert len(oauth.web.fetched) == bool(document)
    oauth.owner("token", "revoke", "phone")
    other = server.client(oauth.home.token("other"))
    wait_for(lambda: other.http(body="{}").status != 401)  # so the server has followed the policy
    with pytest.raises(OAuthError, match="NobodyApproves"):
        async with Client(server.url, auth=auth, mode=mode) as client:
            await ask(client)


@pytest.mark.slow
def test_the_conformance_suites_authorization_scenarios(oauth, server, tmp_path):
    with closing(socket.create_server(("127.0.0.1", 0))) as spare:
        port = spare.getsockname()[1]
    app = App(server, redirect_uri=f"http://127.0.0.1:{port}/callback")
    command = [
        find_node(),
        SUITE,
        "authorization",
        "--url",
        server.base_url,
        "--resource",
        server.url,
    ]
    command += ["--client-id", app.client_id, "--port", str(port), "--output-dir", tmp_path / "out"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as suite:
        for line in suite.stdout:
            print(line, end="")
            if link := re.search(r"http://\S+/authorize\?\S+", line):
                fetch(oauth.visit(link[0]))
    reports = [json.loads(f.read_text()) for f in (tmp_path / "out").glob("*/checks.json")]
    assert len(reports) == 2
    assert {check["status"] for checks in reports for check in checks} == {"SUCCESS"}, reports
