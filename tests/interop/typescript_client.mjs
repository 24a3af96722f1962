// Drives an official TypeScript client, and prints what it saw as one line of JSON.
// Its argument is JSON: {packages, client, transport, url, token, command, node_id}.
// It prints "ready" when it wants a fall at that node.
import { createRequire } from "node:module";

const job = JSON.parse(process.argv[2]);
const require = createRequire(`${job.packages}/`);
const load = (...paths) =>
  Object.assign({}, ...paths.map((path) => require(`@modelcontextprotocol/${path}`)));
const old = job.client === "sdk1";
const mcp = old
  ? load("sdk/types.js", ...["index", "streamableHttp", "sse", "stdio"].map((m) => `sdk/client/${m}.js`))
  : load("client", "client/stdio");

const options = { requestInit: { headers: { Authorization: `Bearer ${job.token}` } } };
const transport = {
  http: () => new mcp.StreamableHTTPClientTransport(new URL(`${job.url}/mcp`), options),
  sse: () => new mcp.SSEClientTransport(new URL(`${job.url}/sse`), options),
  stdio: () => new mcp.StdioClientTransport(job.command),
}[job.transport]();
const modern = job.client === "client2-modern";
const client = new mcp.Client(
  { name: "interop", version: "1" },
  modern ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {},
);
const errors = [];
client.onerror = (error) => errors.push(String(error));

const first = (method, schema, wanted) =>
  new Promise((resolve) =>
    client.setNotificationHandler(old ? schema : method, ({ params }) => {
      if (wanted(params)) resolve(params);
    }),
  );
const updated = first("notifications/resources/updated", mcp.ResourceUpdatedNotificationSchema, () => true);
const logged = first("notifications/message", mcp.LoggingMessageNotificationSchema, (p) => p.data.type === "fall");
const call = (name, args) => client.callTool({ name: `ruview_${name}`, arguments: args });
const answer = async (name, args) => (await call(name, args)).structuredContent;

await client.connect(transport);
await client.listTools(); // compiles each output schema, which callTool then enforces
const { node_id } = job;
while (!(await answer("presence_now", { node_id }))?.ok) await new Promise((r) => setTimeout(r, 20));
const seen = {
  stale: await answer("vitals_get_all", { node_id, max_age_ms: 0.001 }),
  fleet: await answer("vitals_get_all", {}),
  refused: await call("presence_now", { node_id: "250" }),
};

const uri = `ruview://nodes/${node_id}/vitals/latest`;
await (modern ? client.listen({ resourceSubscriptions: [uri] }) : client.subscribeResource({ uri }));
seen.updated = await updated;

const { subscription_id } = await answer("primitives_subscribe", { node_id, duration_s: 600 });
console.log("ready");
for (let cursor = 0; !seen.polled; ) {
  const page = await answer("subscription_next", { subscription_id, cursor });
  seen.polled = page.events.find((event) => event.type === "fall");
  cursor = page.next_cursor;
}
if (!modern) seen.logged = await logged;

console.log(JSON.stringify({ ...seen, errors }));
await client.close();
