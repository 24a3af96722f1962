// Asks how the home is now, using as much as the grants allow.

import { suspension } from "./bridge.js";
import { place } from "./words.js";

// These are asked one by one, so that no `fleet` grant is needed.
export const MAX_SENSORS = 24;
const MAX_RATE_SENSORS = 6;
const FALLS_MS = 30_000;
export const FALL = "fall_risk_elevated";
const JUST_FELL = 100;

/** Throws Unreachable. Rates and skeletons are asked for only `withBodies`. */
export async function askHome(bridge, { withBodies }) {
  const askedAt = Date.now();
  const [list, status, events] = await Promise.all([
    bridge.ask("node.list"),
    bridge.ask("home.status"),
    bridge.ask("events.list", { open_only: true, limit: 20 }),
  ]);
  const refusal = [list, status, events].find(suspension);
  if (refusal) return { askedAt, suspended: suspension(refusal), message: refusal.message };

  const { sensors, ignoresSimulator } = sensorsOf(list, status);
  const followed = byNeed(sensors).slice(0, MAX_SENSORS);
  await Promise.all(followed.map((sensor) => askSensor(bridge, sensor, events)));
  const rooms = roomsOf(status, sensors, followed);
  const falls = [...(status.open_events ?? []), ...(events.events ?? [])];
  const openFalls = [...new Map(falls.map((fall) => [fall.event_id, fall])).values()];
  const isListed = (sensor) => openFalls.some((fall) => fall.node_id === sensor.node_id);
  return {
    askedAt,
    list,
    status,
    events,
    rooms,
    ignoresSimulator,
    simulated: status.simulated || sensors.some((sensor) => sensor.simulated),
    unasked: sensors.length - followed.length + (list.omitted ?? 0),
    missingRooms: Boolean(
      status.omitted_rooms ||
      (status.error && list.omitted) ||
      sensors.some((sensor) => !sensor.roomStatus && !sensor.presence),
    ),
    openFalls: openFalls.sort((a, b) => a.timestamp_ms - b.timestamp_ms),
    moreFalls: Boolean(status.omitted_open_events || (status.error && events.more)),
    // Where no list of falls is granted, a primitive is the only word of one.
    unlistedFalls: followed.filter((s) => justFell(s) && s.fallList.error && !isListed(s)),
    bodies: withBodies ? await askBodies(bridge, rooms) : undefined,
  };
}

export const isSimulator = (sensor) => /(^|\.)sim-1$/.test(sensor.node_id);

export const justFell = (sensor) =>
  !isSimulator(sensor) &&
  Boolean(sensor.states?.primitives?.some((s) => s.primitive === FALL && s.score === JUST_FELL));

function sensorsOf(list, status) {
  const byId = new Map((list.nodes ?? []).map((node) => [node.node_id, { ...node }]));
  for (const roomStatus of status.rooms ?? []) {
    for (const node_id of roomStatus.node_ids) {
      const silent = roomStatus.silent_node_ids.includes(node_id);
      const node = byId.get(node_id) ?? { node_id, status: silent ? "stale" : "active" };
      byId.set(node_id, { ...node, room: roomStatus.room, roomStatus });
    }
  }
  const all = [...byId.values()].map((node) => ({
    ...node,
    place: place(node.room ?? node.name, node.node_id),
  }));
  // Upstream starts its simulator when real sensors go quiet, and it must not stand in for them.
  const real = all.filter((sensor) => !isSimulator(sensor));
  const isSimulating = all.some((sensor) => isSimulator(sensor) && sensor.status === "active");
  return { sensors: real.length ? real : all, ignoresSimulator: real.length > 0 && isSimulating };
}

function byNeed(sensors) {
  const isEmpty = (sensor) => sensor.roomStatus?.state === "empty";
  return [...sensors].sort((a, b) => isEmpty(a) - isEmpty(b));
}

async function askSensor(bridge, sensor, events) {
  const node = { node_id: sensor.node_id };
  // An answer that would list this node's falls. A grant may name other nodes only.
  sensor.fallList =
    sensor.roomStatus ??
    (events.error ? events : await bridge.ask("events.list", { ...node, limit: 1 }, FALLS_MS));
  [sensor.presence, sensor.states, sensor.fallRisk] = await Promise.all([
    sensor.roomStatus ? undefined : bridge.ask("presence.now", node),
    sensor.status === "active" ? bridge.ask("primitives.list_active", node) : undefined,
    sensor.fallList.error && bridge.ask("primitives.get", { ...node, primitive: FALL }, FALLS_MS),
  ]);
}

function roomsOf(status, sensors, followed) {
  const told = (status.rooms ?? []).map((room) => ({
    ...room,
    name: place(room.room, room.node_ids[0]),
    sensors: sensors.filter((sensor) => sensor.roomStatus === room),
  }));
  const others = sensors.filter((sensor) => !sensor.roomStatus);
  const names = new Set(followed.filter((sensor) => !sensor.roomStatus).map((s) => s.place));
  const peersOf = (name) => others.filter((sensor) => sensor.place === name);
  return [...told, ...[...names].map((name) => roomByPresence(name, peersOf(name)))];
}

/** Without `fleet` there is no memory of who was where, so one silent sensor is a doubt. */
function roomByPresence(name, sensors) {
  const sensing = sensors.filter((sensor) => sensor.presence?.present);
  const allFresh = sensors.every((sensor) => sensor.presence?.ok);
  return {
    name,
    sensors,
    state: sensing.length ? "occupied" : allFresh ? "empty" : "unknown",
    n_persons: Math.max(0, ...sensing.map((sensor) => sensor.presence.n_persons)),
  };
}

async function askBodies(bridge, rooms) {
  const inUse = rooms.filter((room) => room.state !== "empty").flatMap((room) => room.sensors);
  const live = inUse.filter((sensor) => sensor.status === "active").slice(0, MAX_RATE_SENSORS);
  // With nobody to measure, one sensor is still asked, to learn whether a grant is lacking.
  const all = rooms.flatMap((room) => room.sensors);
  const sensors = live.length ? live : [...inUse, ...all].slice(0, 1);
  const serverOf = (sensor) => sensor.node_id.replace(/[^.]*$/, "");
  const onePerServer = new Map(sensors.map((sensor) => [serverOf(sensor), sensor]));
  const ask = (tool, { node_id }) => bridge.ask(tool, { node_id });
  const askRates = async (sensor) => ({
    sensor,
    hasPeers: all.some((other) => other !== sensor && other.place === sensor.place),
    breathing: await ask("vitals.get_breathing", sensor),
    heart: await ask("vitals.get_heart_rate", sensor),
  });
  const [rates, poses] = await Promise.all([
    Promise.all(sensors.map(askRates)),
    Promise.all([...onePerServer.values()].map((sensor) => ask("pose.latest", sensor))),
  ]);
  return { rates, poses, idle: rooms.every((room) => room.state === "empty") };
}
