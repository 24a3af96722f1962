"""What the server says about itself. Each answer is encoded once for each version."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from ruview_actors.access.policy import Policy
from ruview_actors.server.protocol.exchange import Method, Peer
from ruview_actors.server.protocol.jsonrpc import INVALID_PARAMS, Request, RpcError
from ruview_actors.server.protocol.tasks import TASKS_EXTENSION
from ruview_actors.server.protocol.versions import SERVER_INFO, SUPPORTED, Version
from ruview_actors.tools.catalogue import Catalogue, spellings
from ruview_actors.tools.gate.declarations import Operation, Prompt, Resource, Tool
from ruview_actors.tools.gate.offering import offered_to
from ruview_actors.tools.gate.schemas import input_schema, output_schema

INSTRUCTIONS = """\
Live sensing of a home, from RuView and Home Assistant: presence, rates, pose and falls. \
RuView's default firmware tells neither falls nor stillness: a radar or a pendant does.
- Is she all right, is anyone home, where was she last: ruview_home_status.
- One room or sensor (node): ruview_presence_now. Which sensors exist: ruview_node_list.
- How was the night, when did she get up, is this week different: ruview_history_days.
- What happened at some time or in some room: ruview_events_list and ruview_history_summary.
- To be told of a fall or another change, subscribe with ruview_primitives_subscribe and then call \
ruview_subscription_next, or call ruview_events_list with wait_s. Notifications do not reach you.
- Someone may act on what you say. `ok: false`, a null value or `unknown` means that you do not \
know: never report it as an empty room or as all well. If `simulated` is true, say that the data \
is not real. This is not a medical or emergency device.
- The resident controls what you may know. POLICY_DENIED quotes the command that grants access: \
pass it on to the owner, and do not run it yourself."""

_CAPABILITIES = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}, "completions": {}}
_CACHE_HINTS = {"ttlMs": 300_000, "cacheScope": "private"}
_VARIANTS = 64  # of one list, by version and by what is granted

Entry = dict[str, Any]


class Listings:
    def __init__(self, catalogue: Catalogue, policy: Policy) -> None:
        self._catalogue = catalogue
        self._policy = policy

    def _tools(self, peer: Peer) -> tuple[Tool, ...]:
        return offered_to(peer.who.agent, self._policy.rules, self._catalogue.tools)

    def methods(self) -> dict[str, Method]:
        catalogue = self._catalogue
        templates = tuple(r for r in catalogue.resources if "{" in r.name)
        plain = tuple(r for r in catalogue.resources if r not in templates)
        return {
            "tools/list": _listing("tools", self._tools, _tool),
            "prompts/list": _listing("prompts", lambda peer: catalogue.prompts, _prompt),
            "resources/list": _listing("resources", lambda peer: plain, _resource),
            "resources/templates/list": _listing(
                "resourceTemplates", lambda peer: templates, _resource
            ),
        }

    def initialize(self, request: Request, peer: Peer) -> bytes:
        """The transport has negotiated `peer.version`, since it opens the session."""
        return msgspec.json.encode(
            {
                "protocolVersion": peer.version.name,
                "capabilities": _CAPABILITIES | {"logging": {}},
                "serverInfo": SERVER_INFO,
                "instructions": _instructions(self._tools(peer)),
            }
        )

    def discover(self, request: Request, peer: Peer) -> bytes:
        return msgspec.json.encode(
            {
                "supportedVersions": SUPPORTED,
                "capabilities": _CAPABILITIES | {"extensions": {TASKS_EXTENSION: {}}},
                "instructions": _instructions(self._tools(peer)),
                **_CACHE_HINTS,
            }
        )


@lru_cache(_VARIANTS)
def _instructions(tools: tuple[Tool, ...]) -> str:
    """Without the lines that send a model to a tool which it is not offered."""
    names = {spellings(tool)[0] for tool in tools}
    lines = INSTRUCTIONS.splitlines()
    return "\n".join(line for line in lines if names.issuperset(re.findall(r"ruview_\w+", line)))


def _listing(
    key: str,
    listed: Callable[[Peer], tuple[Operation, ...]],
    describe: Callable[[Any, Version], Entry],
) -> Method:
    @lru_cache(_VARIANTS)
    def encoded(operations: tuple[Operation, ...], version: Version) -> bytes:
        entries = [
            describe(operation, version)
            | {"description": operation.description}
            | ({"title": operation.title} if version.structured else {})
            for operation in operations
        ]
        return msgspec.json.encode({key: entries, **(_CACHE_HINTS if version.modern else {})})

    def method(request: Request, peer: Peer) -> bytes:
        if request.params.get("cursor"):
            raise RpcError(INVALID_PARAMS, "Unknown cursor: this list has only one page")
        return encoded(listed(peer), peer.version)

    return method


def _tool(tool: Tool, version: Version) -> Entry:
    hints: Entry = {"readOnlyHint": tool.read_only, "openWorldHint": False}
    if not tool.read_only:
        hints |= {"destructiveHint": False, "idempotentHint": tool.idempotent}
    entry = {"name": spellings(tool)[0], "inputSchema": input_schema(tool), "annotations": hints}
    if version.structured:
        entry["outputSchema"] = output_schema(tool)
    return entry


def _prompt(prompt: Prompt, version: Version) -> Entry:
    schema = input_schema(prompt)
    arguments = [
        {
            "name": name,
            "description": field.get("description", ""),
            "required": name in schema.get("required", ()),
        }
        for name, field in schema["properties"].items()
    ]
    return {"name": spellings(prompt)[0], "arguments": arguments}


def _resource(resource: Resource, version: Version) -> Entry:
    return {
        "uriTemplate" if "{" in resource.name else "uri": resource.uri,
        "name": resource.uri.removeprefix("ruview://"),
        "mimeType": resource.mime_type,
    }
