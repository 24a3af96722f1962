"""One constant tool on the official Python SDK. Usage: python_sdk.py PORT"""

import json
import os
import sys

import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.transport_security import TransportSecuritySettings

TEXT = os.environ["BENCH_ANSWER"]
RESULT = types.CallToolResult(
    content=[types.TextContent(type="text", text=TEXT)], structured_content=json.loads(TEXT)
)
TOOLS = types.ListToolsResult(
    tools=[types.Tool(name="ruview_presence_now", input_schema={"type": "object"})]
)


async def call_tool(context: object, params: object) -> types.CallToolResult:
    return RESULT


async def list_tools(context: object, params: object) -> types.ListToolsResult:
    return TOOLS


if __name__ == "__main__":
    app = Server("peer", on_call_tool=call_tool, on_list_tools=list_tools).streamable_http_app(
        json_response=True,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    uvicorn.run(
        app,
        port=int(sys.argv[1]),
        loop="uvloop",
        http="httptools",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
    )
