"""Checks messages against the official MCP schemas, when they are at hand."""

import json
from functools import cache
from pathlib import Path

import jsonschema

SCHEMAS = Path(__file__).parents[3] / "shared" / "mcp-schema"
_RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "completion/complete": "CompleteResult",
    "subscriptions/listen": "SubscriptionsListenResult",
}


@cache
def _validator(version, name):
    if not (path := SCHEMAS / f"{version}.json").exists():
        return None
    schema = json.loads(path.read_text(encoding="utf-8"))
    table = "$defs" if "$defs" in schema else "definitions"
    return jsonschema.validators.validator_for(schema)(schema | {"$ref": f"#/{table}/{name}"})


def _check(version, name, value):
    if validator := _validator(version, name):
        validator.validate(value)


def check_message(version, message, method=None):
    """`method` is that of the request, if `message` answers one."""
    _check(version, "JSONRPCMessage", message)
    if "method" in message:
        _check(version, "ServerNotification", message)
    elif "result" in message and message["result"].get("resultType") != "task":
        _check(version, _RESULTS.get(method, "Result"), message["result"])
