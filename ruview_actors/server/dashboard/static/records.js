// Asks for what changes slowly: history, past falls, the audit trail and the tree.

import { wallClock } from "./words.js";

const HISTORY_MS = 55_000;
const NIGHT_STARTS = 20;
const NIGHT_HOURS = 12;
const HOUR_MS = 3_600_000;

/** One that fails is a refusal, so that it spoils no other panel. */
export async function askRecords(bridge, { range, withAudit, withTree }) {
  const asked = [
    askHistory(bridge, range),
    bridge.ask("events.list", { kind: "fall", limit: 5 }),
    withAudit && bridge.ask("policy.audit_log", { limit: 200 }),
    withTree && bridge.supervision(),
  ];
  const outcomes = await Promise.allSettled(asked);
  const [history, falls, audit, tree] = outcomes.map(({ value, reason }) =>
    reason ? { error: "UNREACHABLE", message: reason.message } : value,
  );
  return { history, falls, audit, tree };
}

async function askHistory(bridge, range) {
  const summary = (args) => bridge.ask("history.summary", args, HISTORY_MS);
  if (range !== "night") return summary({ since: range });
  // Only an answer tells what time it is in the home.
  const lately = await summary({ since: "1m" });
  return lately.error ? lately : summary(latestNight(wallClock(lately.since)));
}

/** Times with no offset, which the bridge reads in the home's zone. */
function latestNight(now) {
  const start = new Date(now - NIGHT_STARTS * HOUR_MS).setUTCHours(NIGHT_STARTS, 0, 0, 0);
  const spelled = (ms) => new Date(ms).toISOString().slice(0, 16);
  return { since: spelled(start), until: spelled(start + NIGHT_HOURS * HOUR_MS) };
}
