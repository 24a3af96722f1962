// The audit trail and the supervision tree.

import { h, quiet } from "./dom.js";
import { refusals } from "./refusal.js";
import { count, homeTime } from "./words.js";

export function askers(answer, self) {
  if (answer.error) return refusals([answer]);
  const chip = ({ what, allowed, count }) =>
    h(
      "li",
      { class: `chip ${allowed ? "plain" : "doubt"}` },
      `${allowed ? "" : "Refused: "}${what} ×${count}`,
    );
  const entry = ({ agent, last, asked }) =>
    h(
      "li",
      {},
      h("strong", {}, agent === self ? `${agent} (you)` : agent.replace("(owner)", "The owner")),
      h("span", { class: "quiet" }, `last at ${homeTime(last)}`),
      h("ul", { class: "chips" }, asked.map(chip)),
    );
  return [
    answer.partial && h("p", { class: "trouble" }, "This is a partial view: only some sensors."),
    answer.askers.length
      ? h("ul", { class: "entries" }, answer.askers.map(entry))
      : quiet("Nobody has asked."),
  ];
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
