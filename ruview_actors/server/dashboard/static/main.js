// Owns the page's state: when to ask, and what the reader's actions do.

import { Bridge, SignedOut, Unreachable, asRefusal } from "./bridge.js";
import { byId } from "./dom.js";
import { IncidentCards } from "./incidents.js";
import { render } from "./page.js";
import { Poller } from "./poller.js";
import { RatePlots } from "./rates.js";
import { SWITCHES } from "./switches.js";
import { linkedToken, otherTabs, storeToken, storedToken, typedToken } from "./token.js";
import { setHomeClock } from "./words.js";

const LIVE_MS = 2000;
const HIDDEN_MS = 30_000; // only so that an alarm can show in the tab's title
const TOO_OLD_MS = 20_000;
const MINUTE_MS = 60_000;

let bridge, state, shownPhase;

const homePoller = new Poller({
  async ask() {
    const askedAt = Date.now();
    const home = await bridge.view("live", { with_bodies: !document.hidden });
    if (home.error) throw new Unreachable(home.message);
    return { ...home, askedAt };
  },
  settle: (home, error) => (error ? fail(error) : accept(home)),
  pauseMs: () => (document.hidden ? HIDDEN_MS : LIVE_MS),
});

const chosen = (id) => byId(id).querySelector(":checked").value;
const isLive = () => shownPhase === "live";
const isOpen = (id) => ["live", "paused"].includes(shownPhase) && byId(id).open;
const latest = (kind) => bridge.call("events.list", { kind, limit: 8 }).catch(asRefusal);

/** What changes slowly. Each is asked for by itself, so that a slow one holds up no other. */
const records = {
  night: record("night", isLive, () => bridge.view("night"), 5 * MINUTE_MS),
  timeline: record("timeline", isLive, () => bridge.view("timeline", { span: chosen("range") })),
  days: record("days", isLive, () => bridge.call("history.days", { since: "28d" }), 5 * MINUTE_MS),
  incidents: record("incidents", isLive, () =>
    Promise.all(["fall", "inactivity", "rule"].map(latest)),
  ),
  askers: record(
    "askers",
    () => isOpen("audit-panel"),
    () => bridge.view("askers", { span: chosen("period") }),
  ),
  tree: record(
    "tree",
    () => isOpen("tree-panel"),
    () => bridge.view("supervision"),
  ),
};

/** Returns a function that asks afresh if the record is wanted, and otherwise stops asking. */
function record(name, isWanted, ask, everyMs = MINUTE_MS) {
  const poller = new Poller({
    ask,
    settle(answer, error) {
      state.records[name] = error ? asRefusal(error) : answer;
      draw();
    },
    pauseMs: () => everyMs,
  });
  return () => (isWanted() && !document.hidden ? poller.restart() : poller.stop());
}

const refreshRecords = () => Object.values(records).forEach((refresh) => refresh());
const emptied = () => ({ records: {}, plots: new RatePlots(), cards: new IncidentCards() });

function reset(token) {
  homePoller.stop();
  bridge = new Bridge(token);
  state = { token, ...emptied() };
}

function connect(token) {
  reset(token);
  draw();
  homePoller.restart();
}

function phase() {
  const { home, problem, signedOut } = state;
  if (signedOut) return "signed-out";
  if (problem) return "lost";
  // By the wall clock, which also runs while a device sleeps.
  if (!home || Math.abs(Date.now() - home.askedAt) > TOO_OLD_MS) return "connecting";
  return home.mode;
}

function draw() {
  const before = shownPhase;
  shownPhase = phase();
  render(shownPhase, state);
  if (shownPhase !== before) refreshRecords();
  // The warning is a CSS animation that each drawing rewinds, so it comes even if scripts hang.
  for (const animation of byId("frozen").getAnimations()) {
    animation.currentTime = 0;
    animation.play();
  }
}

function accept(home) {
  const before = state.home;
  const ids = (answer) => String(answer.incidents.map((event) => event.event_id));
  const wasLive = isLive();
  // A demo has no last night.
  if (home.simulated && !state.simulated) byId("range").querySelector('[value="1h"]').checked = true;
  if (state.problem) {
    state.cards.reconnected();
    state.switchFailure = undefined;
  }
  Object.assign(state, { home, problem: null, simulated: home.simulated });
  setHomeClock(home.now);
  if (home.mode !== "live" && home.mode !== before?.mode) Object.assign(state, emptied());
  const grantsChanged = before && home.grants !== before.grants;
  if (grantsChanged) state.records = {};
  state.plots.add(home);
  state.cards.update(home);
  draw();
  if (grantsChanged || (wasLive && ids(home) !== ids(before))) refreshRecords();
}

function fail(error) {
  if (error instanceof SignedOut) {
    byId("sign-in-problem").textContent = state.token ? error.message : "";
    storeToken(null, {});
    reset(null);
    state.signedOut = true;
  } else if (error instanceof Unreachable) {
    state.problem = error.message;
  } else {
    state.problem = "The page could not read the answer.";
    reportError(error);
  }
  draw();
}

async function acknowledge(event_id) {
  const { cards } = state;
  if (!cards.begin(event_id)) return;
  draw();
  const answer = await bridge.call("events.acknowledge", { event_id }).catch(asRefusal);
  // The card closes only once the bridge no longer lists it.
  if (answer.error) cards.fail(event_id, answer);
  else homePoller.restart();
  draw();
}

async function workSwitch(id) {
  const [, tool, args] = SWITCHES[id];
  state.switchFailure = await bridge.call(tool, args).catch(asRefusal);
  homePoller.restart();
}

/** The reader has come back. */
function refresh() {
  if (state.signedOut) return;
  draw();
  homePoller.restart();
  refreshRecords();
}

function signOut() {
  storeToken(null, {});
  connect(null);
}

/** The old answer goes at once, so that it is never read as the new range's. */
function changeRange(name) {
  delete state.records[name];
  draw();
  records[name]();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = typedToken(byId("token").value);
  byId("sign-in-problem").textContent = token ? "" : "A token has only plain letters and signs.";
  if (!token) return;
  byId("token").value = "";
  storeToken(token, { remember: byId("remember").checked });
  connect(token);
});
byId("sign-out").addEventListener("click", () => {
  otherTabs.postMessage("sign out");
  signOut();
});
otherTabs.addEventListener("message", signOut);
document.addEventListener("click", ({ target: { dataset, id } }) => {
  if (dataset.incident) acknowledge(dataset.incident);
  if (dataset.switch) workSwitch(dataset.switch);
  if (id === "print") print();
});
byId("range").addEventListener("change", () => changeRange("timeline"));
byId("period").addEventListener("change", () => changeRange("askers"));
byId("audit-panel").addEventListener("toggle", records.askers);
byId("tree-panel").addEventListener("toggle", records.tree);
document.addEventListener("visibilitychange", () =>
  document.hidden ? refreshRecords() : refresh(),
);
for (const name of ["focus", "online"]) addEventListener(name, refresh);
addEventListener("hashchange", () => connect(linkedToken() ?? state.token));
// While the page is live, only a new answer draws it.
setInterval(() => {
  if (!isLive() || phase() !== "live") draw();
}, 1000);

connect(linkedToken() ?? storedToken());
