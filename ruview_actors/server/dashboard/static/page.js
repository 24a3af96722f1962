// Puts the state on the page.

import { byId, h, quiet, show } from "./dom.js";
import { openFalls, recentFalls } from "./falls.js";
import { hasFall, headline, headlineOf, notices } from "./headline.js";
import { lastKnownRooms, rooms } from "./rooms.js";
import { skeletons } from "./skeletons.js";
import { timeline } from "./timeline.js";
import { deviceTime } from "./words.js";
import { audit, tree } from "./workings.js";

const PHASES = {
  connecting: "Connecting",
  "signed-out": "Signed out",
  lost: "Not live",
  paused: "Paused",
  blocked: "Not live",
};

export function render(phase, state) {
  const { home, records } = state;
  const known = home?.rooms ? home : undefined;
  const live = phase === "live" ? home : undefined;
  const panel = (id, answer, draw) => show(byId(id), live && answer ? draw(answer) : quiet("…"));

  document.body.dataset.phase = phase;
  document.title = title(phase, state);
  byId("simulated").hidden = !state.simulated;
  byId("sign-in").hidden = phase !== "signed-out";
  byId("sign-out").hidden = !state.token;
  byId("home").hidden = !known;
  byId("panels").hidden = !live;
  show(byId("link"), link(phase, state));
  show(byId("headline"), headline(headlineOf(phase, home, state.problem)));
  show(byId("open-falls"), known && openFalls(known, state.attempts, { isLive: Boolean(live) }));
  show(byId("notices"), live && notices(live));
  show(byId("rooms"), live ? rooms(live) : known && lastKnownRooms(known));
  panel("rates", home?.bodies, () => state.plots.render(home));
  panel("skeletons", home?.bodies, skeletons);
  panel("timeline", records.history, (summary) => timeline(summary, home));
  panel("recent-falls", records.falls, recentFalls);
  panel("audit", records.audit, audit);
  panel("tree", records.tree, tree);
}

// The time is absolute, so that it stays true in a frozen page or a phone's picture of one.
function link(phase, { home, simulated }) {
  const text = PHASES[phase] ?? `${simulated ? "Updated" : "Live"} ${deviceTime(home.askedAt)}`;
  return h("span", { class: phase === "live" ? "fresh" : "stale" }, text);
}

// A browser may suspend a hidden tab, so its title never reassures.
function title(phase, { home, simulated }) {
  const trouble = phase !== "connecting" && PHASES[phase];
  const parts = [simulated && "Simulated", hasFall(home) && "Possible fall", trouble, "RuView"];
  return parts.filter(Boolean).join(" · ");
}
