"""Each request goes to the next replica, through nginx."""

import contextlib

import pytest

from tests.replicas.conftest import STEADY_NODE
from tests.support.home import Server
from tests.support.mosquitto import free_port
from tests.support.nginx import nginx
from tests.support.oauth import App, code_on, fetch, query_of
from tests.support.upstream import wait_for

pytestmark = pytest.mark.slow

LOCATION = """location / {
    proxy_pass http://replicas; proxy_next_upstream off; proxy_set_header Host $http_host;
    add_header Replica $upstream_addr always;
}"""


def test_signing_in_and_reading(cluster, tmp_path):
    base_url = f"http://127.0.0.1:{(port := free_port())}"
    config = f'[http]\noauth = true\npublic_url = "{base_url}"\n'
    cluster.config = config + cluster.config
    replicas = cluster.start(3)
    servers = "".join(f"server {replica.address}:3100;" for replica in replicas)
    with nginx(tmp_path, LOCATION, port=port, upstreams=f"upstream replicas {{ {servers} }}"):
        proxy, reached = Server(None, base_url), set()
        for agent in ("phone", "tablet", "watch"):
            app = App(proxy)
            page = fetch(app.link())
            reached.add(page.headers["Replica"])
            done = cluster.owner.run(
                "approve", code_on(page.text), "--agent", agent, "--role", "carer"
            )
            assert done.returncode == 0, done.stderr
            tokens = app.redeem(query_of(fetch(app.link()).headers["Location"])["code"]).json
            for _ in range(2):
                with contextlib.closing(proxy.client(tokens["access_token"])) as client:
                    for _ in replicas:
                        assert client.call("presence.now", node_id=STEADY_NODE)["present"]
                tokens = app.refresh(tokens).json

            app.post("/revoke", token=tokens["refresh_token"])
            with contextlib.closing(proxy.client(tokens["access_token"])) as client:
                wait_for(
                    lambda: all(
                        client.http(body={"method": "ping"}).status == 401 for _ in replicas
                    )
                )
        assert len(reached) > 1
