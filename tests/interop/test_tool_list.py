"""The tool list avoids what real clients reject, drop or cut short."""

import json
import re

import jsonschema
import pytest

from tests.support.clients import VERSIONS
from tests.support.home import Home


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Home(tmp_path_factory.mktemp("home")).serve() as server:
        yield server


@pytest.fixture(scope="module", params=VERSIONS)
def tools(server, request):
    tools = server.client(version=request.param).rpc("tools/list")["tools"]
    assert tools
    return tools


def parts(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")]
    for part in inner:
        if isinstance(part, dict):
            yield from parts(part)


def test_names_are_plain_short_and_few(tools):
    names = [tool["name"] for tool in tools]
    assert len(set(names)) == len(names) <= 40  # Cursor's limit
    for name in names:
        assert re.fullmatch("[a-z0-9_]+", name)  # Claude Desktop rejects a list with a dot
        assert len(f"mcp__ruview__{name}") <= 60


def test_descriptions_fit_claude_code(server, tools):
    instructions = server.client().rpc("server/discover")["instructions"]
    for text in [instructions, *(tool["description"] for tool in tools)]:
        assert 0 < len(text) <= 4096


def test_instructions_and_descriptions_name_only_listed_tools(server, tools):
    text = json.dumps([server.client().rpc("server/discover")["instructions"], tools])
    assert set(re.findall(r"ruview_\w+", text)) == {tool["name"] for tool in tools}


def test_input_schemas_use_only_what_every_model_accepts(tools):
    refused = {"$schema", "$ref", "$defs", "anyOf", "oneOf", "allOf", "propertyNames", "const"}
    refused |= {"exclusiveMinimum", "exclusiveMaximum", "additionalProperties"}  # by google-genai
    for tool in tools:
        schema = tool["inputSchema"]
        jsonschema.Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
        assert set(schema.get("required", ())) <= schema["properties"].keys()
        for part in parts(schema):
            assert not refused & part.keys(), tool["name"]
            assert isinstance(part["type"], str), tool["name"]
            assert part["type"] != "array" or part["items"], tool["name"]  # for VS Code


def test_output_schemas_are_objects_in_either_dialect(tools):
    for tool in tools:
        if schema := tool.get("outputSchema"):
            assert schema["type"] == "object"
            for dialect in (jsonschema.Draft7Validator, jsonschema.Draft202012Validator):
                dialect.check_schema(schema)
            for part in parts(schema):
                assert not {"$schema", "propertyNames"} & part.keys(), tool["name"]
                assert part.get("type") != "array" or "items" in part, tool["name"]
                if reference := part.get("$ref"):  # one bad one makes SDK 1.x refuse the list
                    assert reference.removeprefix("#/$defs/") in schema["$defs"]
