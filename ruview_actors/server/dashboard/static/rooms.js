// A card for each room: who is there, what they seem to be doing, and how fresh that is.

import { h, quiet } from "./dom.js";
import { FALL, isSimulator, justFell } from "./home.js";
import { refusals } from "./refusal.js";
import { ago, count, homeTime } from "./words.js";

const STATES = { occupied: "Occupied", empty: "Empty", unknown: "Unknown" };
const CONCERNS = {
  possible_distress: "Possible distress",
  no_movement: "No movement for a long time",
  elderly_inactivity_anomaly: "Unusually still",
};
const DOINGS = {
  someone_sleeping: "Asleep",
  room_active: "Moving about",
  meeting_in_progress: "Has company",
  bed_exit: "No longer sensed in bed",
  multi_room_transition: "Just came in",
  [FALL]: "Raised fall risk",
};

export function rooms(home) {
  const sensors = home.rooms.flatMap((room) => room.sensors);
  return [
    h("ul", { class: "rooms" }, home.rooms.map(liveRoom)),
    refusals([home.list], "Finding the sensors"),
    refusals(
      sensors.map((sensor) => sensor.presence),
      "Seeing who is in each room",
    ),
    refusals(
      sensors.map((sensor) => sensor.states),
      "Seeing sleep, stillness and distress",
    ),
    refusals([home.status], "Showing when people came and went"),
  ];
}

/** With no connection, no room may keep the look of its last state. */
export function lastKnownRooms(home) {
  const cards = home.rooms.map(({ name, state }) =>
    card(name, "unknown", quiet(`Last answer: ${STATES[state].toLowerCase()}`)),
  );
  return h("ul", { class: "rooms" }, cards);
}

export const concernsOf = (room) => labels(room.sensors, CONCERNS);

function labels(sensors, names) {
  const active = sensors.flatMap((sensor) => sensor.states?.primitives ?? []);
  return [...new Set(active.map((state) => names[state.primitive]))].filter(Boolean);
}

function card(name, state, ...content) {
  return h(
    "li",
    { class: `room ${state}` },
    h("h3", {}, name),
    h("p", { class: "state" }, STATES[state]),
    content,
  );
}

function liveRoom(room) {
  const people = room.n_persons > 1 && `about ${room.n_persons} people`;
  const since = room.since && `since ${room.since_exact ? "" : "at least "}${homeTime(room.since)}`;
  const about = [people, since].filter(Boolean).join(", ");
  return card(
    room.name,
    room.state,
    about && h("p", { class: "about" }, about),
    h("ul", { class: "chips" }, chips(room)),
    h("ul", { class: "sensors" }, room.sensors.map(freshness)),
  );
}

function chips(room) {
  const { sensors } = room;
  const chip = (tone) => (text) => text && h("li", { class: `chip ${tone}` }, text);
  const fell = sensors.some(justFell);
  const falls = Math.max(...sensors.map(fallsInTheLastDay));
  return [
    chip("simulated")(sensors.some(isSimulator) && "Simulated"),
    chip("alarm")(fell && "Recent fall"),
    chip("doubt")(!fell && falls > 0 && `${count(falls, "fall")} in the last day`),
    concernsOf(room).map(chip("doubt")),
    labels(sensors, { ...DOINGS, ...(fell && { [FALL]: null }) }).map(chip("plain")),
  ];
}

const fallsInTheLastDay = (sensor) =>
  Number(sensor.fallRisk?.explanation?.match(/Falls in the last day: (\d+)/)?.[1] ?? 0);

function freshness({ name, node_id, status, last_seen_ms }) {
  const heard = typeof last_seen_ms === "number" && `heard ${ago(last_seen_ms)}`;
  const text = {
    active: heard || "reporting",
    stale: heard ? `silent, last ${heard}` : "silent",
    offline: heard ? `offline, last ${heard}` : "offline",
    no_data: "never heard",
  }[status];
  const label = name ?? `Sensor ${node_id}`;
  return h("li", { class: status === "active" ? "fresh" : "stale" }, `${label}: ${text}`);
}
