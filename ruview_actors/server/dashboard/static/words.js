// Times, counts and names, for people.

const format = (options) => new Intl.DateTimeFormat(undefined, options);
const clock = format({ timeStyle: "short", timeZone: "UTC" });
const day = format({ weekday: "short", day: "numeric", month: "short", timeZone: "UTC" });
const withSeconds = format({ timeStyle: "medium" });
const conjunction = new Intl.ListFormat("en-GB");

export const count = (n, one, many = `${one}s`) => `${n} ${n === 1 ? one : many}`;
export const listed = (names) => conjunction.format(names);
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const deviceTime = (unixMs) => withSeconds.format(unixMs);
export const ago = (ms) => (ms < 2000 ? "just now" : `${duration(ms / 1000)} ago`);

export function duration(seconds) {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (minutes < 1) return `${Math.floor(seconds)} s`;
  if (hours < 1) return `${minutes} min`;
  if (hours >= 48) return `${Math.floor(hours / 24)} days`;
  return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
}

// The bridge writes times by the home's clock, with its offset. The reader may live elsewhere.

/** A date whose UTC fields read as the home's clock did. */
export const wallClock = (iso) => new Date(iso.replace(/[+-]\d\d:\d\d$/, "Z"));

export const homeClock = (iso) => clock.format(wallClock(iso));

/** With the day unless it is today, and a note if this device's clock would differ. */
export function homeTime(iso) {
  const [wall, moment] = [wallClock(iso), new Date(iso)];
  const offsetMs = wall - moment;
  const today = new Date(Date.now() + offsetMs).toISOString().slice(0, 10);
  const text = `${iso.startsWith(today) ? "" : `${day.format(wall)}, `}${clock.format(wall)}`;
  return offsetMs === -moment.getTimezoneOffset() * 60_000 ? text : `${text} home time`;
}

/** A node that is in no room, and has no name, comes as a room named by its id. */
export function place(room, nodeId) {
  return !room || room === nodeId ? `Sensor ${nodeId}` : room;
}
