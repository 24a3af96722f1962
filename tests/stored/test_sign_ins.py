"""oauth.db as its first format wrote it."""

import contextlib
import json
import sqlite3
from hashlib import sha256

from ruview_actors.access import edits
from tests.support.oauth import App, OAuthHome

PUBLIC = "https://home.example.net"
SIGN_IN = {
    "id": "ab" * 32,
    "consent_code": None,
    "expires": 4e9,
    "asked": {"client_id": "app", "redirect_uri": None, "code_challenge": "", "resource": PUBLIC},
    "codes": {},
    "family": sha256(b"rvr_family").hexdigest(),
    "refresh_tokens": {sha256(b"rvr_family.secret").hexdigest(): 4e9},
    "access_tokens": {sha256(b"rvo_secret").hexdigest(): 4e9},
}


def write(home, version):
    home.edit(lambda document: edits.add_credential(document, "phone", SIGN_IN["id"], "App"))
    with contextlib.closing(sqlite3.connect(home.path / "oauth.db")) as database:
        database.executescript(
            f"""CREATE TABLE code_key (key TEXT NOT NULL);
            CREATE TABLE sign_ins (id TEXT PRIMARY KEY, body TEXT NOT NULL);
            INSERT INTO code_key VALUES ('key');
            INSERT INTO sign_ins VALUES ('{SIGN_IN["id"]}', '{json.dumps(SIGN_IN)}');
            PRAGMA application_id = 1381388097; PRAGMA user_version = {version}"""
        )


def test_a_client_stays_signed_in(home, monkeypatch):
    write(home, 1)
    with OAuthHome(home, monkeypatch).serve(public_url=PUBLIC) as server:
        assert server.client("rvo_secret").call("node.list")["nodes"] == []
        tokens = {"refresh_token": "rvr_family.secret"}
        assert App(server, "app").refresh(tokens, resource=None).status == 200


def test_a_newer_file_is_refused_untouched(home):
    write(home, 99)
    before = (home.path / "oauth.db").read_bytes()
    for command in (["serve", "--oauth"], ["approve", "A", "--agent", "phone"]):
        done = home.run(*command)
        assert (done.returncode, "upgrade" in done.stderr) == (2, True), done.stderr
    assert (home.path / "oauth.db").read_bytes() == before
