"""The owner's commands on a home in PostgreSQL, each from a machine with an empty home."""

import itertools
import json
import sys
import zipfile
from contextlib import closing

import pytest
import trio
from click.testing import CliRunner

from ruview_actors.access.sign_ins import Authorization, SignInFile
from ruview_actors.cli.main import cli
from ruview_actors.history.store import Store
from ruview_actors.model.times import DAY_MS, iso_utc, now_ms
from ruview_actors.sensing.ingest.pseudonyms import Pseudonyms
from ruview_actors.vectors.file import VectorFile
from tests.duty.asking import fall, stored_falls
from tests.support.home import Home
from tests.support.postgres import PASSWORD
from tests.support.upstream import wait_for
from tests.vectors.poses import entry, live

ASKED = Authorization("client", None, "challenge", "https://home.example.net")


@pytest.fixture
def machine(tmp_path):
    numbers = itertools.count()

    def machine(url=""):
        home = Home(tmp_path / f"machine-{next(numbers)}")
        home.env["RUVIEW_DATABASE_URL"] = url
        return home

    return machine


def run(home, *words, code=0):
    result = CliRunner().invoke(cli, list(map(str, words)), env=home.env)
    assert result.exit_code == code, (result.output, result.exception)
    assert "s3cret" not in result.output
    return result.output


def held_by(home):
    settings = home.settings()
    poses = settings.home.data_url or settings.vector_file
    with (
        closing(Store(settings)) as store,
        closing(SignInFile(settings.home)) as sign_ins,
        closing(VectorFile(poses)) as file,
    ):
        return {
            "events": run(home, "events", "--json").splitlines()[:3],
            "tokens": run(home, "token", "list"),
            "cursor": store.journal.last_cursor(),
            "saved": store.recollection().saved,
            "minutes": store.minutes_of("1", first := store.first_minute(), first + 2880),
            "sign-ins": (sign_ins.read(), sign_ins.codes._key),
            "poses": (file.read(0, 99), file.write([entry(9)], capacity=1)),
            "pseudonym": trio.run(Pseudonyms(settings.home).id_of, "AA:BB:CC:00:11:22"),
        }


def approve(home):
    with closing(SignInFile(home.settings().home)) as sign_ins:
        code = sign_ins.codes.of(ASKED)[0]
    run(home, "approve", code, "--agent", "anna", "--role", "carer")


def test_a_home_moves_there_and_back(home, upstream, machine, database_url, tmp_path):
    home.configure('[rooms.Hall]\nnodes = ["1"]\n[vectors]\npath = "poses.db"')
    with home.serve():
        upstream.send(*map(fall, (1, 2, 3)))
        wait_for(lambda: len(stored_falls(home)) == 3)
    approve(home)
    with closing(VectorFile(home.path / "poses.db")) as file:
        file.write([entry(1)], capacity=9)
    held, head = held_by(home), run(home, "audit", "verify").split()[-1]
    run(home, "backup", there := tmp_path / "there.zip")

    (replica := machine()).configure(line := f'database_url = "{database_url}"')
    run(replica, "restore", there, "--yes")
    assert (replica.path / "config.toml").read_text().startswith(f"{line}\n[rooms.Hall]")
    assert not [*replica.path.glob("*.db"), *replica.path.glob("policy.json")]
    assert held_by(machine(database_url)) == held

    run(replica, "backup", back := tmp_path / "back.zip")
    with zipfile.ZipFile(back) as archive:
        assert not any(b"s3cret" in archive.read(name) for name in archive.namelist())
    run(last := machine(), "restore", back)
    assert held_by(last) == held
    for each in (replica, last):
        assert "intact" in run(each, "audit", "verify", "--head", head)

    home.env["RUVIEW_DATABASE_URL"] = database_url
    run(home, "purge", "--yes")
    home.env["RUVIEW_DATABASE_URL"] = "off"
    assert stored_falls(home) == stored_falls(replica) == []


def test_every_command_works_from_an_empty_home(machine, database_url, tmp_path):
    def anywhere(*words, code=0, config=""):
        (home := machine(database_url)).configure(config)
        said = run(home, *words, code=code)
        assert not list(home.path.glob("*.db"))
        return said

    assert "nothing to" in run(machine(database_url), "backup", tmp_path / "none.zip", code=2)
    (export := tmp_path / "history.csv").write_text(csv_of_yesterday())
    sensor = '[sensors.hall]\nentity = "binary_sensor.hall"\nkind = "motion"\n'
    assistant = '[home_assistant]\nurl = "http://assistant.invalid"\ntoken = "t"\n'
    assert "Imported" in anywhere("import", export, config=sensor + assistant)
    rooms = json.loads(anywhere("history", "--since", "3d", "--json"))["rooms"]
    assert [room["occupied_s"] > 0 for room in rooms] == [True]
    approve(machine(database_url))
    assert "anna" in anywhere("token", "list")
    assert "is remembered" in anywhere("forget", "9", code=2)
    assert "no event" in anywhere("events", "acknowledge", "ev_0", code=2)
    with closing(VectorFile(machine(database_url).settings().home.data_url)) as file:
        file.write([entry(1), live(2)], capacity=9)
    report = anywhere("doctor", "--json", "--seconds", "1", code=1)  # it has no sensors
    assert all(word in report for word in ("database_reachable", "audit_intact", "2 poses"))
    assert ": 2. Running" in anywhere("purge", "--yes")
    actions = [json.loads(line)["tool"] for line in anywhere("audit", "--json").splitlines()]
    assert actions == ["import", "approve", "purge"]


def csv_of_yesterday():
    rows = (("off", 0), ("on", 60_000), ("off", 600_000), ("on", 900_000))
    lines = (f"binary_sensor.hall,{s},{iso_utc(now_ms() - DAY_MS + ms)}" for s, ms in rows)
    return "\n".join(("entity_id,state,last_changed", *lines))


def test_a_broken_config_still_leads_to_the_database(machine, database_url):
    (home := machine()).configure(f"Database_URL = '{database_url}'\n[rooms")
    assert "Warning" in run(home, "policy", "pause")
    assert not (home.path / "policy.json").exists()
    assert "pause" in run(machine(database_url), "audit")
    home.configure(f"database_url = '{database_url}")
    run(home, "policy", "resume", code=2)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://ruview:s3cret-wrong@{at}/postgres", "password authentication failed"),
        (f"postgres://ruview:{PASSWORD}@{{at}}/nothing", '"nothing" does not exist'),
        ("postgresql://{at}/postgres?user=ruview&password=s3cret%zz", "authentication failed"),
        ("postgresql://ruview:s3cret@{at}/postgres?sslmood=1", "sslmood"),
        ("postgresql://ruview:s3cret/postgres", "write it like"),
        ("postgresql://{at}/postgres?password=p@s3cret.invalid", "write it like"),
        ("mysql://ruview:s3cret@{at}/postgres", "write it like"),
        ("host=127.0.0.1 password=s3cret", "write it like"),
    ],
)
def test_a_bad_url_gets_its_cause_and_keeps_its_password(machine, postgres, url, cause):
    home = machine(url.format(at=f"{postgres.host}:{postgres.port}"))
    assert cause in run(home, "events", code=2)
    assert cause in run(home, "doctor", "--json", "--seconds", "1", code=1).replace('\\"', '"')


def test_the_missing_extra_is_named(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    said = run(machine("postgresql://database.invalid/home"), "policy", "pause", code=2)
    assert "ruview-actors[postgres]" in said
