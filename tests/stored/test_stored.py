"""What any release has stored opens whole, and what a later one has stored is left alone."""

import contextlib
import json
import sqlite3

import pytest

from ruview_actors.model.errors import Refusal
from tests.stored.write_home import AN_HOUR_LATER, HOMES, TOKEN, clock_from, contents, copy_of
from tests.support.frames import edge_vitals
from tests.support.home import Home
from tests.support.upstream import wait_for
from tests.vectors.poses import pose


@pytest.fixture(params=sorted(HOMES.glob("*.*")), ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def home(release, tmp_path):
    return copy_of(release, tmp_path / "home")


def assert_holds(found, expected, path=""):
    """A later release may add fields, but may not drop or change one."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{path}.{index}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, abs=1e-5), path
    else:
        assert found == expected, path


async def test_it_opens_whole_and_stays_whole(release, home):
    expected = json.loads((release / "contents.json").read_text())
    falls = [event for event in expected["events"] if event["kind"] == "fall"]
    assert sorted(fall["acknowledged"] for fall in falls) == [False, True]
    assert all(expected.values())
    with clock_from(AN_HOUR_LATER):
        for _ in range(2):
            assert_holds(await contents(home), expected)
    assert home.run("audit", "verify").returncode == 0


async def test_it_moves_into_postgresql_whole(release, home, database_url, tmp_path):
    assert home.run("backup", file := tmp_path / "home.zip").returncode == 0
    home.env["RUVIEW_DATABASE_URL"] = database_url
    assert home.run("restore", file, "--yes").returncode == 0
    for path in home.path.glob("*.db"):
        path.unlink()
    with clock_from(AN_HOUR_LATER):
        assert_holds(await contents(home), json.loads((release / "contents.json").read_text()))
    assert home.run("audit", "verify").returncode == 0


@pytest.mark.parametrize("file", sorted(HOMES.glob("*/backup.zip")), ids=lambda p: p.parent.name)
async def test_its_backup_is_restored_whole(file, tmp_path):
    home = Home(tmp_path / "home")
    assert home.run("restore", file, "--yes").returncode == 0
    with clock_from(AN_HOUR_LATER):
        assert_holds(await contents(home), json.loads(file.with_name("contents.json").read_text()))


async def test_its_settings_and_grants_still_apply(home):
    async def breathing(agent, node_id):
        question = {"node_id": node_id, "vital": "breathing"}
        return await bridge.call("policy.can_access_vitals", question, agent=agent)

    with clock_from(AN_HOUR_LATER):
        async with home.open_bridge() as bridge:
            assert bridge.policy.rules.identify(TOKEN.encode()).agent == "carer"
            assert bridge.policy.rules.identify(None) is None
            asked = [("visitor", "Bed"), ("visitor", "2"), ("carer", "2"), ("other", "1")]
            assert [(await breathing(*a))["allowed"] for a in asked] == [True, False, True, False]
            with pytest.raises(Refusal, match="primitives"):
                await bridge.call("primitives.list_active", {"node_id": "1"}, agent="visitor")
            rooms = (await bridge.call("home.status", agent="carer"))["rooms"]
            named = {r["room"]: r["node_ids"] for r in rooms if not r["room"].startswith("bfld")}
            assert named == {"Bedroom": ["1"], "Hall": ["2"]}


async def test_years_later_the_open_fall_and_the_poses_are_still_there(release, home):
    expected = json.loads((release / "contents.json").read_text())
    with clock_from("2037-01-01T12:00Z"):
        found = await contents(home)
    assert_holds(found["poses"], expected["poses"])
    assert_holds(open_falls(found), open_falls(expected))


def open_falls(stored):
    return [e for e in stored["events"] if e["kind"] == "fall" and not e["acknowledged"]]


@contextlib.contextmanager
def from_a_later_release(file):
    if file.suffix == ".db":
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.executescript("CREATE TABLE later (a); PRAGMA user_version = 99")
    elif file.suffix == ".json":
        file.write_text(json.dumps({"later": 1} | json.loads(file.read_text()) | {"version": 99}))
    else:
        file.write_text(file.read_text().replace("version = 1", "later = 1\nversion = 99"))
    before = file.read_bytes()
    yield
    assert file.read_bytes() == before
    log = file.with_name(f"{file.name}-wal")
    assert not (log.exists() and log.stat().st_size)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("config.toml", "serve"),
        ("policy.json", "policy grant carer pose"),
        ("audit.db", "audit verify"),
        ("history.db", "purge --yes"),
        ("vectors.db", "purge --yes"),
    ],
)
def test_a_command_refuses_a_newer_file_untouched(home, name, command):
    with from_a_later_release(home.path / name):
        result = home.run(*command.split())
    assert (result.returncode, "Traceback" in result.stderr) == (2, False), result.stderr
    assert (name in result.stderr, "upgrade" in result.stderr) == (True, True), result.stderr


@pytest.mark.parametrize(
    ("name", "tool", "arguments"),
    [
        ("policy.json", "presence.now", {"node_id": "1"}),
        ("audit.db", "vitals.get_all", {"node_id": "1"}),
        ("history.db", "history.summary", {"since": "1h"}),
        ("vectors.db", "vector.store_pose", {"pose": pose(9), "node_id": "1"}),
    ],
)
def test_a_server_refuses_a_newer_file_untouched(home, upstream, name, tool, arguments):
    upstream.stream(lambda: edge_vitals(1, fall_detected=True))
    with from_a_later_release(home.path / name), home.stdio("--agent", "carer") as client:
        upstream.wait_connected()
        assert client.attempt(tool, **arguments)["error"] in (
            "POLICY_DENIED",
            "STORAGE_UNAVAILABLE",
        )
        wait_for(lambda: "upgrade" in client.process.log())
        assert client.rpc("ping") == {}
