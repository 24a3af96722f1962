// Each room over a range of time. A gap is drawn and named, and never looks like an empty room.

import { h, quiet, svg } from "./dom.js";
import { refusals } from "./refusal.js";
import { count, duration, homeClock, homeRange, homeTime, zoneNote } from "./words.js";

const GAPS_NAMED = 4; // at a glance; the lane's list has them all
// Per cent of the width. A fall can be newer than the last stored minute.
const LAST_MARK = 99.3;
const EDGE = 8;
const GAP_REASONS = {
  paused: "paused",
  not_recording: "not recording",
  sensors_silent: "a sensor was silent",
  not_granted: "some sensors are not shown",
};
const KEYS = { still: "Occupied", moving: "Moving", empty: "Empty", gap: "No data", fell: "Fall" };

export function timeline(answer) {
  if (answer.error) return refusals([answer]);
  const { since, until, lanes, ticks } = answer;
  const spanMs = Date.parse(until) - Date.parse(since);
  if (spanMs <= 0 || !lanes.length) {
    return quiet(`Nothing has been recorded since ${homeTime(since)}.`);
  }
  const scale = {
    ticks,
    minutes: spanMs / 60_000,
    percent: (iso) => (100 * (Date.parse(iso) - Date.parse(since))) / spanMs,
  };
  const falls = lanes.flatMap((lane) => lane.falls).length;
  return [
    quiet(
      `${homeRange(since, until, { withDay: true })}${zoneNote(until)}. `,
      falls > 0 && h("strong", { class: "failure" }, count(falls, "possible fall")),
    ),
    answer.partial && h("p", { class: "trouble" }, "This is a partial view of the home."),
    h(
      "ul",
      { class: "legend" },
      Object.entries(KEYS).map(([key, text]) => h("li", { class: key }, text)),
    ),
    lanes.map((each) => lane(each, scale)),
    answer.omitted_rooms > 0 && quiet(`${count(answer.omitted_rooms, "more room")} did not fit.`),
  ];
}

export const visitText = ({ start, end }) =>
  `${homeRange(start, end)} (${duration((Date.parse(end) - Date.parse(start)) / 1000)})`;

export const gapText = (gap) => `${homeRange(gap.start, gap.end)} (${GAP_REASONS[gap.reason]})`;

function lane(room, { ticks, minutes, percent }) {
  // The track is hatched, and only what is known is painted over it.
  const bar = ([state, first, end]) =>
    state !== "gap" &&
    svg("rect", {
      class: state,
      x: (100 * first) / minutes,
      width: (100 * (end - first)) / minutes,
      height: 100,
    });
  const mark = (kind, x) => svg("path", { class: kind, d: `M${Math.min(x, LAST_MARK)} 0V100` });
  const facts = [
    room.occupied_s ? `occupied ${duration(room.occupied_s)}` : `empty ${duration(room.empty_s)}`,
    room.partial && "partial view",
  ];
  const isKnown = room.occupied_s + room.empty_s > 0;
  return h(
    "div",
    { class: "lane", id: `lane-${room.name}` },
    h(
      "div",
      { class: "heading" },
      h("h3", {}, room.name),
      quiet(isKnown ? facts.filter(Boolean).join(" · ") : "nothing is known"),
    ),
    svg(
      "svg",
      { class: "track", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
      room.runs.map(bar),
      room.falls.map((fall) => mark("fell", percent(fall.time))),
    ),
    axis(ticks, percent),
    room.gaps.length > 0 && h("p", { class: "gaps" }, gaps(room)),
    room.partial_s > 0 &&
      h("p", { class: "gaps" }, `Some of its sensors were silent for ${duration(room.partial_s)}.`),
    details(room),
  );
}

function gaps({ gaps, no_data_s }) {
  const named = gaps.length > GAPS_NAMED ? [count(gaps.length, "gap")] : gaps.map(gapText);
  return `No data for ${duration(no_data_s)}: ${named.join("; ")}`;
}

function details({ visits, falls, gaps }) {
  const entries = [
    ...visits.map((visit) => [visit.start, "", `Occupied ${visitText(visit)}`]),
    ...falls.map(({ time }) => [time, "failure", `Possible fall at ${homeClock(time)}`]),
    ...gaps.map((gap) => [gap.start, "gaps", `No data ${gapText(gap)}`]),
  ].sort(([a], [b]) => Date.parse(a) - Date.parse(b));
  const counts = Object.entries({ visit: visits, fall: falls, gap: gaps })
    .filter(([, list]) => list.length)
    .map(([name, list]) => count(list.length, name));
  const item = ([, kind, text]) => h("li", { class: kind }, text);
  return (
    entries.length > 0 &&
    h("details", {}, h("summary", {}, counts.join(", ")), h("ul", {}, entries.map(item)))
  );
}

/** Each label has a tick at its true place, and leans inwards at the ends. */
function axis(ticks, percent) {
  const label = (time) => {
    const x = percent(time);
    const anchor = x < EDGE ? "start" : x > 100 - EDGE ? "end" : "middle";
    return [
      svg("line", { x1: `${x}%`, x2: `${x}%`, y2: 5 }),
      svg("text", { x: `${x}%`, y: 17, "text-anchor": anchor }, homeClock(time)),
    ];
  };
  return svg("svg", { class: "hours", "aria-hidden": true }, ticks.map(label));
}
