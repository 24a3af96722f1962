"""`backup` and `restore`, beside a running server."""

import zipfile

import attrs
import pytest

from ruview_actors.access import edits
from ruview_actors.access.policy_file import read_policy
from ruview_actors.access.rules import Rules
from ruview_actors.access.switches import Switch
from tests.duty.asking import fall, grant_all, query, stored_falls
from tests.support.home import Home
from tests.support.upstream import wait_for


def test_a_running_home_is_copied_whole(home, upstream, tmp_path):
    grant_all(home)
    token, file, other = home.token("carer"), tmp_path / "home.zip", Home(tmp_path / "other")
    home.configure('[rooms.Hall]\nnodes = ["1"]')
    home.env["RUVIEW_VECTOR_DB_PATH"] = str(tmp_path / "poses.db")
    (home.path / "later").mkdir()
    (home.path / "later" / "feature.bin").write_bytes(b"\0\1")
    with home.serve() as server:
        upstream.send(*map(fall, range(54)))
        wait_for(lambda: len(stored_falls(home)) == 54 and (tmp_path / "poses.db").exists())
        assert home.run("backup", file).returncode == 0
        assert "--force" in home.run("backup", file).stderr
        assert home.run("purge", "--yes").returncode == 0
        assert home.run("restore", file).returncode == 1  # it asks first
        assert not stored_falls(home)
        assert (done := home.run("restore", file, "--yes")).returncode == 0, done.stderr
        page = server.client(token).call("events.list", kind="fall", limit=200)
        assert len(page["events"]) == 54
    assert home.run("audit", "verify").returncode == 0
    assert not file.stat().st_mode & 0o077
    assert other.run("restore", file).returncode == 0
    assert stored_falls(other) == stored_falls(home)
    for name in ("config.toml", "policy.json", "later/feature.bin"):
        assert (other.path / name).read_bytes() == (home.path / name).read_bytes()
    assert query(other, "SELECT count(*) FROM poses", "vectors.db") == [(0,)]
    assert not (other.path / "run").exists()


@pytest.mark.parametrize("damage", [b"rubbish" * 999, b"SQLite format 3\0" + b"\1" * 9999])
def test_a_damaged_file_is_restored_over_and_not_backed_up(home, tmp_path, damage):
    home.run("purge", "--yes")
    home.run("backup", file := tmp_path / "home.zip")
    (home.path / "history.db").write_bytes(damage)
    assert home.run("restore", file, "-y").returncode == 0
    assert stored_falls(home) == []
    with zipfile.ZipFile(next(home.path.glob("before-restore-*"))) as earlier:
        assert earlier.read("data/history.db") == damage


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (None, "is no backup"),
        ({"a.txt": ""}, "was not made by"),
        ({"ruview-actors-backup.json": '{"version": 2}'}, "newer format"),
        ({"ruview-actors-backup.json": '{"version": 1}', "data/../../x": ""}, "outside the home"),
        ({"ruview-actors-backup.json": '{"version": 1}', "data/history.db": "x" * 999}, "history"),
    ],
)
def test_a_bad_file_changes_nothing(home, tmp_path, members, cause):
    home.configure("# mine")
    (file := tmp_path / "bad.zip").write_text("text")
    if members:
        with zipfile.ZipFile(file, "w") as archive:
            for name, text in (members | {"config/config.toml": "# theirs"}).items():
                archive.writestr(name, text)
    done = home.run("restore", file, "-y")
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert [path.name for path in home.path.iterdir()] == ["config.toml"]
    assert (home.path / "config.toml").read_text() == "# mine"


def test_a_restore_revives_nothing_that_was_revoked_and_a_purge_takes_its_copy(home, tmp_path):
    for agent in ("lodger", "nurse", "son"):
        home.grant(agent, "vitals", "events")
        home.token(agent)
    assert home.run("backup", tmp_path / "home.zip").returncode == 0
    home.edit(lambda document: edits.revoke_tokens(document, "lodger"))
    home.revoke("nurse", "heart_rate", "presence")
    home.revoke("everyone", "primitives")
    assert home.run("restore", tmp_path / "home.zip", "--yes").returncode == 0

    settings = home.settings()
    rules = Rules.compile(
        read_policy(settings.home), settings.layout, default_token=None, exposed=False
    )
    assert sorted(who.agent for who in rules.tokens.values()) == ["nurse", "son"]
    assert set(rules.agents["nurse"]) == {"breathing", "events", "nodes"}
    assert set(rules.agents["son"]) == {"breathing", "heart_rate", "events", "nodes", "presence"}
    assert len(list(home.path.glob("before-restore-*"))) == 1
    assert home.run("purge", "--yes").returncode == 0
    assert not list(home.path.glob("before-restore-*"))


@pytest.mark.parametrize("then", [True, False])
def test_a_restore_neither_ends_a_pause_nor_brings_one_back(home, tmp_path, then):
    def switch(on):
        home.edit(lambda old: attrs.evolve(old, paused=on, away=Switch() if on else None))

    home.grant("son", "carer")
    switch(then)
    home.run("backup", tmp_path / "home.zip")
    switch(not then)
    for place, on in ((home, not then), (Home(tmp_path / "new"), then)):
        said = place.run("restore", tmp_path / "home.zip", "--yes").stdout
        policy = read_policy(place.settings().home)
        assert [policy.paused, bool(policy.away), "is paused" in said, "as away" in said] == [
            on
        ] * 4


def test_a_missing_folder_is_named(home, tmp_path):
    done = home.run("backup", tmp_path / "usb" / "home.zip")
    assert (done.returncode, f"{tmp_path / 'usb'} is missing" in done.stderr) == (2, True)
