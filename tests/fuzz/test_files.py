import json

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruview_actors.access.document import BrokenPolicy, parse
from ruview_actors.settings.config import Config, parse_config
from ruview_actors.settings.layout import Layout
from tests.fuzz.files import (
    CONFIG,
    HISTORY,
    POLICY,
    check_config,
    check_history,
    check_policy,
    toml,
)
from tests.fuzz.messages import example_arguments, open_household
from tests.fuzz.strategies import NUMBERS, TEXTS, damaged, each_damage, spliced

ODD = [*NUMBERS, *TEXTS, True, [], {}]
PIECES = [b"\n", b"\r", b'"', b"[", b"{", b"}", b",", b"=", b"\\", b"\xff", b"[" * 2000]


def encoded(policy):
    return json.dumps(policy, indent=1).encode()


def test_each_value_of_a_policy_at_its_extremes():
    assert check_policy(encoded(POLICY))
    for policy in each_damage(POLICY, ODD):
        check_policy(encoded(policy))


@given(damaged(POLICY).map(encoded) | spliced(st.just(encoded(POLICY)), PIECES))
def test_damaged_policies(content):
    check_policy(content)


@pytest.mark.parametrize("spelled", ["everyone", "Everyone", " EVERYONE"])
def test_an_emptied_list_of_grants_never_falls_back_to_the_default(spelled):
    assert parse(encoded({spelled: None})).everyone == ()


@pytest.mark.parametrize("spelled", ["version", "Version"])
def test_a_newer_format_is_refused_however_its_key_is_spelled(spelled):
    with pytest.raises(BrokenPolicy, match="newer"):
        parse(encoded({spelled: 99}))
    with pytest.raises(ValueError, match="newer"):
        parse_config(toml({spelled: 99}))


@pytest.mark.parametrize("spelled", [" M\xc3E BED", "Ma\u0303e bed", "M\xe3e\xa0bed"])
def test_a_room_finds_its_node_however_the_name_is_spelled(spelled):
    config = {"nodes": {"1": {"name": "M\xe3e bed"}}, "rooms": {"a": {"nodes": [spelled]}}}
    assert Layout.of(parse_config(toml(config))).rooms["a"].nodes == ("1",)


@pytest.mark.parametrize("section", CONFIG)
def test_each_value_of_a_config_at_its_extremes(tmp_path, section):
    assert check_config(tmp_path, toml(CONFIG))
    for part in each_damage({section: CONFIG[section]}, ODD):
        check_config(tmp_path, toml(CONFIG | part))


@given(content=damaged(CONFIG).map(toml) | spliced(st.just(toml(CONFIG)), PIECES))
def test_damaged_configs(tmp_path, content):
    check_config(tmp_path, content)


@pytest.mark.parametrize("section", ["limits", "audit", "history", "primitives", "vectors"])
@pytest.mark.parametrize("extreme", [1e308, 1e-320])
def test_a_bridge_runs_on_the_most_extreme_numbers_that_its_config_accepts(home, section, extreme):
    numbers = {}
    for name, default in attrs.asdict(getattr(Config(), section)).items():
        attempt = {section: numbers | {name: extreme}}
        if type(default) in (int, float) and check_config(home.path, toml(attempt)):
            numbers[name] = extreme
    with open_household(home, toml({section: numbers}).decode()) as household:
        household.server.wait(10)
        for name, tool in household.tools.items():
            household.check_tool(name, example_arguments(tool, {"since": "1h"}), None)


@given(content=spliced(st.just(HISTORY), [*PIECES, b"0", b"99", b":", b"/", b"\0", b";"]))
def test_damaged_histories(tmp_path, content):
    assert check_history(tmp_path, HISTORY)
    check_history(tmp_path, content)


def test_a_wrong_year_in_a_date_that_had_to_wait_names_its_line(tmp_path):
    assert not check_history(tmp_path, HISTORY.replace(b"10/01/2027", b"10/01/2207"))
