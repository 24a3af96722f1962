"""The official Python SDK's server, offering a tool, a resource and a prompt of ours.

Run as a script, it prints its port. Its handlers only know their own names: every other check is
the SDK's.
"""

import socket

import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server import Server

TOOL, RESOURCE, PROMPT = "ruview_node_list", "ruview://nodes", "ruview_vitals_alert_rule"


def _giving(result):
    async def handle(context, params):
        if getattr(params, "cursor", None):
            raise MCPError(types.INVALID_PARAMS, "unknown cursor")
        if getattr(params, "name", TOOL) not in (TOOL, PROMPT):
            raise MCPError(types.INVALID_PARAMS, "unknown name")
        if getattr(params, "uri", RESOURCE) != RESOURCE and "unsubscribe" not in context.method:
            modern = context.protocol_version == "2026-07-28"
            raise MCPError(types.INVALID_PARAMS if modern else -32002, "unknown resource")
        return result

    return handle


def _twin():
    return Server(
        "twin",
        on_list_tools=_giving(types.ListToolsResult(tools=[])),
        on_call_tool=_giving(types.CallToolResult(content=[])),
        on_list_resources=_giving(types.ListResourcesResult(resources=[])),
        on_list_resource_templates=_giving(
            types.ListResourceTemplatesResult(resource_templates=[])
        ),
        on_read_resource=_giving(types.ReadResourceResult(contents=[])),
        on_subscribe_resource=_giving(types.EmptyResult()),
        on_unsubscribe_resource=_giving(types.EmptyResult()),
        on_list_prompts=_giving(types.ListPromptsResult(prompts=[])),
        on_get_prompt=_giving(types.GetPromptResult(messages=[])),
        on_completion=_giving(types.CompleteResult(completion=types.Completion(values=[]))),
        on_set_logging_level=_giving(types.EmptyResult()),
    )


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    print(listener.getsockname()[1], flush=True)
    app = _twin().streamable_http_app(json_response=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
