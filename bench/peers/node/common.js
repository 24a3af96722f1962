// What the peers on both major versions of the TypeScript SDK share.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";

const text = process.env.BENCH_ANSWER;
const structuredContent = JSON.parse(text);

export const identity = [{ name: "peer", version: "1" }, { capabilities: { tools: {} } }];
export const answer = () => ({ content: [{ type: "text", text }], structuredContent });

// Both versions are faster when handed a parsed body than when they read it themselves.
export function listen(port, handle) {
  createServer((request, response) => {
    const chunks = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => handle(request, response, JSON.parse(Buffer.concat(chunks))));
  }).listen(Number(port), "127.0.0.1");
}

export function withSessions(Transport, newServer) {
  const sessions = new Map();
  return async (request, response, body) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new Transport({
        sessionIdGenerator: randomUUID,
        enableJsonResponse: true,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await newServer().connect(transport);
    }
    await transport.handleRequest(request, response, body);
  };
}
