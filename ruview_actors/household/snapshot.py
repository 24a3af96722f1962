"""What the household knows now, as immutable views, and how it looks to a caller with some nodes.

A partial view says so, and is occupied or unknown: never empty.
"""

from collections.abc import Sequence
from datetime import tzinfo
from enum import StrEnum
from operator import attrgetter
from typing import Literal

from msgspec import Struct, structs

from ruview_actors.model.events import Fault, LastSeen
from ruview_actors.model.nodes import NodeFilter
from ruview_actors.model.readings import Presence, Primitive, PrimitiveState
from ruview_actors.model.times import local_time
from ruview_actors.settings.layout import Room
from ruview_actors.settings.sensors import SILENT_ON_PRESENCE, SensorKind

States = dict[Primitive, PrimitiveState]

ROOM_PRIMITIVES = (
    Primitive.FALL_RISK_ELEVATED,
    Primitive.BATHROOM_OCCUPIED,
    Primitive.BED_EXIT,
    Primitive.MULTI_ROOM_TRANSITION,
)
NO_DATA: States = dict.fromkeys(Primitive, PrimitiveState(None, "This node has not reported yet."))
STALE: States = dict.fromkeys(Primitive, PrimitiveState(None, "This node's data is stale."))


class Occupancy(StrEnum):
    OCCUPIED = "occupied"
    EMPTY = "empty"
    UNKNOWN = "unknown"


class HomeState(StrEnum):
    OCCUPIED = "occupied"
    EMPTY = "empty"
    OUT = "out"  # empty, and a door was the last sign of life
    UNKNOWN = "unknown"


class Ability(StrEnum):
    PRESENCE = "presence"
    STILLNESS = "stillness"
    RATES = "rates"
    FALLS = "falls"


OCCUPANCY = {True: Occupancy.OCCUPIED, False: Occupancy.EMPTY, None: Occupancy.UNKNOWN}


class NodeView(Struct, frozen=True, kw_only=True, gc=False):
    node_id: str
    room: Room
    simulator: bool = False
    kind: SensorKind | None = None
    is_on: bool | None = None  # its own last word, if fresh; for a door, open
    heard: bool = False  # it has fresh data of any kind
    live: bool = False  # it has a fresh word on presence
    present: bool | None = None  # the held value
    when_last_fresh: bool | None = None
    since_ms: int | None = None
    since_exact: bool = False
    n_persons: int | None = None  # when someone was last sensed
    last_sensed_ms: int | None = None
    last_fall_ms: int | None = None
    tells_stillness: bool = False
    gives_rates: bool = False
    flags_falls: bool = False
    fault: Fault | None = None
    primitives: States
    own_primitives: States  # without what the room's other nodes add

    @property
    def senses_presence(self) -> bool:
        return self.kind not in SILENT_ON_PRESENCE


class RoomView(Struct, frozen=True, gc=False):
    state: Occupancy = Occupancy.UNKNOWN
    since_ms: int | None = None
    since_exact: bool = False


class RoomStatus(Struct, frozen=True, kw_only=True, gc=False):
    room: str
    state: Occupancy
    partial: bool  # some of its nodes are not granted
    since_ms: int | None
    since: str | None
    since_exact: bool  # False: it was already so then, and nothing is known of the time before
    n_persons: int | None  # the largest estimate among its nodes
    node_ids: Sequence[str]
    rests_on: list[str]  # the nodes that hold someone, all that say nobody, or those in doubt
    can_tell: list[Ability]
    silent_node_ids: list[str]
    faults: dict[str, Fault]  # by node


class HomeView(Struct, frozen=True, gc=False):
    state: Occupancy
    partial: bool
    since_ms: int | None  # it has been so for at least this long
    last_seen: LastSeen | None
    out: bool = False

    @property
    def whereabouts(self) -> HomeState:
        return HomeState.OUT if self.out else HomeState(self.state.value)


class CareStatus(Struct, frozen=True, kw_only=True, gc=False):
    routine: Literal["off", "learning", "learnt"] = "learning"
    days_learnt: int = 0
    away: bool = False
    away_until_ms: int | None = None
    unjudged_rules: Sequence[str] = ()  # their sensors are silent


