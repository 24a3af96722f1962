// Incidents that nobody has acknowledged, and the latest ones.

import { h, quiet } from "./dom.js";
import { refusals } from "./refusal.js";
import { age, count, homeTime, place } from "./words.js";

const CLOSED_SHOWN_MS = 10_000;
const RECENT_SHOWN = 8;
export const SENDING = Symbol("sending");

/** A card keeps its place while any is open, so that no other slides under a finger. */
export class IncidentCards {
  #cards = new Map(); // by event id: { event, closedAt, attempt }

  update({ incidents }) {
    const open = new Set(incidents.map((event) => event.event_id));
    const now = performance.now();
    for (const [id, card] of this.#cards) if (!open.has(id)) card.closedAt ??= now;
    const isOver = ({ closedAt }) => now - closedAt > CLOSED_SHOWN_MS;
    if ([...this.#cards.values()].every(isOver)) this.#cards.clear();
    for (const event of incidents) {
      this.#cards.set(event.event_id, { attempt: this.#cards.get(event.event_id)?.attempt, event });
    }
  }

  /** Whether an acknowledgement may be sent now. If so, it counts as under way. */
  begin(id) {
    const card = this.#cards.get(id);
    if (!card || card.closedAt || card.attempt === SENDING) return false;
    card.attempt = SENDING;
    return true;
  }

  fail(id, refusal) {
    if (this.#cards.has(id)) this.#cards.get(id).attempt = refusal;
  }

  /** A failure to connect is over once the connection is back. */
  reconnected() {
    for (const card of this.#cards.values()) if (card.attempt?.error) card.attempt = undefined;
  }

  render(home, { isLive }) {
    const mayClose = new Set(home.may_acknowledge);
    const cards = [...this.#cards.values()];
    const isLocked = cards.some((card) => !card.closedAt && !mayClose.has(card.event.event_id));
    return [
      cards.map((card) => incident(card, mayClose.has(card.event.event_id), isLive)),
      home.more_incidents > 0 &&
        h("p", { class: "failure" }, `${count(home.more_incidents, "older one")} also open.`),
      isLocked && refusals([home.withheld.acknowledge], "Marking one as checked"),
      home.unlisted_falls.map(unlistedFall),
    ];
  }
}

function titleOf({ kind, rule, room, node_id, simulated }) {
  if (kind === "fall") return `${simulated ? "Simulated" : "Possible"} fall: ${place(room, node_id)}`;
  return `${simulated ? "Simulated: " : ""}${rule ?? "No sign of life"}`;
}

function incident({ event, closedAt, attempt }, mayClose, isLive) {
  const label = closedAt ? "Acknowledged" : attempt === SENDING ? "Sending…" : "Acknowledge";
  const button = {
    class: "primary",
    "data-incident": event.event_id,
    "aria-disabled": String(label !== "Acknowledge"),
    "aria-describedby": `title-${event.event_id}`,
  };
  return h(
    "article",
    { class: `incident ${closedAt ? "closed" : "open"}`, id: event.event_id },
    h(
      "div",
      {},
      h("h2", { id: `title-${event.event_id}` }, titleOf(event)),
      h("p", {}, `${homeTime(event.time)}, ${age(event.time)}.`),
      h("p", {}, event.message && `${event.message} `, isLive && after(event)),
    ),
    (mayClose || closedAt) &&
      h(
        "div",
        { class: "action" },
        h("button", button, label),
        quiet("Once someone has checked. It stops the alerts."),
      ),
    attempt?.error &&
      !closedAt &&
      h(
        "div",
        { class: "outcome", role: "alert" },
        h("p", { class: "failure" }, "The acknowledgement failed."),
        refusals([attempt], "It"),
      ),
  );
}

function after({ kind, movement_resumed }) {
  if (movement_resumed === false) return h("strong", {}, "No movement seen since.");
  if (movement_resumed) return "There has been movement since.";
  return kind === "fall" && "Not known if anyone has moved.";
}

function unlistedFall({ room, time }) {
  return h(
    "article",
    { class: "incident open" },
    h(
      "div",
      {},
      h("h2", {}, `Possible fall: ${room}`),
      h("p", {}, `${homeTime(time)}, ${age(time)}.`),
      h("p", {}, "This sign-in cannot tell whether anyone has checked."),
    ),
  );
}

/** `answers` has one list of events for each kind. */
export function recentIncidents(answers) {
  if (answers.some((answer) => answer.error)) return refusals(answers);
  const events = answers.flatMap((answer) => answer.events);
  if (!events.length) return quiet("None has been recorded.");
  const entry = (event) =>
    h(
      "li",
      {},
      h("strong", {}, titleOf(event)),
      h("span", { class: "quiet" }, homeTime(event.time)),
      event.acknowledged
        ? quiet(`Acknowledged by ${event.acknowledged_by}`, event.note && `: ${event.note}`)
        : h("p", { class: "failure" }, "Not acknowledged"),
    );
  events.sort((a, b) => b.timestamp_ms - a.timestamp_ms);
  return h("ul", { class: "entries" }, events.slice(0, RECENT_SHOWN).map(entry));
}
