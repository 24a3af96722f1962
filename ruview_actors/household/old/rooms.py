"""The primitives that need to know which room a node is in."""

import math
from datetime import datetime

from ruview_actors.household.old.activity import NOBODY
from ruview_actors.household.old.timers import Dwell, Facts
from ruview_actors.model.readings import PrimitiveState
from ruview_actors.settings.resolved import Settings


class RoomBoard:
    """Where the nodes of one home post their presence. No step scans the rooms."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._reporting: dict[str, dict[str, bool]] = {}  # room -> its live nodes -> presence
        self._entered_at: dict[str, float] = {}
        self._left_at: dict[str, float] = {}  # most recent last

    def post(self, room: str, node_id: str, present: bool | None, now: float) -> None:
        """None is a silent node, which is neither an arrival nor a departure."""
        nodes = self._reporting.setdefault(room, {})
        was = nodes.pop(node_id, None)
        if present is not None:
            if was == (not present) and not any(nodes.values()):
                moments = self._entered_at if present else self._left_at
                moments.pop(room, None)
                moments[room] = now
            nodes[node_id] = present
        if not nodes:
            del self._reporting[room]

    def occupied(self, room: str) -> bool:
        return any(self._reporting.get(room, {}).values())

    def others_report(self, room: str) -> bool:
        return len(self._reporting) > (room in self._reporting)

    def moved_into_at(self, room: str) -> float:
        """When `room` was entered as another emptied, if that is the latest pair of events."""
        entered = self._entered_at.get(room, -math.inf)
        departures = reversed(self._left_at.items())
        left = next((at for other, at in departures if other != room), math.inf)
        # Sensors overlap and lag, so either may come first.
        within_s = self.settings.config.primitives.transition_within_s
        return max(entered, left) if abs(entered - left) <= within_s else -math.inf


class RoomMachines:
    def __init__(self, node_id: str, board: RoomBoard) -> None:
        layout = board.settings.layout
        self._node_id, self._board = node_id, board
        self._limits = board.settings.config.primitives
        self._room = layout.room_names.get(node_id)
        self._kind = None if self._room is None else layout.rooms[self._room].kind
        self._exited_at = self._moved_at = -math.inf
        self.reset()

    def reset(self) -> None:
        self._in_bed, self._away = Dwell(self._limits.bed_exit_after_s), Dwell()
        self._settled = False

    def post(self, present: bool | None, now: float) -> None:
        if self._room is not None:
            self._board.post(self._room, self._node_id, present, now)

    def bathroom(self) -> PrimitiveState:
        if self._room is None or self._kind != "bathroom":
            return PrimitiveState(None, "This node is not in a room of kind bathroom.")
        if self._board.occupied(self._room):
            return PrimitiveState(True, "Someone is in the bathroom.")
        return NOBODY

    def bed_exit(self, facts: Facts) -> PrimitiveState:
        if self._room is None or self._kind != "bedroom":
            return PrimitiveState(None, "This node is not in a room of kind bedroom.")
        limits, occupied = self._limits, self._board.occupied(self._room)
        self._settled |= self._in_bed.advance(occupied, facts.elapsed_s) >= limits.bed_after_s
        away_s = self._away.advance(not occupied, facts.elapsed_s)
        if self._settled and away_s >= limits.bed_exit_after_s:
            self.reset()
            zone = self._board.settings.time_zone
            local = datetime.fromtimestamp(facts.timestamp_ms / 1000, zone)
            if limits.is_night(local.hour * 60 + local.minute):
                self._exited_at = facts.now
        if facts.now - self._exited_at < limits.event_hold_s:
            return PrimitiveState(True, "Someone has just left the bedroom at night.")
        return PrimitiveState(False, "Nobody has just left the bedroom at night.")

    def transition(self, facts: Facts) -> PrimitiveState:
        if self._room is None:
            return PrimitiveState(None, "This node is not in a room.")
        if not self._board.others_report(self._room):
            return PrimitiveState(None, "No other room is reporting.")
        if self._board.occupied(self._room):
            self._moved_at = max(self._moved_at, self._board.moved_into_at(self._room))
        if facts.now - self._moved_at < self._limits.event_hold_s:
            return PrimitiveState(True, "Someone has just come in from another room.")
        return PrimitiveState(False, "Nobody has just come in from another room.")
