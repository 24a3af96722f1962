// The night in words, and the last weeks against what is usual.

import { h, quiet } from "./dom.js";
import { refusals } from "./refusal.js";
import { gapText, visitText } from "./timeline.js";
import { duration, homeClock, homeDay, homeRange, zoneNote } from "./words.js";

const GAPS_NAMED = 3;
const UNKNOWN = "–";
const PARTIAL = "This is a partial view: it rests on only some of the sensors.";

export function night(answer) {
  if (answer.error) return refusals([answer]);
  const { since, until, to_bed_at, up_at, visits, gaps, partial } = answer;
  const line = (name, time) => h("li", {}, name, h("strong", {}, time ? homeClock(time) : "not known"));
  return [
    quiet(`${homeRange(since, until, { withDay: true })}${zoneNote(until)}`),
    h(
      "ul",
      { class: "entries" },
      line("To bed", to_bed_at),
      visits.map(([room, visit]) => h("li", {}, room, h("strong", {}, visitText(visit)))),
      line("Up", up_at),
    ),
    gaps.length > GAPS_NAMED
      ? h("p", { class: "gaps" }, `Visits may be missing: the timeline has ${gaps.length} gaps.`)
      : gaps.map(([room, gap]) => h("p", { class: "gaps" }, `${room}: no data ${gapText(gap)}`)),
    partial && h("p", { class: "trouble" }, PARTIAL),
  ];
}

export function weeks(answer) {
  if (answer.error) return refusals([answer]);
  const { days, usual, partial, time_zone } = answer;
  if (!days.length) return quiet("No day has been recorded yet.");
  const columns = ["Day", "Up", "To bed", "Night visits", "Out", "Active"];
  const head = (text, scope) => h("th", { scope }, text);
  return [
    h(
      "p",
      { class: "on-paper" },
      `Daily routine from ${days[0].date} to ${days.at(-1).date}, by the clock of ${time_zone}, ` +
        "as sensors in the home estimated it.",
    ),
    partial && h("p", { class: "trouble" }, PARTIAL),
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, columns.map((text) => head(text, "col")))),
      usual?.days > 0 &&
        h("tbody", { class: "usual" }, h("tr", {}, head("Usual", "row"), cells(usual, String))),
      [...days].reverse().map((day) =>
        h(
          "tbody",
          { class: day.unusual.length > 0 && "unusual" },
          h("tr", {}, head(homeDay(day.date), "row"), cells(day, homeClock)),
          remarks(day) && h("tr", {}, h("td", { class: "remarks", colspan: 6 }, remarks(day))),
        ),
      ),
    ),
    quiet(`${UNKNOWN} is not known. Night visits are to a bathroom. Active is time in movement.`),
    !usual?.days && quiet("What is usual has yet to be learnt."),
  ];
}

function cells({ up_at, to_bed_at, night_bathroom_visits, out_s, active_s }, clock) {
  const hours = (seconds) => `${(seconds / 3600).toFixed(1)} h`;
  const cell = (value, text) => h("td", {}, value == null ? UNKNOWN : text(value));
  return [
    cell(up_at, clock),
    cell(to_bed_at, clock),
    cell(night_bathroom_visits, String),
    cell(out_s, hours),
    cell(active_s, hours),
  ];
}

const remarks = ({ unusual, no_data_s }) =>
  [...unusual, no_data_s >= 60 && `No data for ${duration(no_data_s)}.`].filter(Boolean).join(" ");
