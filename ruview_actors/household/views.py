"""A node as the rest of the program sees it."""

from ruview_actors.household.falls import fall_risk
from ruview_actors.household.node import NodeState
from ruview_actors.household.rooms import Place, seen_by_one
from ruview_actors.household.snapshot import (
    NO_DATA,
    STALE,
    NodeView,
    States,
)
from ruview_actors.model.events import Fault
from ruview_actors.model.readings import Primitive
from ruview_actors.model.times import to_ms
from ruview_actors.settings.thresholds import Thresholds

_OF_STILLNESS = (
    Primitive.NO_MOVEMENT,
    Primitive.SOMEONE_SLEEPING,
    Primitive.ELDERLY_INACTIVITY_ANOMALY,
)


def node_view(
    place: Place, node: NodeState, own: States, shared: States, now: float, limits: Thresholds
) -> NodeView:
    """`own` are its primitives, and `shared` its room's."""
    presence = node.presence
    if heard := node.is_heard(now):
        if node.latest.published:
            add_published(own := dict(own), node, now)
        primitives = alone = NO_DATA | own | shared
        if len(place.nodes) > 1:
            part = seen_by_one(shared, node)
            part[Primitive.FALL_RISK_ELEVATED] = fall_risk(place.nodes, [node], now, limits)
            add_published(part, node, now)
            alone = primitives | part
    else:
        primitives = alone = STALE if node.heard_at else NO_DATA
    fault = Fault.NEVER_QUIET if node.signs.restless else None
    if node.flag and node.flag.is_stuck(node.watch):
        fault = Fault.FALL_FLAG_STUCK
    return NodeView(
        node_id=node.node_id,
        room=place.room,
        simulator=place.simulator,
        kind=node.kind,
        is_on=node.signs.on,
        heard=heard,
        live=node.watch.running,
        present=presence.present,
        when_last_fresh=presence.when_last_fresh,
        since_ms=_ms(presence.since_at),
        since_exact=presence.since_exact,
        n_persons=presence.n_persons,
        last_sensed_ms=_ms(presence.sensed_at),
        last_fall_ms=_ms(node.flag.last_at) if node.flag else None,
        tells_stillness=presence.tells_stillness,
        gives_rates=node.gives_rates,
        flags_falls=node.flag is not None,
        fault=fault,
        primitives=primitives,
        own_primitives=alone,
    )


def add_published(states: States, node: NodeState, now: float) -> None:
    """RuView's own states replace ours. But its score barely moves for a fall."""
    if node.latest.published and node.is_heard(now):
        for name, (state, expires_at) in node.latest.published.items():
            if name in _OF_STILLNESS and not (state.active or node.presence.tells_stillness):
                continue  # it would say "no" whatever happened
            if name in states and now < expires_at and not states[name].event_id:
                states[name] = state


def _ms(at: float) -> int | None:
    return to_ms(at) if at else None
