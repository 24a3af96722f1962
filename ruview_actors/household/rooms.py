"""What a room's nodes say of it together, and the primitives that follow from that.

A room is occupied if any of its nodes holds someone, and empty only if every one of them is fresh
and says nobody. Otherwise it is unknown.
"""

import math
from collections.abc import Sequence
from datetime import datetime

import attrs
from msgspec import Struct

from ruview_actors.household.activity import NOBODY
from ruview_actors.household.node import NodeState
from ruview_actors.household.snapshot import OCCUPANCY, RoomView, States
from ruview_actors.household.timers import is_within
from ruview_actors.model.readings import Primitive, PrimitiveState
from ruview_actors.model.times import to_ms
from ruview_actors.settings.config import RoomEntry
from ruview_actors.settings.layout import Room
from ruview_actors.settings.resolved import Settings

_UNKNOWN_ROOM = PrimitiveState(None, "A sensor of this room is silent, or cannot tell yet.")
_PART_OF_ROOM = PrimitiveState(
    None, "This needs all of the room's nodes, and some are not granted."
)
_NO_BATHROOM = PrimitiveState(None, "This node is not in a room of kind bathroom.")
_NO_BEDROOM = PrimitiveState(None, "This node is not in a room of kind bedroom.")
_NO_ROOM = PrimitiveState(None, "This node is not in a room.")
_ALONE = PrimitiveState(None, "No other room is reporting.")
_BATHROOM = {True: PrimitiveState(True, "Someone is in the bathroom."), False: NOBODY}
_BED_EXIT = {
    True: PrimitiveState(True, "Someone has just stopped being sensed in the bedroom at night."),
    False: PrimitiveState(False, "The bedroom has not just emptied at night."),
}
_TRANSITION = {
    True: PrimitiveState(True, "Someone has just come in from another room."),
    False: PrimitiveState(False, "Nobody has just come in from another room."),
}


class RoomState(Struct, omit_defaults=True):
    """What is saved of a room, besides its nodes."""

    occupied: bool | None = None  # now
    settled: bool | None = None  # the last value that was not unknown
    since_at: float = 0  # of `settled`
    since_exact: bool = False
    unknown_at: float = 0
    stay_at: float = 0  # when the stay that was last told began
    bed_exit_at: float = 0  # may lie ahead, until `bed_exit_after_s` has passed
    entered_from_at: float = 0  # when it was found to have been entered from another room
    told: set[tuple[str, str]] = set()  # topics that are on: (topic, node id or "" for the room)

    def judge(self, nodes: Sequence[NodeState], now: float) -> NodeState | None:
        """Return the node that dates the state, unless it is unknown."""
        was = self.occupied
        if not (nodes := [node for node in nodes if node.senses_presence]):
            self.occupied = None
            return None
        holding = [node for node in nodes if node.presence.present]
        if not holding and any(node.presence.present is None for node in nodes):
            if was is not None:
                observed_at = max(node.watch.ran_until_at for node in nodes)
                self.unknown_at = min(observed_at, now)
            self.occupied = None
            return None
        occupied = self.occupied = bool(holding)
        cause = min(holding, key=_since) if occupied else max(nodes, key=_since)
        presence = cause.presence
        # A stay passes from node to node, and outlasts a doubt if one of them saw it through.
        goes_on = occupied and self.settled and (was or presence.since_at <= self.unknown_at)
        if not goes_on:
            self.since_at = presence.since_at
            self.since_exact = presence.since_exact and (not occupied or was is False)
        self.settled = occupied
        return cause

    def view(self) -> RoomView:
        at = self.unknown_at if self.occupied is None else self.since_at
        exact = bool(at) and (self.occupied is None or self.since_exact)
        return RoomView(OCCUPANCY[self.occupied], to_ms(at) if at else None, exact)

    def note_bed_exit(self, arrived_at: float, now: float, settings: Settings) -> None:
        """The bedroom has just been seen to empty."""
        limits = settings.config.primitives
        local = datetime.fromtimestamp(self.since_at, settings.time_zone)
        slept = self.since_at - arrived_at >= limits.bed_after_s
        if slept and limits.is_night(local.hour * 60 + local.minute):
            self.bed_exit_at = max(now, self.since_at + limits.bed_exit_after_s)

    def primitives(
        self, entry: RoomEntry | None, others_report: bool, now: float, hold_s: float
    ) -> States:
        """All that are the room's but the risk of a fall."""
        kind, occupied = entry and entry.kind, self.occupied
        bathroom = bed_exit = transition = _UNKNOWN_ROOM
        if occupied is not None:
            bathroom = _BATHROOM[occupied]
            bed_exit = _BED_EXIT[is_within(hold_s, self.bed_exit_at, now)]
            entered = is_within(hold_s, self.entered_from_at, now)
            transition = _TRANSITION[entered] if entered or others_report else _ALONE
        return {
            Primitive.BATHROOM_OCCUPIED: bathroom if kind == "bathroom" else _NO_BATHROOM,
            Primitive.BED_EXIT: bed_exit if kind == "bedroom" else _NO_BEDROOM,
            Primitive.MULTI_ROOM_TRANSITION: transition if entry else _NO_ROOM,
        }

    def due_at(self, now: float, hold_s: float) -> float:
        moments = (self.bed_exit_at, self.bed_exit_at + hold_s, self.entered_from_at + hold_s)
        return min([at for at in moments if at > now], default=math.inf)

    def erase(self, before_at: float, now: float) -> None:
        self.stay_at = self.stay_at if self.stay_at >= before_at else 0
        if self.since_at < before_at:
            self.since_at, self.since_exact = min(before_at, now), False
            self.unknown_at = self.bed_exit_at = self.entered_from_at = 0


def seen_by_one(states: States, node: NodeState) -> States:
    """What is left of a room's primitives for a caller who has only this node of it."""
    own = {
        name: state if state in (_NO_BATHROOM, _NO_BEDROOM) else _PART_OF_ROOM
        for name, state in states.items()
    }
    if node.presence.present and own[Primitive.BATHROOM_OCCUPIED] is _PART_OF_ROOM:
        own[Primitive.BATHROOM_OCCUPIED] = _BATHROOM[True]
    return own


def _since(node: NodeState) -> float:
    return node.presence.since_at


@attrs.define(eq=False)
class Place:
    """A room while it is being watched: its saved state, its nodes, and its next deadline."""

    room: Room
    entry: RoomEntry | None  # None for a node that is in no configured room
    simulator: bool  # it has answers, but no events, history or memory
    state: RoomState
    nodes: list[NodeState]
    due_at: float = math.inf
    told_states: list[States] = attrs.Factory(list)  # the primitives when last looked at
