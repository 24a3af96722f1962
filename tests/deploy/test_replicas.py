"""Two replicas of one home behind deploy/nginx.conf: what they share, and what they do not."""

import contextlib
import http.client
import ssl
import subprocess

import pytest
import trustme
import yaml

from tests.interop.programs import find_program
from tests.support.clients import TIMEOUT_S, HttpClient
from tests.support.frames import edge_vitals
from tests.support.home import ROOT, Home
from tests.support.mosquitto import free_port
from tests.support.postgres import PASSWORD
from tests.support.upstream import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

AGENTS = 32  # enough that both replicas surely get some
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextlib.contextmanager
def nginx(folder, replicas):
    """Yields a function that makes a client of the proxy."""
    authority, port = trustme.CA(), free_port()
    pem = folder / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    site = (ROOT / "deploy" / "nginx.conf").read_text()
    for old, new in {
        "listen 443": f"listen 127.0.0.1:{port}",
        ":3101;": f":{replicas[0].port};",
        ":3102;": f":{replicas[1].port};",
        "/etc/ssl/ruview/fullchain.pem": str(pem),
        "/etc/ssl/ruview/key.pem": str(pem),
    }.items():
        assert old in site
        site = site.replace(old, new)
    paths = "".join(f"{name}_temp_path {name};" for name in TEMPORARY)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {paths}\n{site}}}"
    )
    authority.configure_trust(context := ssl.create_default_context())

    class Client(HttpClient):
        def _connect(self):
            return http.client.HTTPSConnection(
                "127.0.0.1", port, timeout=TIMEOUT_S, context=context
            )

    command = [find_program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process, contextlib.ExitStack() as clients:
        clients.callback(process.terminate)
        wait_for((folder / "nginx.pid").exists)
        yield lambda *arguments: clients.enter_context(
            contextlib.closing(Client(f"https://127.0.0.1:{port}/mcp", *arguments))
        )


def test_two_replicas(home, upstream, either_url, tmp_path, monkeypatch):
    """On SQLite they share a disk. On PostgreSQL they run as deploy/replicas.yaml has them."""
    home.env["RUVIEW_ALLOWED_HOSTS"] = "ruview.example.net"
    other = home
    if either_url:
        services = yaml.safe_load((ROOT / "deploy" / "replicas.yaml").read_text())["services"]
        url = services["one"]["environment"]["RUVIEW_DATABASE_URL"]
        home.env["RUVIEW_DATABASE_URL"] = url.replace("postgres/ruview", either_url.split("@")[1])
        home.env["PGPASSWORD"] = PASSWORD
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
        other = Home(tmp_path / "other")
        other.env = home.env | {"RUVIEW_HOME": str(other.path)}
    home.grant("everyone", "all")
    tokens = [home.token(f"agent{number}") for number in range(AGENTS)]
    upstream.stream(edge_vitals)
    with (
        home.serve() as one,
        other.serve() as two,
        nginx(tmp_path, (one, two)) as connect,
    ):
        for replica in (one, two):
            direct = replica.client(tokens[0])
            wait_for(lambda: direct.attempt("presence.now")["ok"])  # noqa: B023
        assert connect().http(body={"method": "ping"}).status == 401
        assert connect(tokens[0]).http("GET", path="/", Host="ruview.example.net").status == 200

        # A session and a subscription stay on one replica, which the proxy always finds again.
        homes = {one: [], two: []}
        for token in tokens:
            assert connect(token, "2025-11-25").call("presence.now")["present"]
            handle = connect(token).call("primitives.subscribe", duration_s=250)["subscription_id"]
            poll = {"subscription_id": handle, "wait_s": 0}
            assert "events" in connect(token).call("subscription.next", **poll)
            (owner,) = [
                replica
                for replica in homes
                if "events" in replica.client(token).attempt("subscription.next", **poll)
            ]
            homes[owner].append((token, poll))
        at_one, at_two = (connect(homes[replica][0][0]) for replica in (one, two))

        # Both see a fall, it is stored once, and an acknowledgement reaches the other.
        upstream.send(edge_vitals(1, fall_detected=True))
        (fall,) = wait_for(lambda: at_one.call("events.list", kind="fall")["events"])
        wait_for(lambda: at_two.call("home.status")["open_events"])
        at_two.call("events.acknowledge", event_id=fall["event_id"])
        wait_for(lambda: not at_one.call("home.status")["open_events"])
        assert len(at_two.call("events.list", kind="fall")["events"]) == 1

        home.revoke("everyone", "heart_rate")
        wait_for(lambda: not any(c.attempt("vitals.get_all")["ok"] for c in (at_one, at_two)))

        # When one dies, its agents move over and lose their subscriptions.
        one.process.kill()
        one.process.wait()
        assert at_one.call("presence.now")["present"]
        lost = at_one.attempt("subscription.next", **homes[one][0][1])
        assert lost["error"] == "UNKNOWN_SUBSCRIPTION"
        wait_for(lambda: at_two.call("home.status")["recording"]["by"] == "this_process")
    assert "intact" in home.run("audit", "verify").stdout
