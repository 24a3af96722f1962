import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from ruview_actors.access.document import BrokenPolicy, parse
from ruview_actors.access.policy_file import read_policy
from ruview_actors.settings.home import Home

CLEAN = """{
  "version": 1,
  "agents": {
    "carer": {
      "grants": [
        {"scopes": ["vitals"], "nodes": ["1"], "expires": "2030-01-31T18:00Z"}
      ]
    }
  }
}
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("carer", " Carer").replace("vitals", "VITALS ").replace("grants", "Grants"),
        CLEAN.replace('["1"]', "[1]"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(saved):
    assert parse(saved.encode()) == parse(CLEAN.encode())


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ('"vitals"', '"vitals",', 6, "(column"),
        ('"nodes"', '"node"', 6, "did you mean 'nodes'"),
        ('["1"]', '"12"', 6, "expected a list"),
        ('["1"]', '""', 6, "leave it out"),
        ("2030-01-31T18:00Z", "01/02/2030", 6, "ISO time"),
        ("2030-01-31T18:00Z", "2030-01-31T18:00", 6, "offset"),
        ('"version": 1,', '"version": 1,\n"version": 1,', 3, "given twice"),
        ('"version": 1', '"version": 99', 1, "newer than this release"),
        ('"version": 1', '"paused": "perhaps"', 2, "true or false"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, line, words):
    with pytest.raises(BrokenPolicy) as broken:
        parse(CLEAN.replace(old, new).encode())
    assert broken.value.line == line
    assert words in str(broken.value)


def test_editors_at_once_lose_no_change_and_the_files_are_private(home):
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda n: home.run("policy", "grant", f"a{n}", "pose"), range(6)))
    assert [run.stderr for run in runs] == [""] * 6
    assert len(read_policy(home.settings().home).agents) == 6
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.path.iterdir()} == {0o600}


def test_revoking_part_of_a_bundle_keeps_the_rest_and_overrides_everyone(home):
    home.run("policy", "grant", "carer", "vitals,pose", "--node", "1", "--for", "2h")
    home.run("policy", "revoke", "carer", "heart_rate", "presence")
    carer = json.loads(home.run("policy", "show", "--json").stdout)["agents"]["carer"]
    assert [(g["scopes"], g["nodes"]) for g in carer["grants"]] == [(["breathing", "pose"], ["1"])]
    assert "not as everyone: heart_rate, presence" in home.run("policy", "show").stdout


def test_the_owner_can_pause_although_the_config_is_broken(home):
    home.configure("this is not toml")
    paused = home.run("policy", "pause")
    assert "config.toml" in paused.stderr
    assert read_policy(Home.at(home.path)).paused
