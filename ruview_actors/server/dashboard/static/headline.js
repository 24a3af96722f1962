// The one sentence that matters most, and what limits it. It never says that all is well.

import { h } from "./dom.js";
import { MAX_SENSORS, isSimulator } from "./home.js";
import { concernsOf } from "./rooms.js";
import { capitalised, count, deviceTime, listed } from "./words.js";

const NAMES_SHOWN = 4;

/** `{ tone, title, detail }` for a phase of the page and the last answer, if any. */
export function headlineOf(phase, home, problem) {
  const last = home ? ` The last answer came at ${deviceTime(home.askedAt)}.` : "";
  switch (phase) {
    case "connecting":
      return line("plain", "Connecting…", last);
    case "signed-out":
      return line("plain", "Sign in", "This home's bridge needs a token.");
    case "lost":
      return line("doubt", "No connection", `${problem} Nothing is known of the home now.${last}`);
    case "paused":
      return line("paused", "Sensing is paused", [
        "Nothing is shown, recorded or alerted until the owner runs:",
        h("code", {}, "ruview-actors policy resume"),
      ]);
    case "blocked":
      return line("doubt", "The bridge is answering nothing", home.message);
    default:
      return liveHeadline(home);
  }
}

export const headline = ({ tone, title, detail }) =>
  h("div", { class: `headline ${tone}` }, h("h1", {}, title), h("p", {}, detail));

const line = (tone, title, detail) => ({ tone, title, detail });

export const hasFall = (home) => Boolean(home?.openFalls?.length || home?.unlistedFalls?.length);

function liveHeadline(home) {
  const { rooms } = home;
  const named = (state) => rooms.filter((room) => room.state === state).map((room) => room.name);
  const [occupied, unknown] = [named("occupied"), named("unknown")];
  const detail = [
    occupied.length && `Occupied now: ${some(occupied)}.`,
    unknown.length && `Unknown: ${some(unknown)}.`,
    home.missingRooms && "Some rooms are not shown.",
  ];
  const where = detail.filter(Boolean).join(" ");
  if (hasFall(home)) return line("alarm", "Someone may have fallen", where);
  if (rooms.some((room) => room.sensors.some(isSimulator))) {
    return line("doubt", "No real sensor is reporting", "RuView's simulator made up what follows.");
  }
  const worrying = rooms.find((room) => concernsOf(room).length);
  if (worrying) return line("doubt", `${concernsOf(worrying)[0]}: ${worrying.name}`, where);
  if (occupied.length) return line("present", "Someone is home", where);
  if (!rooms.length) {
    const why = home.list.error ? "The list of sensors is withheld." : "No sensor has reported.";
    return line("doubt", "Nothing is known", why);
  }
  if (unknown.length || home.missingRooms) return line("doubt", "Cannot tell who is home", where);
  return line("plain", "No one is sensed", "They may be out, out of range or very still.");
}

function some(names) {
  const more = names.length - NAMES_SHOWN;
  return listed(more > 1 ? [...names.slice(0, NAMES_SHOWN), `${more} more rooms`] : names);
}

export function notices({ list, status, events, ...home }) {
  const problem = (status.recording ?? events.recording)?.problem;
  const down = (list.upstreams ?? []).filter((link) => link.state !== "connected");
  const texts = [
    ...down.map(({ kind, address, last_error }) => {
      const what = { broker: "MQTT broker", home_assistant: "Home Assistant" }[kind] ?? "sensing server";
      return `The ${what} at ${address} is not connected${last_error ? `: ${last_error}` : ""}.`;
    }),
    home.ignoresSimulator && "RuView is running its simulator, whose made-up people are left out.",
    problem && `Falls may be missing from the record: ${problem}.`,
    ...(status.alert_problems ?? []).map((text) => `Alerts are failing. ${capitalised(text)}.`),
    home.unasked &&
      `This page follows ${MAX_SENSORS} sensors closely, and not ${count(home.unasked, "other")}.`,
  ];
  return texts.filter(Boolean).map((text) => h("li", { class: "trouble" }, text));
}
