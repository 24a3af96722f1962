// The audit trail and the supervision tree.

import { h, quiet } from "./dom.js";
import { refusals } from "./refusal.js";
import { count, deviceTime } from "./words.js";

const AGENTS_SHOWN = 8;

/** By agent, since this page's own calls would otherwise bury everyone else's. */
export function audit(answer) {
  if (answer.error) return refusals([answer]);
  const entries = answer.events;
  if (!entries.length) return quiet("There are no entries.");
  const agents = [...new Set(entries.map((entry) => entry.agent_id))];
  const ownEntries = (agent) => entries.filter((entry) => entry.agent_id === agent);
  return [
    quiet(`Since ${deviceTime(entries.at(-1).timestamp_ms)}, with this page's own calls.`),
    h("ul", { class: "entries" }, agents.slice(0, AGENTS_SHOWN).map(ownEntries).map(caller)),
    agents.length > AGENTS_SHOWN && quiet(`And ${count(agents.length - AGENTS_SHOWN, "other")}.`),
    quiet("The owner sees the whole trail with:"),
    h("code", {}, "ruview-actors audit"),
  ];
}

function caller(entries) {
  const tallies = new Map();
  for (const { tool, allowed, count } of entries) {
    const name = allowed ? tool : `${tool} denied`;
    tallies.set(name, { allowed, calls: count + (tallies.get(name)?.calls ?? 0) });
  }
  const chip = ([name, { allowed, calls }]) =>
    h("li", { class: `chip ${allowed ? "plain" : "doubt"}` }, `${name} ×${calls}`);
  return h(
    "li",
    {},
    h("strong", {}, entries[0].agent_id),
    h("span", { class: "quiet" }, deviceTime(entries[0].timestamp_ms)),
    h("ul", { class: "chips" }, [...tallies].sort().map(chip)),
  );
}

export const tree = (root) =>
  root.error ? refusals([root]) : h("ul", { class: "tree" }, branch(root));

function branch({ name, running, restarts, depth, dropped, children, child_count }) {
  const figures = [
    !running && "stopped",
    restarts && count(restarts, "restart"),
    depth && `${depth} waiting`,
    dropped && `${dropped} dropped`,
  ];
  const more = child_count - children.length;
  return h(
    "li",
    {},
    h("span", { class: running ? "fresh" : "stale" }, name),
    figures.filter(Boolean).map((text) => h("span", { class: "chip doubt" }, text)),
    child_count > 0 && h("ul", {}, children.map(branch), more > 0 && h("li", {}, `${more} more`)),
  );
}
