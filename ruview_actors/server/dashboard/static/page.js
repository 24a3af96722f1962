// Puts the state on the page. Every judgment in it is the bridge's.

import { byId, h, quiet, show } from "./dom.js";
import { recentIncidents } from "./incidents.js";
import { refusals } from "./refusal.js";
import { lastKnownRooms, rooms } from "./rooms.js";
import { skeletons } from "./skeletons.js";
import { checks, switches } from "./switches.js";
import { timeline } from "./timeline.js";
import { night, weeks } from "./weeks.js";
import { homeSeconds } from "./words.js";
import { askers, tree } from "./workings.js";

const PHASES = {
  connecting: "Connecting",
  "signed-out": "Signed out",
  lost: "Not live",
  paused: "Paused",
  blocked: "Not live",
};

export function render(phase, state) {
  const { home, records } = state;
  const known = home?.mode === "live" ? home : undefined;
  const live = phase === "live" ? home : undefined;
  const answered = live ?? (phase === "paused" ? home : undefined);
  const panel = (id, answer, draw) => show(byId(id), answer ? draw(answer) : quiet("…"));
  const hadFocus = document.activeElement !== document.body;

  document.body.dataset.phase = phase;
  document.title = title(phase, state);
  byId("simulated").hidden = !state.simulated;
  byId("sign-in").hidden = phase !== "signed-out";
  byId("sign-out").hidden = !state.token;
  byId("home").hidden = !known;
  byId("panels").hidden = !live;
  byId("workings").hidden = !answered;
  byId("switches-panel").hidden = !(answered?.may_switch || answered?.pause || answered?.away);
  show(byId("link"), link(phase, state));
  show(byId("headline"), headline(headlineOf(phase, state)));
  show(byId("incidents"), known && state.cards.render(known, { isLive: Boolean(live) }));
  show(byId("notices"), live && notices(live));
  show(byId("rooms"), live ? rooms(live) : known && lastKnownRooms(known));
  show(byId("switches"), answered && switches(answered, state.switchFailure));
  panel("checks", live, checks);
  panel("rates", live, () => state.plots.render(live));
  panel("skeletons", live, skeletons);
  panel("night", live && records.night, night);
  panel("timeline", live && records.timeline, timeline);
  panel("weeks", live && records.days, weeks);
  panel("recent", live && records.incidents, recentIncidents);
  panel("audit", answered && records.askers, (answer) => askers(answer, home.agent));
  panel("tree", answered && records.tree, tree);
  // What had the focus is gone, as the last card is once it has been acknowledged.
  if (hadFocus && document.activeElement === document.body) {
    byId("headline").focus({ preventScroll: true });
  }
}

function headlineOf(phase, { home, problem }) {
  const last = home ? ` The last answer came at ${homeSeconds(home.now)}.` : "";
  const own = {
    connecting: ["plain", "Connecting…", last],
    "signed-out": ["plain", "Sign in", "This home needs a token."],
    lost: ["doubt", "No connection", `${problem} Nothing is known of the home now.${last}`],
  }[phase];
  return own ? { tone: own[0], title: own[1], detail: own[2] } : home.headline;
}

const headline = ({ tone, title, detail }) =>
  h("div", { class: `headline ${tone}` }, h("h1", {}, title), h("p", {}, detail));

function notices({ notices, withheld, agent }) {
  const asRole = withheld.incidents?.error === "POLICY_DENIED" && {
    error: "POLICY_DENIED",
    message: `ruview-actors policy grant ${agent} carer acknowledge`,
  };
  return [
    notices.map((text) => h("li", { class: "trouble" }, text)),
    asRole && h("li", {}, refusals([asRole], "Seeing and acknowledging every alarm")),
  ];
}

// The time is absolute, so that it stays true in a frozen page or a phone's picture of one.
function link(phase, { home, simulated }) {
  const text = PHASES[phase] ?? `${simulated ? "Updated" : "Live"} ${homeSeconds(home.now)}`;
  return h("span", { class: phase === "live" ? "fresh" : "stale" }, text);
}

// A browser may suspend a hidden tab, so its title never reassures.
function title(phase, { home, simulated }) {
  const alarm = home?.headline.tone === "alarm" && home.headline.title;
  const trouble = phase !== "connecting" && PHASES[phase];
  return [simulated && "Simulated", alarm, trouble, "RuView"].filter(Boolean).join(" · ");
}
