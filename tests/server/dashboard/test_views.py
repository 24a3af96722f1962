"""The page's own calls, on the wire."""

import json
import urllib.error
import urllib.request

import pytest

from tests.support.frames import edge_vitals, person, sensing_update
from tests.support.upstream import wait_for

VIEWS = {
    "live": {},
    "night": {},
    "timeline": {"span": "1h"},
    "askers": {"span": "all"},
    "supervision": {},
}
CONFIG = 'rooms.Hall.nodes = ["1"]\nrooms.Hidden.nodes = ["2"]\nnodes.2.name = "Hidden too"'


def view(server, name, token, body=None):
    request = urllib.request.Request(
        f"{server.base_url}/dashboard/{name}",
        body or json.dumps(VIEWS[name]).encode(),
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return response.read().decode()


def test_no_view_tells_more_than_the_grants_allow(home, upstream):
    home.configure(CONFIG)
    home.revoke("everyone")
    tokens = {agent: home.token(agent) for agent in ("owner", "one", "carer", "nobody")}
    home.grant("owner", "all", "audit")
    home.grant("one", "all", "audit", nodes=["1"])
    home.grant("carer", "carer")
    secrets = ["Hidden", "19.75", "keypoints", "fall"]
    upstream.stream(
        lambda: [
            edge_vitals(1),
            edge_vitals(2, breathing_rate_bpm=19.75, fall_detected=True),
            sensing_update(3, persons=[person()]),
        ]
    )
    with home.serve() as server:

        def told(agent):
            """Which of the secrets any view gives."""
            text = "".join(view(server, name, tokens[agent]) for name in VIEWS)
            return [s for s in secrets if (f'"{s}"' if s == "fall" else s) in text]

        wait_for(lambda: told("owner") == secrets)
        assert (told("one"), told("nobody"), told("carer")) == ([], [], ["Hidden", "fall"])
        home.pause()
        wait_for(lambda: "paused" in view(server, "live", tokens["owner"]))
        assert told("owner") == []
    assert "granted: breathing heart_rate" in home.run("audit", "--agent", "owner").stdout


def test_a_bad_body_is_refused(home):
    token = home.token("owner")
    home.grant("owner", "all")
    with home.serve() as server:
        assert "unknown value" in view(server, "timeline", token, b'{"span": "year"}')
        for body in (b"{", b"[" * 1000, b'"\xff"'):
            with pytest.raises(urllib.error.HTTPError, match="400") as refused:
                view(server, "live", token, body)
            refused.value.close()
