"""No message brings an internal error, a crash, a hang or a result outside its schema."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruview_actors.tools.catalogue import load_catalogue, spellings
from tests.fuzz.messages import METHODS, example_arguments, open_household, request
from tests.fuzz.strategies import NUMBERS, TEXTS, damaged, each_damage, spliced
from tests.support.clients import MODERN, VERSIONS
from tests.support.home import Home

CATALOGUE = load_catalogue()
ODD = [*NUMBERS, *TEXTS, None, True, [], {}, [[]]]
versions = st.sampled_from(VERSIONS)


@pytest.fixture(scope="module")
def household(tmp_path_factory):
    with open_household(Home(tmp_path_factory.mktemp("home"))) as running:
        yield running


@st.composite
def requests(draw, version):
    method = draw(st.sampled_from(list(METHODS)))
    return draw(damaged(request(method, METHODS[method], version)))


@settings(max_examples=200)
@given(st.data(), versions)
def test_damaged_requests_of_every_method(household, data, version):
    household.check_json(data.draw(requests(version)), version)


@given(st.lists(requests("2025-03-26") | st.sampled_from(ODD), max_size=4))
def test_batches(household, batch):
    household.check_json(batch, "2025-03-26")


@settings(max_examples=200)
@given(
    spliced(
        st.sampled_from([json.dumps(request(*each, None)).encode() for each in METHODS.items()]),
        [b"[" * 70, b"{", b"}", b'"', b"\\", b"\\ud800", b"\xff", b"1e999", b"9" * 5000, b"NaN"],
    )
)
def test_damaged_json(household, body):
    household.check(body)


@pytest.mark.parametrize("name", [spellings(tool)[0] for tool in CATALOGUE.tools])
def test_each_argument_of_each_tool_at_its_extremes(household, examples, name):
    good = example_arguments(household.tools[name], examples)
    assert household.check_tool(name, good, "2025-11-25") is not None, good
    for arguments in each_damage(good, ODD):
        household.check_tool(name, arguments, "2025-11-25")


@pytest.fixture
def examples(household):
    return household.examples()


@settings(max_examples=200)
@given(st.data(), versions)
def test_damaged_arguments_of_every_tool(household, examples, data, version):
    name = data.draw(st.sampled_from(sorted(household.tools)))
    good = example_arguments(household.tools[name], examples)
    household.check_tool(name, data.draw(damaged(good)), version)


@pytest.mark.parametrize("name", [spellings(prompt)[0] for prompt in CATALOGUE.prompts])
def test_each_argument_of_each_prompt_at_its_extremes(household, examples, name):
    good = {a["name"]: examples.get(a["name"], "1") for a in household.prompts[name]["arguments"]}

    def get(arguments):
        params = {"name": name, "arguments": arguments}
        return household.check_json(request("prompts/get", params, MODERN), MODERN)

    assert "result" in get(good)
    for arguments in each_damage(good, ODD):
        get(arguments)


@pytest.mark.parametrize("method", ["resources/read", "resources/subscribe"])
def test_odd_nodes_in_each_resource(household, method):
    for resource in CATALOGUE.resources:
        for node_id in ["1", *TEXTS] if "{" in resource.uri else [""]:
            params = {"uri": resource.uri.replace("{node_id}", node_id)}
            household.check_json(request(method, params, None), "2025-11-25")
