"""Which changes are events.

An event says that a topic turned on or off, and is made only if that differs from what was last
told. Unknown is neither, so a silence or a restart reports no ending.
"""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from ruview_actors.household.falls import event_id
from ruview_actors.household.node import NodeState
from ruview_actors.household.reports import Output
from ruview_actors.household.rooms import Place, RoomState
from ruview_actors.household.snapshot import ROOM_PRIMITIVES, NodeView, States
from ruview_actors.model.events import SILENCE, STAY, Event, EventKind, Fault, LastSeen, Stay
from ruview_actors.model.times import to_ms
from ruview_actors.settings.resolved import Settings


class EventMaker:
    """Makes the events of one step."""

    def __init__(
        self, settings: Settings, now: float, output: Output, serial: Iterator[int]
    ) -> None:
        self._settings, self._now, self._events, self._serial = settings, now, output.events, serial

    def tell_stay(self, place: Place, cause: NodeState | None) -> None:
        state = place.state
        if cause is None or not _turns(state, STAY, "", state.occupied):
            return
        details: dict[str, Any] = {"after_gap": UNSET if cause.presence.since_exact else True}
        sensed_at = max(node.presence.sensed_at for node in place.nodes)
        if sensed_at and not state.occupied:
            details["last_seen"] = LastSeen(place.room.name, to_ms(sensed_at))
        if state.occupied:
            state.stay_at = state.since_at
        elif 0 < state.stay_at <= state.since_at:
            details["stay"] = Stay(to_ms(state.stay_at), round(state.since_at - state.stay_at))
        kind = EventKind.ARRIVED if state.occupied else EventKind.LEFT
        self.emit(kind, place, cause.node_id, place.room.nodes, state.since_at, **details)

    def tell_primitives(self, place: Place, views: list[NodeView], shared: States) -> None:
        states = [shared, *[view.primitives for view in views]]
        if states == place.told_states:
            return
        place.told_states = states
        owners = ["", *place.room.nodes]
        for owner, primitives in zip(owners, states, strict=True):
            for name, state in primitives.items():
                is_its_own = not owner or name not in ROOM_PRIMITIVES
                if is_its_own and _turns(place.state, name.value, owner, state.active):
                    node_ids = (owner,) if owner else place.room.nodes
                    details = {"primitive": name.value, "active": state.active}
                    self.emit(
                        EventKind.PRIMITIVE, place, node_ids[0], node_ids, self._now, **details
                    )

    def tell_health(self, place: Place, views: list[NodeView], since_at: float) -> float:
        """Return when the next node would count as silent, if watched since `since_at`."""
        due_at, now, state = math.inf, self._now, place.state
        for node, view in zip(place.nodes, views, strict=True):
            node_id = node.node_id
            # A sensor that does not repeat itself was heard until the moment it was lost.
            quiet_at = max(node.latest.heard_at, node.signs.lost_at if node.kind else 0, since_at)
            silent_at = quiet_at + self._settings.config.history.silent_after_s
            if now < silent_at:
                due_at = min(due_at, silent_at)
            if view.heard and _turns(state, SILENCE, node_id, False):
                self.emit(EventKind.NODE_BACK, place, node_id, (node_id,), now)
            elif not view.heard and now >= silent_at and _turns(state, SILENCE, node_id, True):
                self.emit(EventKind.NODE_SILENT, place, node_id, (node_id,), quiet_at)
            faults = (
                (Fault.FALL_FLAG_STUCK, view.fault is Fault.FALL_FLAG_STUCK),
                (Fault.NEVER_QUIET, node.signs.restless),
            )
            for fault, active in faults:
                if _turns(state, fault.value, node_id, active):
                    details = {"fault": fault, "active": active}
                    self.emit(EventKind.SENSOR_FAULT, place, node_id, (node_id,), now, **details)
        return due_at

    def emit(
        self,
        kind: EventKind,
        place: Place | None,
        node_id: str | None,
        node_ids: tuple[str, ...],
        at: float,
        **details: Any,
    ) -> None:
        event = Event(
            event_id=event_id(f"{kind} {node_id} {self._now} {next(self._serial)}"),
            kind=kind,
            node_id=node_id,
            node_ids=node_ids,
            room=place.room.name if place else None,
            timestamp_ms=to_ms(at),
            simulated=self._settings.demo,
            **details,
        )
        self._events.append((None, event))


def _turns(state: RoomState, topic: str, node_id: str, on: bool | None) -> bool:
    """Whether this differs from what was last told. If so, it now counts as told."""
    if on is None or on is ((topic, node_id) in state.told):
        return False
    state.told ^= {(topic, node_id)}
    return True
