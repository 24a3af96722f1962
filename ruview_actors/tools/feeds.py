"""The events that subscriptions deliver."""

from functools import partial

import trio
from msgspec import to_builtins

from ruview_actors.household.snapshot import NO_DATA, NodeView, States
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.readings import Node, Poses, Primitive, PrimitiveState
from ruview_actors.model.times import now_ms
from ruview_actors.sessions.fan_out import Change, Feed, Notification
from ruview_actors.sessions.outlet import Level
from ruview_actors.tools.bfld import scan_answer
from ruview_actors.tools.pose import pose_answer

_ANSWER_ONLY = ("ok", "age_ms")  # an event is read later, so its time is `timestamp_ms` alone


def _as_event(kind: str, answer: object) -> dict[str, object]:
    fields = to_builtins(answer)
    return {"type": kind, **{key: fields[key] for key in fields if key not in _ANSWER_ONLY}}


def _pose_events(change: Change) -> list[Notification]:
    old, new, node_id = change.old, change.new, change.node_id
    if not isinstance(new, Poses) or node_id is None:
        return []
    was_empty = not (isinstance(old, Poses) and old.persons)
    answer = partial(pose_answer, new, node_id, now=new.at, simulated=change.simulated)
    # Someone appearing or leaving is a change of state, which no later frame may replace.
    is_frame = was_empty == (not new.persons)
    level = Level.info if is_frame else Level.notice
    return [
        Notification(node_id, lambda: _as_event("pose", answer()), level=level, is_frame=is_frame)
    ]


def _primitive_events(change: Change) -> list[Notification]:
    old, new = change.old, change.new
    if isinstance(new, Event):
        return _fall_events(old if isinstance(old, Event) else None, new)
    if not isinstance(new, NodeView):
        return []
    before = old if isinstance(old, NodeView) else None
    whole = _changes(change, before.primitives if before else NO_DATA, new.primitives)
    if len(new.room.nodes) == 1:
        return whole
    own = _changes(change, before.own_primitives if before else NO_DATA, new.own_primitives)
    for notification in whole:
        notification.suits = lambda granted, _: granted.covers(new.room.nodes)
    for notification in own:
        notification.suits = lambda granted, _: not granted.covers(new.room.nodes)
    return whole + own


def _changes(change: Change, before: States, after: States) -> list[Notification]:
    def notification(primitive: Primitive, state: PrimitiveState) -> Notification:
        content = {
            "type": "primitive",
            "node_id": change.node_id,
            "primitive": primitive,
            "active": state.active,
            "score": state.score,
            "source": state.source,
            "explanation": state.explanation,
            **({"event_id": state.event_id} if state.event_id else {}),
            "timestamp_ms": now_ms(),
            "simulated": change.simulated,
        }
        return Notification(change.node_id, lambda: content, label=primitive)

    changed = (item for item in after.items() if item[1].active != before[item[0]].active)
    return [notification(*item) for item in changed]


def _fall_events(before: Event | None, fall: Event) -> list[Notification]:
    """Each subscriber hears of a fall once: when the first node that it follows flags it."""
    earlier = before.node_ids if before else ()
    if fall.kind is not EventKind.FALL or fall.node_ids == earlier:
        return []
    content = {
        "type": "fall",
        "event_id": fall.event_id,
        "node_id": fall.node_ids[-1],
        "room": fall.room,
        "timestamp_ms": fall.timestamp_ms,
        "simulated": fall.simulated,
    }
    return [
        Notification(
            fall.node_ids[-1],
            lambda: content,
            level=Level.alert,
            label=Primitive.FALL_RISK_ELEVATED,
            suits=lambda granted, follows_all: not (follows_all and granted.among(earlier)),
        )
    ]


def _bfld_events(change: Change) -> list[Notification]:
    old, new = change.old if isinstance(change.old, Node) else None, change.new
    if not isinstance(new, Node) or new.bfld is None or new.bfld is (old and old.bfld):
        return []
    if not new.bfld.is_fresh(trio.current_time()):
        return []  # retained by the broker, and so no news
    answer = partial(scan_answer, new, now=new.bfld.at, simulated=change.simulated)
    return [Notification(new.node_id, lambda: _as_event("bfld", answer()))]


POSE = Feed((Poses,), _pose_events, server_wide=True)
PRIMITIVES = Feed((Event, NodeView), _primitive_events)
BFLD = Feed((Node,), _bfld_events)
