// Stick figures, labelled with how little they may mean.

import { h, quiet, svg } from "./dom.js";
import { refusals } from "./refusal.js";
import { ago, count } from "./words.js";

const LIMBS = [
  ["shoulder", "elbow"],
  ["elbow", "wrist"],
  ["shoulder", "hip"],
  ["hip", "knee"],
  ["knee", "ankle"],
];
const BONES = [
  ["left_shoulder", "right_shoulder"],
  ["left_hip", "right_hip"],
  ...["left", "right"].flatMap((side) => LIMBS.map((ends) => ends.map((end) => `${side}_${end}`))),
];
const FACE = /^nose$|_eye$|_ear$/;

export function skeletons({ poses, withheld }) {
  if (withheld.poses) return refusals([withheld.poses]);
  return poses.length ? poses.map(scene) : quiet("There are none to show.");
}

function scene(answer) {
  if (answer.reason === "stale") return quiet(`Stale: last drawn ${ago(answer.last_seen_ms)}.`);
  if (!answer.ok) return quiet("RuView has sent none.");
  const { persons } = answer;
  const points = persons.flatMap((person) => person.keypoints);
  if (!points.length) return quiet(persons.length ? "Marked private." : "None just now.");
  const [xs, ys] = ["x", "y"].map((axis) => points.map((point) => point[axis]));
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  const [width, height] = [Math.max(...xs) - left, Math.max(...ys) - top];
  const margin = Math.max(width, height) / 7 || 1;
  const viewBox = [left - margin, top - margin, width + 2 * margin, height + 2 * margin].join(" ");
  const label = count(persons.length, "skeleton");
  return h(
    "figure",
    { class: "scene" },
    svg("svg", { viewBox, role: "img", "aria-label": label }, persons.map(skeleton)),
    h(
      "figcaption",
      { class: "quiet" },
      persons.some((person) => person.origin === "template")
        ? "Drawn from a template. It does not show real posture, or which room."
        : "Estimated by RuView's model, which does not say in which room.",
    ),
  );
}

function skeleton({ keypoints }) {
  const named = new Map(keypoints.map((point) => [point.name, point]));
  const bones = BONES.map((ends) => ends.map((name) => named.get(name)))
    .filter(([a, b]) => a && b)
    .map(([a, b]) => `M${a.x} ${a.y}L${b.x} ${b.y}`);
  const dots = (points) => points.map(({ x, y }) => `M${x} ${y}h0`).join("");
  return [
    svg("path", { class: "bones", d: bones.join("") }),
    svg("path", { class: "joints", d: dots(keypoints.filter(({ name }) => !FACE.test(name))) }),
    svg("path", { class: "head", d: dots(keypoints.filter(({ name }) => name === "nose")) }),
  ];
}
