"""The events that subscriptions deliver."""

from functools import partial

import trio
from msgspec import to_builtins

from ruview_actors.model.readings import Node, Poses, Primitive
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
    old, new = change.old if isinstance(change.old, Node) else None, change.new
    if not isinstance(new, Node):
        return []
    events = []

    def add(kind: str, label: Primitive, level: Level, **fields: object) -> None:
        content = {"type": kind, "node_id": new.node_id, **fields, "simulated": change.simulated}
        events.append(Notification(new.node_id, lambda: content, level=level, label=label))

    if new.last_fall and new.last_fall is not (old and old.last_fall):
        fell_ms = new.last_fall.timestamp_ms
        add("fall", Primitive.FALL_RISK_ELEVATED, Level.alert, timestamp_ms=fell_ms)
    before = old.primitives if old else {}
    if new.primitives is not before:
        for primitive, state in new.primitives.items():
            if state.active != (before[primitive].active if primitive in before else None):
                add(
                    "primitive",
                    primitive,
                    Level.notice,
                    primitive=primitive,
                    active=state.active,
                    score=state.score,
                    source=state.source,
                    explanation=state.explanation,
                    timestamp_ms=now_ms(),
                )
    return events


def _bfld_events(change: Change) -> list[Notification]:
    old, new = change.old if isinstance(change.old, Node) else None, change.new
    if not isinstance(new, Node) or new.bfld is None or new.bfld is (old and old.bfld):
        return []
    if not new.bfld.is_fresh(trio.current_time()):
        return []  # retained by the broker, and so no news
    answer = partial(scan_answer, new, now=new.bfld.at, simulated=change.simulated)
    return [Notification(new.node_id, lambda: _as_event("bfld", answer()))]


POSE = Feed((Poses,), _pose_events, server_wide=True)
PRIMITIVES = Feed((Node,), _primitive_events)
BFLD = Feed((Node,), _bfld_events)
