import re
from pathlib import Path

import pytest

from ruview_actors.access.document import parse
from ruview_actors.settings.config import parse_config
from scripts import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(name, language):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    found = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert found
    return found


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render(), "run `just format`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["settings.md", "sensing.md", "home.md", "subscriptions.md"])
def test_the_examples_of_config_are_accepted(name):
    for example in blocks(name, "toml"):
        assert parse_config(example.encode())


def test_the_example_of_a_policy_is_accepted():
    assert parse(blocks("policy.md", "json")[0].encode()).agents
