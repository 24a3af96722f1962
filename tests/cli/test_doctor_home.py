"""Each fault of the policy and the stored files is caused."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from ruview_actors.cli.diagnosis import files
from ruview_actors.cli.diagnosis.access import check_access
from tests.support.frames import edge_vitals, person
from tests.support.home import COMMAND
from tests.support.upstream import wait_for

FILES = ("audit.db", "history.db", "poses.db")


def findings(home):
    settings = home.settings()
    return [*check_access(settings), *files.check_files(settings)]


def faults(home):
    return {finding.code for finding in findings(home) if finding.status != "ok"}


def execute(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute(statement)


@pytest.fixture
def used(home, upstream):
    """A home with an audit trail, a history and a pose."""
    home.env["RUVIEW_VECTOR_DB_PATH"] = str(home.path / "poses.db")
    home.grant("local", "vectors")
    upstream.stream(edge_vitals)
    with home.stdio() as client:
        wait_for(lambda: client.attempt("presence.now")["ok"])
        client.call("vector.store_pose", node_id="1", pose=person())
        wait_for(lambda: "recording" in {finding.code for finding in findings(home)})
    return home


def test_whole_files_pass_and_are_left_as_they_were(used):
    before = [(used.path / name).read_bytes() for name in (*FILES, "policy.json")]
    codes = {finding.code for finding in findings(used)}
    assert codes >= {"audit_intact", "not_recording", "vectors_intact"}
    assert faults(used) == set()
    assert [(used.path / name).read_bytes() for name in (*FILES, "policy.json")] == before


def test_damaged_newer_foreign_and_blank_files_are_told_apart_and_left_alone(used):
    def newer(file):
        execute(file, "PRAGMA user_version = 99")

    def foreign(file):
        file.unlink()
        execute(file, "CREATE TABLE recipes (name)")

    def torn(file):
        file.write_bytes(file.read_bytes()[:4096] + b"\xff" * 8192)

    for file in (used.path / name for name in FILES):
        whole = file.read_bytes()
        for spoil, code, words in [
            (newer, "file_unusable", "newer"),
            (foreign, "file_unusable", "other kind"),
            (torn, "file_unusable", file.name),
            (lambda file: file.write_bytes(b""), "file_older", "next start"),
        ]:
            spoil(file)
            before = file.read_bytes()
            assert any(f.code == code and words in f.message for f in findings(used)), (file, words)
            assert file.read_bytes() == before
            file.write_bytes(whole)


def test_an_edited_audit_row_and_an_edited_pose(used):
    execute(used.path / "audit.db", "UPDATE audit SET agent_id = 'x' WHERE id = 1")
    execute(used.path / "poses.db", "UPDATE poses SET node_id = '2'")
    assert faults(used) == {"audit_broken", "file_unusable"}


def test_a_long_audit_trail_says_that_it_was_checked_in_part(used, monkeypatch):
    monkeypatch.setattr(files, "MAX_AUDIT_ROWS", 1)
    assert any("`ruview-actors audit verify` checks all" in f.message for f in findings(used))


@pytest.mark.parametrize(
    ("cause", "code"),
    [
        (lambda home: (home.path / "policy.json").write_text("{"), "policy_broken"),
        (lambda home: home.pause(), "paused"),
        (lambda home: home.grant("carer", "vitals", for_s=-1), "grant_expired"),
        (lambda home: home.configure('[http]\nhost = "0.0.0.0"'), "no_token"),
        (lambda home: home.configure('[http]\ntls_cert = "missing.pem"'), "serve_invalid"),
        (lambda home: home.env.update(RUVIEW_ALLOWED_HOSTS="*"), "serve_invalid"),
        (lambda home: home.configure('[[alerts]]\nwebhook = "ftp://x"'), "alert_invalid"),
        (lambda home: home.configure('[[alerts]]\nwebhook = "http://x.test"'), "not_recording"),
        (lambda home: (home.path.rmdir(), home.path.symlink_to("gone")), "home_unwritable"),
    ],
)
def test_a_fault_in_the_home(home, cause, code):
    assert faults(home) == set()
    cause(home)
    assert code in faults(home)


def test_files_that_others_can_read(home):
    home.configure("")
    (home.path / "config.toml").chmod(0o644)
    assert faults(home) == set()
    home.path.chmod(0o755)
    assert faults(home) == {"not_private"}


def test_a_file_that_is_closed_to_us(used):
    (used.path / "audit.db").chmod(0o400)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    env = used.env | {"RUVIEW_SENSING_SERVER_URL": "off"}
    done = subprocess.run([*as_a_user, *COMMAND, "doctor", "--json"], env=env, capture_output=True)
    assert "file_unwritable" in {found["code"] for found in json.loads(done.stdout)["findings"]}


def test_a_nearly_full_disk(home, monkeypatch):
    monkeypatch.setattr(files, "LOW_SPACE_BYTES", shutil.disk_usage(home.path).total)
    assert faults(home) == {"disk_low"}
