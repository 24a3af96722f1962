"""All ten primitives of one node: upstream's where it publishes one, and ours otherwise."""

import math

from ruview_actors.household.old import activity
from ruview_actors.household.old.falls import FallRisk
from ruview_actors.household.old.rooms import RoomBoard, RoomMachines
from ruview_actors.household.old.timers import Facts
from ruview_actors.model.readings import Node, Primitive, PrimitiveState, Rate

States = dict[Primitive, PrimitiveState]

NO_DATA: States = dict.fromkeys(Primitive, PrimitiveState(None, "This node has not reported yet."))
STALE: States = dict.fromkeys(Primitive, PrimitiveState(None, "This node's data is stale."))
_NO_PRESENCE: States = dict.fromkeys(
    Primitive, PrimitiveState(None, "This node gives no fresh presence reading.")
)
_NO_FALL_DATA = PrimitiveState(None, "This node does not report falls.")
_EVENTS = (Primitive.BED_EXIT, Primitive.MULTI_ROOM_TRANSITION)
# Upstream repeats each state every 60 s; this allows for one lost message.
_PUBLISHED_FOR_S = 150


class Primitives:
    def __init__(self, node_id: str, board: RoomBoard) -> None:
        limits = self._limits = board.settings.config.primitives
        self._machines: dict[Primitive, activity.Machine] = {
            Primitive.SOMEONE_SLEEPING: activity.Sleeping(limits),
            Primitive.POSSIBLE_DISTRESS: activity.Distress(limits),
            Primitive.ROOM_ACTIVE: activity.RoomActive(limits),
            Primitive.ELDERLY_INACTIVITY_ANOMALY: activity.Inactivity(limits),
            Primitive.NO_MOVEMENT: activity.NoMovement(limits),
            Primitive.MEETING_IN_PROGRESS: activity.Meeting(limits),
        }
        self.fall_risk = FallRisk(limits)
        self._rooms = RoomMachines(node_id, board)
        self._published: dict[Primitive, tuple[PrimitiveState, float]] = {}  # with its expiry
        self._observed_at = self._observed_until = -math.inf

    def publish(self, primitive: Primitive, state: PrimitiveState | None, at: float) -> None:
        if state is None:
            self._published.pop(primitive, None)
        else:
            held_s = self._limits.event_hold_s if primitive in _EVENTS else _PUBLISHED_FOR_S
            self._published[primitive] = state, at + held_s

    def step(self, node: Node, now: float) -> States:
        """The node's own `primitives` object if nothing has changed."""
        facts = self._facts(node, now)
        self._rooms.post(facts.present if facts else None, now)
        if node.heard is None or not node.heard.is_fresh(now):
            states = STALE if node.heard else NO_DATA
        else:
            states = self._derive(facts) if facts else dict(_NO_PRESENCE)
            for primitive, (state, expiry) in self._published.items():
                if now < expiry:
                    states[primitive] = state
            self._add_fall_risk(states, node, facts, now)
        return node.primitives if states == node.primitives else states

    def _facts(self, node: Node, now: float) -> Facts | None:
        presence = node.presence
        if presence is None or not presence.is_fresh(now):
            return None
        elapsed_s = max(0.0, presence.at - self._observed_at)
        if presence.at > self._observed_until:
            if elapsed_s > self._limits.gap_reset_s:
                self._rooms.reset()
                for machine in self._machines.values():
                    machine.reset()
            elapsed_s = 0
        self._observed_at, self._observed_until = presence.at, presence.at + presence.fresh_for_s
        return Facts(
            now=now,
            timestamp_ms=presence.timestamp_ms,
            elapsed_s=elapsed_s,
            present=presence.present,
            moving=presence.motion,
            n_persons=presence.n_persons,
            breathing_bpm=_bpm(node.breathing, now),
            heart_bpm=_bpm(node.heart_rate, now),
        )

    def _derive(self, facts: Facts) -> States:
        states = dict(_NO_PRESENCE)
        for primitive, machine in self._machines.items():
            states[primitive] = machine.step(facts)
        states[Primitive.FALL_RISK_ELEVATED] = _NO_FALL_DATA
        states[Primitive.BATHROOM_OCCUPIED] = self._rooms.bathroom()
        states[Primitive.BED_EXIT] = self._rooms.bed_exit(facts)
        states[Primitive.MULTI_ROOM_TRANSITION] = self._rooms.transition(facts)
        return states

    def _add_fall_risk(self, states: States, node: Node, facts: Facts | None, now: float) -> None:
        moving, elapsed_s = (bool(facts.moving), facts.elapsed_s) if facts else (False, 0)
        ours = self.fall_risk.step(now, moving, elapsed_s)
        detail = node.detail
        watching = detail and detail.is_fresh(now) and detail.fall_detected is not None
        published = states[Primitive.FALL_RISK_ELEVATED].source == "upstream"
        # Upstream's score barely moves for one fall, and must not hide it.
        if self.fall_risk.just_fell(now) or (watching and not published):
            states[Primitive.FALL_RISK_ELEVATED] = ours


def _bpm(rate: Rate | None, now: float) -> float | None:
    return rate.bpm if rate and rate.is_fresh(now) else None
