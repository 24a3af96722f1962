// Breathing and heart rate, plotted from the answers that this page has had.

import { h, quiet, svg } from "./dom.js";
import { refusals } from "./refusal.js";
import { ago, duration } from "./words.js";

const KEPT_MS = 600_000;
const SHORTEST_AXIS_MS = 60_000;
// The line is broken over a longer silence, and over any answer without a rate.
const JOINED_MS = 15_000;
const KINDS = {
  breathing: { field: "breathing_rate_bpm", name: "Breathing", unit: "breaths/min", step: 5 },
  heart: { field: "heartrate_bpm", name: "Heart rate", unit: "beats/min", step: 10 },
};
const REASONS = {
  nobody_present: "Nobody sensed just now",
  not_sensed_now: "Nobody sensed just now",
  signal_strength_only: "This sensor cannot tell",
  no_estimate: "No estimate yet",
  withheld_upstream: "Withheld by RuView",
  implausible: "No believable estimate",
  no_data: "The sensor has sent none",
};

export class RatePlots {
  #samples = []; // { at, nodeId, kind, bpm }, oldest first

  add({ askedAt: at, rates }) {
    this.#samples = this.#samples.filter((sample) => at - sample.at < KEPT_MS);
    for (const each of rates) {
      for (const [kind, { field }] of Object.entries(KINDS)) {
        this.#samples.push({ at, nodeId: each.node_id, kind, bpm: each[kind]?.[field] });
      }
    }
  }

  render({ askedAt, rates, no_rates, withheld: { breathing, heart } }) {
    if (breathing && heart) return refusals([breathing, heart]);
    return [
      rates.map((each) => this.#sensor(each, askedAt)),
      quiet(
        rates.length
          ? "Rough radio estimates. A missing rate is not a sign that breathing has stopped."
          : no_rates,
      ),
      refusals([breathing, heart], "The rest"),
    ];
  }

  #sensor(rates, now) {
    const own = this.#samples.filter((sample) => sample.nodeId === rates.node_id);
    const samplesOf = (kind) => own.filter((sample) => sample.kind === kind);
    const figures = Object.keys(KINDS)
      .filter((kind) => rates[kind])
      .map((kind) => figure(kind, rates[kind], samplesOf(kind), now));
    return h("div", { class: "rates" }, h("h3", {}, rates.label), figures);
  }
}

function figure(kind, answer, samples, now) {
  const { field, name, unit } = KINDS[kind];
  const bpm = answer[field];
  const why =
    answer.reason === "stale"
      ? `Stale: last read ${ago(answer.last_seen_ms)}`
      : (REASONS[answer.reason] ?? "Not known");
  return h(
    "figure",
    { class: `rate ${kind}` },
    h(
      "figcaption",
      {},
      h("span", { class: "name" }, name),
      bpm
        ? h("span", {}, h("strong", {}, bpm.toFixed(0)), ` ${unit}`)
        : h("span", { class: "missing" }, why),
    ),
    samples.some((sample) => sample.bpm) && plot(KINDS[kind], samples, now),
  );
}

function plot({ name, step }, samples, now) {
  const values = samples.map((sample) => sample.bpm).filter(Boolean);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const low = Math.max(0, Math.ceil(least / step - 1.2) * step);
  const high = Math.floor(most / step + 1.2) * step;
  const spanMs = Math.ceil((now - samples[0].at + 1) / SHORTEST_AXIS_MS) * SHORTEST_AXIS_MS;
  const point = ({ at, bpm }) =>
    `${(100 - (100 * (now - at)) / spanMs).toFixed(2)} ${((100 * (high - bpm)) / (high - low)).toFixed(1)}`;
  const moves = samples.map((sample, index) => {
    const before = samples[index - 1];
    if (!sample.bpm) return "";
    // A stroke of no length shows a lone sample as a dot.
    return before?.bpm && sample.at - before.at < JOINED_MS
      ? `L${point(sample)}`
      : `M${point(sample)}h0`;
  });
  const span = duration(spanMs / 1000);
  const label = `${name} from ${least.toFixed(0)} to ${most.toFixed(0)} in the last ${span}`;
  const texts = (...items) => items.map((item) => h("span", {}, String(item)));
  return h(
    "div",
    { class: "plot", role: "img", "aria-label": label },
    h("div", { class: "scale" }, texts(high, low)),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
      svg("path", { class: "line", d: moves.join("") }),
    ),
    h("div", { class: "axis" }, texts(`${span} ago`, "now")),
  );
}
