// Each room over a range of time. A gap is drawn and named, and never looks like an empty room.

import { h, quiet, svg } from "./dom.js";
import { refusals } from "./refusal.js";
import { count, duration, homeClock, homeTime, place, wallClock } from "./words.js";

const GAPS_NAMED = 2;
// Per cent of the width. A fall can be newer than the last stored minute.
const LAST_MARK = 99.3;
const LAST_LABEL = 85;
// For a range of up to so many hours, the minutes between labels.
const LABEL_STEPS = [
  [1.5, 20],
  [4, 60],
  [13, 180],
  [Infinity, 360],
];
const GAP_REASONS = {
  paused: "paused",
  not_recording: "not recording",
  sensors_silent: "sensors silent",
};
const KEYS = { still: "Occupied", moving: "Moving", empty: "Empty", gap: "No data", fell: "Fall" };

export function timeline(summary, home) {
  if (summary.error) return refusals([summary]);
  const { since, until, since_ms, until_ms, series_edges, rooms, falls } = summary;
  if (until_ms <= since_ms || !rooms.length) {
    return quiet(`Nothing has been recorded since ${homeTime(since)}.`);
  }
  const percent = (unixMs) => (100 * (unixMs - since_ms)) / (until_ms - since_ms);
  const edges = series_edges.map((edge) => percent(Date.parse(edge)));
  const marks = (room) =>
    falls.filter((fall) => fall.room === room.room).map((fall) => percent(fall.timestamp_ms));
  const ids = home.rooms.flatMap((room) => room.sensors.map((sensor) => sensor.node_id));
  const name = ({ room }) =>
    place(
      room,
      ids.find((id) => id === room),
    );
  const fallCount = summary.events.fall ?? 0;
  return [
    quiet(
      `${homeTime(since)} to ${homeTime(until)}. `,
      fallCount > 0 && h("strong", { class: "failure" }, count(fallCount, "possible fall")),
      fallCount > falls.length && `, with the last ${falls.length} marked`,
    ),
    rooms.map((room) => lane(room, name(room), edges, marks(room))),
    axis(series_edges, edges),
    h(
      "ul",
      { class: "legend" },
      Object.entries(KEYS).map(([key, text]) => h("li", { class: key }, text)),
    ),
    summary.omitted_rooms > 0 && quiet(`${count(summary.omitted_rooms, "more room")} did not fit.`),
  ];
}

function lane(room, name, edges, marks) {
  // The track is hatched, and only what is known is painted over it.
  const bar = (kind, shares) =>
    shares.map((share, index) => {
      const [x, width] = [edges[index], edges[index + 1] - edges[index]];
      return share > 0 && svg("rect", { class: kind, x, width, y: 100 - share, height: share });
    });
  const facts = [
    room.occupied_s ? `occupied ${duration(room.occupied_s)}` : `empty ${duration(room.empty_s)}`,
    room.visits > 0 && count(room.visits, "visit"),
    room.longest_stillness && `still for up to ${duration(room.longest_stillness.duration_s)}`,
  ];
  const isKnown = room.occupied_s + room.empty_s > 0;
  return h(
    "div",
    { class: "lane" },
    h(
      "div",
      { class: "heading" },
      h("h3", {}, name),
      quiet(isKnown ? facts.filter(Boolean).join(" · ") : "nothing is known"),
    ),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
      bar(
        "empty",
        room.no_data_pct.map((share) => 100 - share),
      ),
      bar("still", room.occupied_pct),
      bar("moving", room.moving_pct),
      marks.map((x) => svg("path", { class: "fell", d: `M${Math.min(x, LAST_MARK)} 0V100` })),
    ),
    room.no_data_s > 0 && h("p", { class: "gaps" }, gaps(room)),
    room.partial_s > 0 &&
      h("p", { class: "gaps" }, `Some of its sensors were silent for ${duration(room.partial_s)}.`),
  );
}

function gaps({ gaps, gap_count, no_data_s }) {
  const longest = [...gaps].sort((a, b) => b.no_data_s - a.no_data_s).slice(0, GAPS_NAMED);
  const named = gaps
    .filter((gap) => longest.includes(gap))
    .map((gap) => `${homeClock(gap.start)} to ${homeClock(gap.end)} (${GAP_REASONS[gap.reason]})`);
  if (gap_count > named.length) named.push(count(gap_count - named.length, "more gap"));
  return `No data for ${duration(no_data_s)}: ${named.join(", ")}`;
}

function axis(times, edges) {
  const hours = (Date.parse(times.at(-1)) - Date.parse(times[0])) / 3_600_000;
  const [, minutes] = LABEL_STEPS.find(([mostHours]) => hours <= mostHours);
  const label = (time, index) =>
    wallClock(time) % (minutes * 60_000) === 0 &&
    edges[index] < LAST_LABEL &&
    svg("text", { x: `${edges[index]}%`, y: "1em" }, homeClock(time));
  return svg("svg", { class: "hours", "aria-hidden": true }, times.map(label));
}
