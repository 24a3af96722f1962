"""What the readings mean: sleep, distress, stillness and the like."""

from typing import Literal

import attrs
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from ruview_actors.access.scopes import Scope
from ruview_actors.household.snapshot import NO_DATA, ROOM_PRIMITIVES, STALE, States
from ruview_actors.model.readings import Node, Primitive
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.reading import (
    Fresh,
    ReadArguments,
    Unknown,
    age_ms,
    is_fresh,
    is_simulated,
    unknown,
)

Partial = bool | UnsetType  # true if some of the nodes of its room are not granted


@attrs.define(kw_only=True)
class PrimitiveArguments(ReadArguments):
    primitive: Primitive


class PrimitiveAnswer(Fresh, kw_only=True):
    partial: Partial = UNSET
    primitive: Primitive
    active: bool
    score: float | None
    source: str
    explanation: str
    event_id: str | UnsetType = UNSET  # of the fall that makes it active


class UnknownState(Struct, kw_only=True, gc=False):
    """The state is not known. This never means that it is inactive."""

    ok: Literal[False] = False
    node_id: str
    value: None = None
    reason: Literal["stale", "no_data", "unavailable"]
    last_seen_ms: int | None
    threshold_ms: int | None
    simulated: bool
    primitive: Primitive
    partial: Partial = UNSET
    active: None = None
    explanation: str


class Active(Struct, gc=False):
    primitive: Primitive
    score: float | None
    source: str
    explanation: str
    event_id: str | UnsetType = UNSET  # of the fall that makes it active


class Missing(Struct, gc=False):
    primitive: Primitive
    reason: str


class ActiveList(Fresh, kw_only=True):
    partial: Partial = UNSET
    primitives: list[Active]
    unavailable: list[Missing]


class UnknownList(Unknown, kw_only=True):
    primitives: list[Active]
    unavailable: list[Missing]


@tool("primitives.get", "One primitive", Scope.PRIMITIVES, reach=Reach.NODE)
def get(call: Call, node: Node, arguments: PrimitiveArguments) -> PrimitiveAnswer | UnknownState:
    """Whether one named state, such as someone_sleeping or no_movement, holds at a node, and why.

    `ok: false` means that it cannot be told, which is not the same as inactive. A fall makes
    fall_risk_elevated active, with a `score` of 100. RuView's default firmware tells neither falls
    nor stillness.
    """
    primitive, heard = arguments.primitive, node.heard
    if heard is None or not _is_live(call, node, arguments):
        why = (STALE if heard else NO_DATA)[primitive].explanation
        fields = asdict(_unknown(call, node, arguments))
        return UnknownState(**fields, primitive=primitive, explanation=why)
    states, partial = _states(call, node)
    state, partial = states[primitive], partial and primitive in ROOM_PRIMITIVES
    if state.active is None:
        return UnknownState(
            node_id=node.node_id,
            reason="unavailable",
            last_seen_ms=age_ms(call, heard),
            threshold_ms=None,
            simulated=is_simulated(call, node),
            primitive=primitive,
            explanation=state.explanation,
            partial=partial or UNSET,
        )
    return PrimitiveAnswer(
        node_id=node.node_id,
        timestamp_ms=heard.timestamp_ms,
        age_ms=age_ms(call, heard),
        simulated=is_simulated(call, node),
        primitive=primitive,
        active=state.active,
        score=state.score,
        source=state.source,
        explanation=state.explanation,
        event_id=state.event_id or UNSET,
        partial=partial or UNSET,
    )


@tool("primitives.list_active", "Active primitives", Scope.PRIMITIVES, reach=Reach.NODE)
def list_active(call: Call, node: Node, arguments: ReadArguments) -> ActiveList | UnknownList:
    """The named states that hold at a node now: sleep, distress, long stillness, a fall and more.

    Those under `unavailable` cannot be told, so do not report them as absent. The rest are
    inactive.
    """
    heard = node.heard
    if heard is None or not _is_live(call, node, arguments):
        states = STALE if heard else NO_DATA
        missing = [Missing(name, state.explanation) for name, state in states.items()]
        fields = asdict(_unknown(call, node, arguments))
        return UnknownList(**fields, primitives=[], unavailable=missing)
    (states, partial), active, missing = _states(call, node), [], []
    for name, state in states.items():
        if state.active:
            active.append(
                Active(name, state.score, state.source, state.explanation, state.event_id or UNSET)
            )
        elif state.active is None:
            missing.append(Missing(name, state.explanation))
    return ActiveList(
        node_id=node.node_id,
        timestamp_ms=heard.timestamp_ms,
        age_ms=age_ms(call, heard),
        simulated=is_simulated(call, node),
        primitives=active,
        unavailable=missing,
        partial=partial or UNSET,
    )


def _states(call: Call, node: Node) -> tuple[States, bool]:
    """As this caller may see them, and whether that is from only part of the room."""
    if (view := call.view_of(node.node_id)) is None:
        return NO_DATA, False
    if len(view.room.nodes) == 1 or call.granted(Scope.PRIMITIVES).covers(view.room.nodes):
        return view.primitives, False
    return view.own_primitives, True


def _is_live(call: Call, node: Node, arguments: ReadArguments) -> bool:
    """A state is a claim about now, so no `max_age_ms` revives that of a silent node."""
    heard = node.heard
    return bool(heard and heard.is_fresh(call.now) and is_fresh(call, heard, arguments.max_age_ms))


def _unknown(call: Call, node: Node, arguments: ReadArguments) -> Unknown:
    limit_ms = arguments.max_age_ms
    if node.heard and limit_ms is not None:
        limit_ms = min(limit_ms, node.heard.fresh_for_s * 1000)
    return unknown(call, node, node.heard, limit_ms)
