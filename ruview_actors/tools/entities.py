"""The home as Home Assistant's entities, as far as their agent is granted it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.household.snapshot import ROOM_PRIMITIVES, NodeView, Snapshot
from ruview_actors.model.nodes import NodeFilter
from ruview_actors.model.readings import Primitive
from ruview_actors.settings.layout import Layout, Room
from ruview_actors.settings.sensors import SensorKind

AGENT = Identity("home-assistant", LOCAL)
UNKNOWN = "None"  # as Home Assistant spells it on MQTT
ON_OFF = {True: "ON", False: "OFF", None: UNKNOWN}
_ROOM_KINDS = {Primitive.BATHROOM_OCCUPIED: "bathroom", Primitive.BED_EXIT: "bedroom"}


class Entity(Struct, frozen=True, gc=False):
    platform: str
    key: str  # the end of its id, and its level in topics
    name: str
    state: str | None = None  # None for one that has none, such as a button
    node_id: str | None = None  # for the audit trail
    options: Mapping[str, object] = {}  # further keys of its discovery
    attributes: Mapping[str, object] = {}


@lru_cache(maxsize=8192)
def slug(name: str) -> str:
    """A name that loses more than its letter case and spaces gets a hash, to keep it distinct."""
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    if plain == name.lower().replace(" ", "_"):
        return plain
    return f"{plain}_{_hash(name)}".lstrip("_")


def room_keys(snapshot: Snapshot) -> dict[Room, str]:
    keys: dict[str, Room] = {}
    for room in snapshot.rooms:
        key = slug(room.name)
        keys[f"{key}_{_hash(room.name)}" if key in keys else key] = room
    return {room: key for key, room in keys.items()}


def node_label(node: NodeView, layout: Layout) -> tuple[str, str]:
    """The start of the keys and of the names of a node's own entities."""
    name = layout.names.get(node.node_id, f"node {node.node_id}")
    alone = len(node.room.nodes) == 1 and node.room.name != node.node_id
    return f"node_{slug(node.node_id)}", node.room.name if alone else name.capitalize()


def primitive_entities(
    snapshot: Snapshot, layout: Layout, granted: NodeFilter
) -> Iterator[tuple[Primitive, Entity]]:
    """A room's primitives once, and each node's own. Those that can never be told are left out."""
    for room, room_key in room_keys(snapshot).items():
        nodes = [snapshot.nodes[node_id] for node_id in granted.among(room.nodes)]
        for node in nodes:
            if node.kind is None:
                own = [each for each in Primitive if each not in ROOM_PRIMITIVES]
            else:
                own = [Primitive.ROOM_ACTIVE] * (node.kind is SensorKind.MOTION)
            for primitive in own:
                yield primitive, _primitive(primitive, node, *node_label(node, layout))
        if len(nodes) == len(room.nodes):
            kind = layout.rooms[room.name].kind if room.name in layout.rooms else None
            speaker = max(nodes, key=lambda node: node.heard)
            for primitive in ROOM_PRIMITIVES:
                of_falls = primitive is Primitive.FALL_RISK_ELEVATED
                able = of_falls or any(node.senses_presence for node in nodes)
                if able and _ROOM_KINDS.get(primitive, kind) == kind:
                    yield primitive, _primitive(primitive, speaker, room_key, room.name)


def _primitive(primitive: Primitive, node: NodeView, key: str, place: str) -> Entity:
    state = node.primitives[primitive]
    platform, shown = "binary_sensor", ON_OFF[state.active]
    options: dict[str, object] = {}
    if primitive is Primitive.FALL_RISK_ELEVATED:
        platform, options = "sensor", {"state_class": "measurement"}
        shown = UNKNOWN if state.active is None or state.score is None else f"{state.score:g}"
    name = f"{place} {primitive.replace('_', ' ')}"
    return Entity(platform, f"{key}_{primitive}", name, shown, node.node_id, options)


def _hash(name: str) -> str:
    return hashlib.blake2b(name.encode(), digest_size=2).hexdigest()