class Snapshot(Struct):
    """Only the household changes it, and never across a checkpoint."""

    zone: tzinfo
    nodes: dict[str, NodeView] = {}
    rooms: list[Room] = []  # the configured ones first; the simulator is in none
    room_views: dict[Room, RoomView] = {}
    unreached: list[str] = []  # links that may yet bring nodes of which nothing is known
    door_was_last: bool = False
    care: CareStatus = CareStatus()
    whole_rooms: dict[Room, RoomStatus] = {}  # made at the first look since the room was judged

    def room(self, room: Room, granted: NodeFilter) -> RoomStatus:
        if not granted.covers(room.nodes):
            return self._room(room, granted.among(room.nodes))
        if (status := self.whole_rooms.get(room)) is None:
            status = self.whole_rooms[room] = self._room(room, room.nodes)
        return status

    def _room(self, room: Room, node_ids: Sequence[str]) -> RoomStatus:
        nodes = [self.nodes[node_id] for node_id in node_ids]
        holding = [node for node in nodes if node.present]
        sensing = [node for node in nodes if node.senses_presence]
        view = self.room_views[room]
        if partial := len(node_ids) < len(room.nodes):
            first = min(holding, key=lambda node: node.since_ms or 0, default=None)
            view = RoomView(Occupancy.OCCUPIED, first.since_ms) if first else RoomView()
        counts = [node.n_persons for node in holding if node.n_persons is not None]
        return RoomStatus(
            room=room.name,
            state=view.state,
            partial=partial,
            since_ms=view.since_ms,
            since=None if view.since_ms is None else local_time(view.since_ms, self.zone),
            since_exact=view.since_exact,
            n_persons=0 if view.state is Occupancy.EMPTY else max(counts, default=None),
            node_ids=node_ids,
            rests_on=[
                node.node_id
                for node in holding or sensing
                if holding or node.present is None or view.state is Occupancy.EMPTY
            ],
            can_tell=abilities(nodes),
            silent_node_ids=[node.node_id for node in nodes if not node.live],
            faults={node.node_id: node.fault for node in nodes if node.fault},
        )

    def home(self, granted: NodeFilter) -> HomeView:
        """Empty only if every room is, and no other node can be waiting to be heard of."""
        nodes = [node for node in self.nodes.values() if not node.simulator]
        seen = nodes if granted.is_all else [node for node in nodes if node.node_id in granted]
        partial = len(seen) < len(nodes)
        seen = [node for node in seen if node.kind not in SILENT_ON_PRESENCE]
        sensed = [node for node in seen if node.last_sensed_ms]
        # A restless node may sense only a fan.
        trusted = [node for node in sensed if node.fault is not Fault.NEVER_QUIET]
        last = max(trusted or sensed, key=attrgetter("last_sensed_ms"), default=None)
        last_seen = LastSeen(last.room.name, last.last_sensed_ms or 0) if last else None
        if stays := [node.since_ms or 0 for node in seen if node.present]:
            return HomeView(Occupancy.OCCUPIED, partial, min(stays), last_seen)
        if partial or self.unreached or not seen or any(node.present is None for node in seen):
            return HomeView(Occupancy.UNKNOWN, partial, None, last_seen)
        since_ms = max(node.since_ms or 0 for node in seen)
        return HomeView(Occupancy.EMPTY, False, since_ms, last_seen, self.door_was_last)

    def blinded(self) -> "Snapshot":
        """The same nodes and rooms, with nothing known of the present."""
        unknown: dict[str, object] = {"live": False, "present": None, "is_on": None}
        unknown |= {"primitives": STALE, "own_primitives": STALE}
        nodes = {key: structs.replace(view, **unknown) for key, view in self.nodes.items()}
        views = dict.fromkeys(self.rooms, RoomView())
        return structs.replace(self, nodes=nodes, room_views=views, whole_rooms={})


def abilities(nodes: Sequence[NodeView]) -> list[Ability]:
    """What these nodes of a room have shown that they can tell, between them."""
    kinds = {node.kind for node in nodes}
    able = {
        Ability.PRESENCE: any(n.senses_presence and (n.kind or n.since_ms) for n in nodes),
        Ability.STILLNESS: any(node.tells_stillness for node in nodes)
        or kinds >= {SensorKind.OCCUPANCY, SensorKind.MOTION},
        Ability.RATES: any(node.gives_rates for node in nodes),
        Ability.FALLS: any(node.flags_falls for node in nodes),
    }
    return [ability for ability, can in able.items() if can]


def held_presence(reading: Presence, view: NodeView | None, now: float) -> bool | None:
    """The held value as of a cached reading, which may be one step ahead of the view, or stale."""
    if view and view.kind in SILENT_ON_PRESENCE:
        return None
    if reading.present or view is None:
        return reading.present or None
    return view.present if reading.is_fresh(now) else view.when_last_fresh
