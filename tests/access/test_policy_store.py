"""The policy in either database: edits, `export` and `import`, and losing PostgreSQL."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from click.testing import CliRunner

from ruview_actors.access.policy import POLL_INTERVAL_S
from ruview_actors.access.policy_file import read_policy, replace_policy
from ruview_actors.cli.main import cli
from ruview_actors.model.errors import Refusal
from tests.support.home import Home
from tests.support.upstream import until


def owner(home, *arguments, **options):
    return CliRunner().invoke(cli, ["policy", *map(str, arguments)], env=home.env, **options)


async def denial(bridge):
    try:
        await bridge.call("node.list")
    except Refusal as refusal:
        return str(refusal)


async def is_allowed(bridge):
    return not await denial(bridge)


def test_edits_at_the_same_time_all_hold(home, either_url):
    home.env["RUVIEW_DATABASE_URL"] = either_url
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(home.token, [f"agent{number}" for number in range(16)]))
    assert len(read_policy(home.settings().home).agents) == 16
    assert (home.path / "policy.json").exists() == (not either_url)


def test_export_edit_and_import(home, either_url):
    home.env["RUVIEW_DATABASE_URL"] = either_url
    assert json.loads(owner(home, "export").stdout)["agents"] == {}
    home.token("carer")
    exported = owner(home, "export").stdout
    edited = json.dumps(json.loads(exported) | {"paused": True}, indent=1).replace("\n", "\r\n")
    done = owner(home, "import", "-", input=edited.encode("utf-8-sig"))
    assert done.stdout == "Imported; named agents: 1, tokens: 1.\n"
    assert owner(home, "export").stdout == exported.replace('"paused": false', '"paused": true')

    (home.path / "typo.json").write_text('{\n"paused": maybe}')
    refused = owner(home, "import", home.path / "typo.json")
    assert (refused.exit_code, "typo.json: line 2" in refused.stderr) == (2, True)
    assert "PAUSED" in owner(home, "show").stdout


def test_a_broken_policy_can_be_exported_and_mended(home, either_url):
    home.env["RUVIEW_DATABASE_URL"] = either_url
    replace_policy(home.settings().home, lambda _: b'{"paused": maybe}')
    assert "line 1" in owner(home, "resume").stderr
    mended = owner(home, "export").stdout.replace("maybe", "true")
    assert owner(home, "import", "-", input=mended).exit_code == 0
    assert "PAUSED" in owner(home, "show").stdout


async def test_a_policy_that_was_left_behind_is_not_replaced_by_the_defaults(home, database_url):
    home.token("carer")
    home.env["RUVIEW_DATABASE_URL"] = database_url
    assert "policy import" in owner(home, "pause").stderr
    async with home.open_bridge() as bridge:
        assert "no policy yet" in await denial(bridge)
        owner(home, "import", home.path / "policy.json")
        await until(lambda: is_allowed(bridge))


async def test_a_change_is_notified_and_needs_no_poll(home, database_url, postgres, monkeypatch):
    monkeypatch.setattr("ruview_actors.access.policy.POLL_INTERVAL_S", 3600)
    monkeypatch.setattr("ruview_actors.access.policy.TRUST_S", 3600)
    listening = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND state = 'idle'"
    elsewhere = Home(home.path.with_name("elsewhere"))
    home.env["RUVIEW_DATABASE_URL"] = elsewhere.env["RUVIEW_DATABASE_URL"] = database_url
    async with home.open_bridge() as bridge:
        for paused in (True, False):
            await until(lambda: postgres.sql(listening))
            elsewhere.pause(paused)
            await until(lambda: bridge.policy.rules.paused == paused)  # noqa: B023
            postgres.stop()
            postgres.start()


async def test_agents_are_denied_after_ten_unconfirmed_seconds(home, database_url, postgres):
    home.env["RUVIEW_DATABASE_URL"] = database_url
    async with home.open_bridge() as bridge:
        await until(lambda: is_allowed(bridge))
        with postgres.stopped(), pytest.MonkeyPatch.context() as patch:
            await trio.sleep(2 * POLL_INTERVAL_S)
            confirmed_at = bridge.policy.trusted_until - 10
            patch.setattr(time, "time", lambda: confirmed_at + 9.9)
            await until(lambda: is_allowed(bridge))
            patch.setattr(time, "time", lambda: confirmed_at + 10.1)
            assert "cannot be confirmed" in await denial(bridge)  # before its actor has run
            await until(lambda: bridge.policy.rules.problem)
        await until(lambda: is_allowed(bridge))


async def test_a_start_with_no_database_denies_and_keeps_the_pause(home, database_url, postgres):
    home.env["RUVIEW_DATABASE_URL"] = database_url
    home.pause()
    async with home.open_bridge():
        pass
    with postgres.stopped():
        async with home.open_bridge() as bridge:
            assert "cannot be confirmed" in await denial(bridge)
            assert bridge.policy.rules.paused
