// Owns the page's state: when to ask, and what the reader's actions do.

import { Bridge, SignedOut, Unreachable } from "./bridge.js";
import { byId } from "./dom.js";
import { SENDING } from "./falls.js";
import { askHome } from "./home.js";
import { render } from "./page.js";
import { Poller } from "./poller.js";
import { RatePlots } from "./rates.js";
import { askRecords } from "./records.js";
import { storeToken, storedToken, typedToken } from "./token.js";

const WATCHED_MS = 3000;
const UNATTENDED_MS = 10_000;
const UNATTENDED_AFTER_MS = 300_000;
const HIDDEN_MS = 30_000; // only so that a fall can show in the tab's title
const RECORDS_MS = 15_000;
const TOO_OLD_MS = 20_000;

let bridge, state, shownPhase;
let touchedAt = Date.now();

const homePoller = new Poller({
  ask: () => askHome(bridge, { withBodies: !document.hidden }),
  settle: (home, error) => (error ? fail(error) : accept(home)),
  pauseMs() {
    if (document.hidden) return HIDDEN_MS;
    return Date.now() - touchedAt > UNATTENDED_AFTER_MS ? UNATTENDED_MS : WATCHED_MS;
  },
});

const recordsPoller = new Poller({
  ask: () =>
    askRecords(bridge, {
      range: byId("range").querySelector(":checked").value,
      withAudit: byId("audit-panel").open,
      withTree: byId("tree-panel").open,
    }),
  settle(records) {
    state.records = records;
    draw();
  },
  pauseMs: () => RECORDS_MS,
});

function reset(token) {
  homePoller.stop();
  recordsPoller.stop();
  bridge = new Bridge(token);
  state = { token, records: {}, plots: new RatePlots(), attempts: new Map() };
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
  return home.suspended ?? "live";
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

function refreshRecords() {
  if (shownPhase === "live" && !document.hidden) recordsPoller.restart();
  else recordsPoller.stop();
}

function accept(home) {
  const fallIds = (answer) => String(answer?.openFalls?.map((fall) => fall.event_id));
  const fallsChanged = shownPhase === "live" && fallIds(home) !== fallIds(state.home);
  // A demo has no last night.
  if (home.simulated && state.simulated === undefined)
    byId("range").querySelector('[value="1h"]').checked = true;
  Object.assign(state, { home, problem: null, simulated: home.simulated ?? state.simulated });
  if (home.suspended) {
    Object.assign(state, { records: {}, plots: new RatePlots() });
    bridge.forget();
  } else state.plots.add(home);
  draw();
  if (fallsChanged) {
    bridge.forget();
    refreshRecords();
  }
}

function fail(error) {
  if (error instanceof SignedOut) {
    byId("sign-in-problem").textContent = state.token ? error.message : "";
    storeToken(null, {});
    reset(null);
    state.signedOut = true;
  } else if (error instanceof Unreachable) {
    state.problem = error.message;
    bridge.forget();
  } else {
    state.problem = "The page could not read the bridge's answer.";
    reportError(error);
  }
  draw();
}

async function acknowledge(event_id) {
  const { attempts } = state;
  if (attempts.get(event_id) === SENDING) return;
  attempts.set(event_id, SENDING);
  draw();
  const answer = await bridge
    .call("events.acknowledge", { event_id })
    .catch((error) => ({ error: "UNREACHABLE", message: error.message }));
  // The fall leaves the page only once the bridge no longer lists it.
  if (answer.error) attempts.set(event_id, answer);
  else homePoller.restart();
  draw();
}

/** The reader has come back, perhaps from making a grant. */
function refresh() {
  touchedAt = Date.now();
  if (state.signedOut) return;
  bridge.forget();
  draw();
  homePoller.restart();
  refreshRecords();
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
  storeToken(null, {});
  connect(null);
});
byId("open-falls").addEventListener("click", ({ target }) => {
  if (target.dataset.fall) acknowledge(target.dataset.fall);
});
byId("range").addEventListener("change", refreshRecords);
byId("audit-panel").addEventListener("toggle", refreshRecords);
byId("tree-panel").addEventListener("toggle", refreshRecords);
document.addEventListener("visibilitychange", () =>
  document.hidden ? refreshRecords() : refresh(),
);
for (const name of ["focus", "online"]) addEventListener(name, refresh);
for (const name of ["pointerdown", "keydown", "scroll"]) {
  addEventListener(name, () => (touchedAt = Date.now()));
}
// While the page is live, only a new answer draws it.
setInterval(() => {
  if (shownPhase !== "live" || phase() !== "live") draw();
}, 1000);

connect(storedToken());
