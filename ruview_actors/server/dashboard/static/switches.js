// Pause and away, and whether anyone would be told of an incident.

import { h, quiet } from "./dom.js";
import { refusals } from "./refusal.js";
import { homeTime } from "./words.js";

/** Each button's label, tool and arguments, by its id. */
export const SWITCHES = {
  pause: ["Pause for 2 hours", "policy.pause", { for_s: 7200 }],
  "pause-keep-falls": ["Pause, but report falls", "policy.pause", { for_s: 7200, keep_falls: true }],
  resume: ["Resume sensing", "policy.resume", {}],
  away: ["Mark as away", "home.away", {}],
  back: ["Mark as back home", "home.away", { end: true }],
};

const until = (time, otherwise) => `until ${time ? homeTime(time) : otherwise}`;

export function switches({ pause, away, may_switch }, failure) {
  const button = (id) => h("button", { id, "data-switch": id }, SWITCHES[id][0]);
  const offered = pause ? ["resume"] : ["pause", "pause-keep-falls", away ? "back" : "away"];
  const falls = pause?.keep_falls ? "Falls are still reported." : "Nobody is told of a fall.";
  return [
    pause && h("p", {}, `Paused ${until(pause.until, "it is resumed")}. ${falls}`),
    away && h("p", {}, `Marked as away ${until(away.until, "someone is sensed again")}.`),
    may_switch && h("div", { class: "buttons" }, offered.map(button)),
    may_switch &&
      !pause &&
      quiet("A pause lasts 2 hours. While away, an empty home raises no alarm."),
    pause && !may_switch && h("code", {}, "ruview-actors policy resume"),
    refusals([failure]),
  ];
}

export function checks({ checks, withheld }) {
  const entry = ({ name, works, text }) =>
    h("li", {}, h("strong", { class: works ? "fresh" : "stale" }, name), quiet(text));
  return [h("ul", { class: "entries" }, checks.map(entry)), refusals([withheld.health])];
}
