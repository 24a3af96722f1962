// One constant tool on the TypeScript SDK 2.x. Usage: node sdk2.js PORT|stdio ERA
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { answer, identity, listen, withSessions } from "./common.js";

function newServer() {
  const server = new Server(...identity);
  server.setRequestHandler("tools/call", answer);
  return server;
}

const [port, era] = process.argv.slice(2);
if (port === "stdio") {
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  serveStdio(newServer);
} else {
  const node = await import("@modelcontextprotocol/node");
  if (era === "2026-07-28") {
    const options = { responseMode: "json", legacy: "reject", keepAliveMs: 0 };
    listen(port, node.toNodeHandler(createMcpHandler(newServer, options)));
  } else {
    listen(port, withSessions(node.NodeStreamableHTTPServerTransport, newServer));
  }
}
