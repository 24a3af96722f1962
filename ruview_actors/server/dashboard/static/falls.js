// Falls that nobody has acknowledged, and the latest ones.

import { h, quiet } from "./dom.js";
import { refusals } from "./refusal.js";
import { ago, count, homeTime, place } from "./words.js";

const OPEN_SHOWN = 3;
export const SENDING = Symbol("sending");

/** `attempts` holds, by event id, SENDING or the refusal of an acknowledgement. */
export function openFalls(home, attempts, { isLive }) {
  const shown = home.openFalls.slice(-OPEN_SHOWN);
  const older = home.openFalls.length - shown.length;
  const atLeast = home.moreFalls ? "At least " : "";
  return [
    home.unlistedFalls.map((sensor) => unlistedFall(sensor)),
    // Oldest first, so that a new fall does not move a button that is about to be pressed.
    shown.map((fall) => openFall(fall, attempts.get(fall.event_id), isLive)),
    older > 0 && h("p", { class: "failure" }, `${atLeast}${count(older, "older fall")} also open.`),
  ];
}

const title = (where, simulated) =>
  h("h2", {}, `${simulated ? "Simulated" : "Possible"} fall: ${where}`);

function openFall(fall, attempt, isLive) {
  const sending = attempt === SENDING;
  const button = { class: "primary", "data-fall": fall.event_id, "aria-disabled": String(sending) };
  return h(
    "article",
    { class: "fall", id: fall.event_id },
    h(
      "div",
      {},
      title(place(fall.room, fall.node_id), fall.simulated),
      h(
        "p",
        {},
        `${homeTime(fall.time)}, ${ago(Date.now() - fall.timestamp_ms)}. `,
        isLive && after(fall),
      ),
    ),
    h(
      "div",
      { class: "action" },
      h("button", button, sending ? "Sending…" : "Acknowledge"),
      quiet("Once someone has checked. It stops the alerts."),
    ),
    attempt?.error &&
      h(
        "div",
        { class: "outcome", role: "alert" },
        h("p", { class: "failure" }, "The acknowledgement failed."),
        refusals([attempt], "It"),
      ),
  );
}

function after({ movement_resumed }) {
  if (movement_resumed === false) return h("strong", {}, "No movement seen since.");
  return movement_resumed ? "There has been movement since." : "Not known if anyone has moved.";
}

function unlistedFall(sensor) {
  return h(
    "article",
    { class: "fall" },
    h("div", {}, title(sensor.place, sensor.simulated), h("p", {}, "It was sensed recently.")),
    h(
      "div",
      { class: "outcome" },
      refusals([sensor.fallList], "Seeing when, and acknowledging it,"),
    ),
  );
}

export function recentFalls(answer) {
  if (answer.error) return refusals([answer]);
  if (!answer.events.length) return quiet("None has been recorded.");
  const entry = (fall) =>
    h(
      "li",
      {},
      h("strong", {}, place(fall.room, fall.node_id)),
      h("span", { class: "quiet" }, homeTime(fall.time)),
      fall.acknowledged
        ? quiet(`Acknowledged by ${fall.acknowledged_by}`, fall.note && `: ${fall.note}`)
        : h("p", { class: "failure" }, "Not acknowledged"),
    );
  return h("ul", { class: "entries" }, answer.events.map(entry).reverse());
}
