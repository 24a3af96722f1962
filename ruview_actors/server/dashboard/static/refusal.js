// What stands in a panel's place when the bridge will not or cannot fill it.

import { grantCommand } from "./bridge.js";
import { h } from "./dom.js";
import { listed } from "./words.js";

/** One note for all the grants that these answers lack, and one for each other refusal. */
export function refusals(answers, subject = "This") {
  const refused = answers.filter((answer) => answer?.error);
  const commands = refused.map(grantCommand).filter(Boolean);
  const messages = refused.filter((answer) => !grantCommand(answer)).map((a) => a.message);
  return [
    commands.length > 0 && locked(commands, subject),
    [...new Set(messages)].map((message) => h("p", { class: "trouble" }, message)),
  ];
}

function locked(commands, subject) {
  const parts = commands.map((command) => command.split(" ").slice(3));
  const agent = parts[0][0];
  const scopes = [...new Set(parts.flatMap((words) => words.slice(1)))];
  const grants = `${listed(scopes)} ${scopes.length > 1 ? "grants" : "grant"}`;
  return h(
    "div",
    { class: "locked" },
    h("p", {}, `${subject} needs the ${grants}. The owner can run:`),
    h("code", {}, `ruview-actors policy grant ${agent} ${scopes.join(" ")}`),
  );
}
