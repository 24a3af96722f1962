// Asks the bridge. An answer is a result or, for a refusal, `{ error, message }`.

const VERSION = "2026-07-28";
const META = {
  "io.modelcontextprotocol/protocolVersion": VERSION,
  "io.modelcontextprotocol/clientCapabilities": {},
};
const TIMEOUT_MS = 8000;
const SLOW_MS = 60_000;
const INVALID_PARAMS = -32602;

export class Unreachable extends Error {}
export class SignedOut extends Unreachable {}

export const grantCommand = (answer) =>
  answer.error === "POLICY_DENIED" && answer.message.match(/ruview-actors policy grant .+$/)?.[0];

/** Its methods throw Unreachable. */
export class Bridge {
  #headers;
  #lastId = 0;

  constructor(token) {
    this.#headers = token ? { Authorization: `Bearer ${token}` } : {};
  }

  /** One of the page's own views, such as "live". */
  async view(name, args = {}) {
    const timeoutMs = name === "live" ? TIMEOUT_MS : SLOW_MS;
    const { answer, error } = await this.#post(`dashboard/${name}`, {}, args, timeoutMs);
    if (answer) return answer;
    throw new Unreachable(error?.message ?? "The home's computer gave no answer.");
  }

  /** An MCP tool. */
  async call(tool, args = {}) {
    const name = `ruview_${tool.replaceAll(".", "_")}`;
    const headers = {
      Accept: "application/json, text/event-stream",
      "MCP-Protocol-Version": VERSION,
      "Mcp-Method": "tools/call",
      "Mcp-Name": name,
    };
    const params = { name, arguments: args, _meta: META };
    const message = { jsonrpc: "2.0", id: ++this.#lastId, method: "tools/call", params };
    const { result, error } = await this.#post("mcp", headers, message, TIMEOUT_MS);
    if (result) return result.structuredContent ?? JSON.parse(result.content[0].text);
    // Bad arguments come back as results, so this code means an unknown tool.
    if (error?.code === INVALID_PARAMS) {
      return { error: "NOT_OFFERED", message: "This was turned off with the --tools option." };
    }
    throw new Unreachable(error?.message ?? "The home's computer gave no answer.");
  }

  // Paths are relative, for a bridge behind a proxy's prefix.
  async #post(path, headers, body, timeoutMs) {
    let response, content;
    try {
      response = await fetch(path, {
        method: "POST",
        headers: { "Content-Type": "application/json", ...headers, ...this.#headers },
        body: JSON.stringify(body),
        redirect: "error",
        signal: AbortSignal.timeout(timeoutMs),
      });
      content = await response.json();
    } catch {
      const status = response && !response.ok ? ` (HTTP ${response.status})` : "";
      throw new Unreachable(`The home's computer does not answer${status}.`);
    }
    if (response.status === 401) throw new SignedOut("This token is not accepted.");
    return content;
  }
}

/** For a call whose failure should spoil nothing else. */
export const asRefusal = (error) => ({ error: "UNREACHABLE", message: error.message });
