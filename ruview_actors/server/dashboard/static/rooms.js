// A card for each room: who is there, what its sensors can detect, and how fresh that is.

import { h, quiet } from "./dom.js";
import { refusals } from "./refusal.js";
import { ago, either, homeTime, listed } from "./words.js";

const STATES = { occupied: "Occupied", empty: "Empty", unknown: "Unknown" };
const ABILITIES = { presence: "presence", stillness: "stillness", rates: "breathing", falls: "falls" };

export function rooms({ rooms, withheld }) {
  return [
    h("ul", { class: "rooms" }, rooms.map(liveRoom)),
    refusals([withheld.rooms], "Seeing who is in each room"),
    refusals([withheld.doings], "Seeing sleep, stillness and distress"),
  ];
}

/** With no connection, no room may keep the look of its last state. */
export function lastKnownRooms(home) {
  const cards = home.rooms.map(({ name, status, device }) =>
    card(name, "unknown", quiet(`Last answer: ${(device ?? status.state).toLowerCase()}`)),
  );
  return h("ul", { class: "rooms" }, cards);
}

function card(name, state, ...content) {
  return h(
    "li",
    { class: `room ${state}` },
    h("h3", {}, name),
    h("p", { class: "state" }, STATES[state] ?? state),
    content,
  );
}

function liveRoom({ name, status, device, chips, sensors }) {
  const chip = ({ tone, text }) => h("li", { class: `chip ${tone}` }, text);
  const marks = h("ul", { class: "chips" }, chips.map(chip));
  const health = h("ul", { class: "sensors" }, sensors.map(freshness));
  if (device) return card(name, device, marks, health);
  const { state, n_persons, since, since_exact } = status;
  const people = n_persons > 1 && `about ${n_persons} people`;
  const start = since && `since ${since_exact ? "" : "at least "}${homeTime(since)}`;
  const about = [people, start].filter(Boolean).join(", ");
  return card(
    name,
    state,
    about && h("p", { class: "about" }, about),
    marks,
    h("p", { class: "abilities" }, abilities(status.can_tell)),
    health,
  );
}

// A sensor proves an ability by using it, so the rest may yet be there.
function abilities(able) {
  const named = (can) =>
    Object.keys(ABILITIES)
      .filter((key) => able.includes(key) === can)
      .map((key) => ABILITIES[key]);
  return [
    named(true).length > 0 && `Detects ${listed(named(true))}. `,
    named(false).length > 0 && `Do not count on it for ${either(named(false))}.`,
  ];
}

function freshness({ name, node_id, status, last_seen_ms }) {
  const heard = typeof last_seen_ms === "number" && `heard ${ago(last_seen_ms)}`;
  const text = {
    active: last_seen_ms < 60_000 && heard ? heard : "working",
    stale: heard ? `silent, last ${heard}` : "silent",
    offline: heard ? `offline, last ${heard}` : "offline",
    no_data: "not heard yet",
  }[status];
  const label = name ?? `Sensor ${node_id}`;
  return h("li", { class: status === "active" ? "fresh" : "stale" }, `${label}: ${text}`);
}
