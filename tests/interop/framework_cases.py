"""Run in an environment of its own: LangChain needs an older `mcp`. Prints what it found."""

import asyncio
import json
import sys

from google.genai import _mcp_utils, types
from langchain_mcp_adapters.client import MultiServerMCPClient

CALLS = 9


async def google_genai(client):
    """What it does with a session that is given to it as a tool. No model is asked."""
    async with client.session("ruview") as session:
        tools = (await session.list_tools()).tools
    declared = [
        d for tool in _mcp_utils.mcp_to_gemini_tools(tools) for d in tool.function_declarations
    ]
    by_hand = [types.FunctionDeclaration(name=t.name, parameters=t.inputSchema) for t in tools]
    schemas = [d.model_dump(exclude_none=True) for d in (*declared, *by_hand)]
    return {"listed": len(tools), "declared": len(declared), "schemas": json.dumps(schemas)}


async def langchain(client):
    """It starts a process for each call."""
    (tool,) = (t for t in await client.get_tools() if t.name == "ruview_presence_now")
    return [json.loads((await tool.ainvoke({"node_id": "1"}))[0]["text"]) for _ in range(CALLS)]


if __name__ == "__main__":
    client = MultiServerMCPClient({"ruview": json.load(sys.stdin)})
    print(json.dumps(asyncio.run(globals()[sys.argv[1]](client))))
