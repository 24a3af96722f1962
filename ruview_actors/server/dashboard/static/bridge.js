// An MCP client. An answer is a tool's result or, for a refusal, `{ error, message }`.

const VERSION = "2026-07-28";
const META = {
  "io.modelcontextprotocol/protocolVersion": VERSION,
  "io.modelcontextprotocol/clientCapabilities": {},
};
const TIMEOUT_MS = 8000;
const NOT_OFFERED = "NOT_OFFERED";
const INVALID_PARAMS = -32602;
// Each call is audited, so what was not granted is not asked for again at every refresh.
const RETRY_DENIED_MS = 30_000;

export class Unreachable extends Error {}
export class SignedOut extends Unreachable {}

export const grantCommand = (answer) =>
  answer.error === "POLICY_DENIED" && answer.message.match(/ruview-actors policy grant .+$/)?.[0];

/** Why the bridge answers nothing about the home: "paused", "blocked" or undefined. */
export function suspension({ error, message }) {
  if (error !== "POLICY_DENIED") return undefined;
  if (message.includes("policy resume")) return "paused";
  return message.startsWith("Everything is denied") ? "blocked" : undefined;
}

export class Bridge {
  #headers;
  #kept = new Map();
  #lastId = 0;

  constructor(token) {
    this.#headers = token ? { Authorization: `Bearer ${token}` } : {};
  }

  /** As `call`, but an answer is used again for `keepMs`, as is a lasting refusal. */
  async ask(tool, args = {}, keepMs = 0) {
    const key = JSON.stringify([tool, args]);
    const kept = this.#kept;
    for (const [old, { until }] of kept) if (until <= performance.now()) kept.delete(old);
    if (kept.has(key)) return kept.get(key).answer;
    const answer = await this.call(tool, args);
    const isLasting = grantCommand(answer) || answer.error === NOT_OFFERED;
    const lifeMs = isLasting ? RETRY_DENIED_MS : answer.error ? 0 : keepMs;
    kept.set(key, { answer, until: performance.now() + lifeMs });
    return answer;
  }

  forget() {
    this.#kept = new Map();
  }

  /** Throws Unreachable. */
  call(tool, args) {
    const name = `ruview_${tool.replaceAll(".", "_")}`;
    const params = { name, arguments: args, _meta: META };
    return this.#request("mcp", {
      method: "POST",
      headers: {
        Accept: "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": VERSION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": name,
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: ++this.#lastId, method: "tools/call", params }),
    });
  }

  supervision() {
    return this.#request("supervision", {});
  }

  // Paths are relative, for a bridge behind a proxy's prefix.
  async #request(path, options) {
    let response, result, error;
    try {
      response = await fetch(path, {
        ...options,
        headers: { ...options.headers, ...this.#headers },
        redirect: "error",
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      ({ result, error } = await response.json());
    } catch {
      const status = response && !response.ok ? ` (HTTP ${response.status})` : "";
      throw new Unreachable(`The bridge does not answer${status}.`);
    }
    if (response.status === 401) throw new SignedOut("The bridge does not accept this token.");
    if (result) return result.structuredContent ?? JSON.parse(result.content[0].text);
    // Bad arguments come back as results, so this code means an unknown tool.
    if (error?.code === INVALID_PARAMS) {
      return { error: NOT_OFFERED, message: "The bridge's --tools option leaves this out." };
    }
    throw new Unreachable(error?.message ?? "The bridge gave no result.");
  }
}
