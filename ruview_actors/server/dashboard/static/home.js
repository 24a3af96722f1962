// Asks how the home is now, using as much as the grants allow.

import { suspension } from "./bridge.js";
import { place } from "./words.js";

// These are asked one by one, so that no `fleet` grant is needed.
export const MAX_SENSORS = 24;
const MAX_RATE_SENSORS = 6;
const FALLS_MS = 30_000;
export const FALL = "fall_risk_elevated";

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
  const rooms = await roomsOf(bridge, status, sensors, followed);
  const falls = [...(status.open_events ?? []), ...(events.events ?? [])];
  const openFalls = [...new Map(falls.map((fall) => [fall.event_id, fall])).values()];
  const isListed = (sensor) =>
    sensor.states.primitives.some((s) => openFalls.some((fall) => fall.event_id === s.event_id));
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
      status.partial ||
      list.partial ||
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
  Boolean(sensor.states?.primitives?.some((s) => s.event_id));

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

/** Without `fleet` there is no list of rooms, so each sensor's room is asked for by name. */
async function roomsOf(bridge, status, sensors, followed) {
  const told = (status.rooms ?? []).map((room) => ({
    ...room,
    name: place(room.room, room.node_ids[0]),
    sensors: sensors.filter((sensor) => sensor.roomStatus === room),
  }));
  const others = sensors.filter((sensor) => !sensor.roomStatus);
  const names = new Set(followed.filter((sensor) => !sensor.roomStatus).map((s) => s.place));
  const peersOf = (name) => others.filter((sensor) => sensor.place === name);
  const asked = [...names].map((name) => askRoom(bridge, name, peersOf(name)));
  return [...told, ...(await Promise.all(asked))];
}

async function askRoom(bridge, name, sensors) {
  const { presence } = sensors.find((sensor) => sensor.presence?.room) ?? {};
  if (presence && sensors.some(isSimulator)) {
    const state = { true: "occupied", false: "empty" }[presence.present] ?? "unknown";
    return { name, sensors, state, n_persons: presence.n_persons };
  }
  const question = { state: "occupied", room: presence?.room, wait_s: 0 };
  const answer = presence && (await bridge.ask("home.wait", question));
  // If --tools leaves that out, one sensor's word still shows that someone is there.
  const state = sensors.some((sensor) => sensor.presence?.present) ? "occupied" : "unknown";
  return { state, ...answer?.room, name, sensors };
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
