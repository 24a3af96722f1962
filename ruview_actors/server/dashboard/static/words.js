// Times, counts and names, for people. Times are the home's: this device's clock may be wrong.

const format = (options) => new Intl.DateTimeFormat(undefined, { ...options, timeZone: "UTC" });
const clock = format({ timeStyle: "short" });
const withSeconds = format({ timeStyle: "medium" });
const day = format({ weekday: "short", day: "numeric", month: "short" });
const conjunction = new Intl.ListFormat("en-GB");
const disjunction = new Intl.ListFormat("en-GB", { type: "disjunction" });

let home = { aheadMs: 0, today: "" };

/** Takes the time from an answer. */
export function setHomeClock(iso) {
  home = { aheadMs: Date.parse(iso) - Date.now(), today: iso.slice(0, 10) };
}

export const count = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;
export const listed = (names) => conjunction.format(names);
export const either = (names) => disjunction.format(names);
export const ago = (ms) => (ms < 2000 ? "just now" : `${duration(ms / 1000)} ago`);
export const age = (iso) => ago(Date.now() + home.aheadMs - Date.parse(iso));

export function duration(seconds) {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (minutes < 1) return `${Math.floor(seconds)} s`;
  if (hours < 1) return `${minutes} min`;
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
}

// The bridge writes times by the home's clock, with its offset. The reader may live elsewhere.

/** A date whose UTC fields read as the home's clock did. */
const wallClock = (iso) => new Date(iso.replace(/[+-]\d\d:\d\d$/, "Z"));
const offsetMs = (iso) => wallClock(iso) - new Date(iso);
const isLocal = (iso) => offsetMs(iso) === -new Date(iso).getTimezoneOffset() * 60_000;
const noted = (text, iso) => (isLocal(iso) ? text : `${text} home time`);

export const homeClock = (iso) => clock.format(wallClock(iso));
export const homeSeconds = (iso) => noted(withSeconds.format(wallClock(iso)), iso);
export const homeDay = (iso) => day.format(new Date(iso.slice(0, 10)));
const dated = (iso) => `${homeDay(iso)}, ${homeClock(iso)}`;

/** With the day unless it is today, and a note if this device's clock would differ. */
export const homeTime = (iso) => noted(iso.startsWith(home.today) ? homeClock(iso) : dated(iso), iso);

/** With both days if it crosses midnight, and a note if the clocks changed meanwhile. */
export function homeRange(start, end, { withDay = false } = {}) {
  const crosses = start.slice(0, 10) !== end.slice(0, 10);
  const [from, to] = [crosses || withDay ? dated : homeClock, crosses ? dated : homeClock];
  const shiftMs = offsetMs(end) - offsetMs(start);
  const shift = `${shiftMs > 0 ? "forward" : "back"} ${duration(Math.abs(shiftMs) / 1000)}`;
  return `${from(start)} to ${to(end)}${shiftMs ? `, as the clocks went ${shift}` : ""}`;
}

export const zoneNote = (iso) => noted("", iso);

/** A node that is in no room, and has no name, comes as a room named by its id. */
export function place(room, nodeId) {
  return !room || (room === nodeId && /\d/.test(room)) ? `Sensor ${nodeId}` : room;
}
