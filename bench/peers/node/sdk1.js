// One constant tool on the TypeScript SDK 1.x. Usage: node sdk1.js PORT|stdio
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { CallToolRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { answer, identity, listen, withSessions } from "./common.js";

function newServer() {
  const server = new Server(...identity);
  server.setRequestHandler(CallToolRequestSchema, answer);
  return server;
}

const port = process.argv[2];
if (port === "stdio") {
  const { StdioServerTransport } = await import("@modelcontextprotocol/sdk/server/stdio.js");
  await newServer().connect(new StdioServerTransport());
} else {
  const http = await import("@modelcontextprotocol/sdk/server/streamableHttp.js");
  listen(port, withSessions(http.StreamableHTTPServerTransport, newServer));
}
