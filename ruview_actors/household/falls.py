"""What a fall is.

- Flags from a room's nodes within 10 s of each other are one fall, with one id.
- A flag that stays on for a minute is stuck. That is a fault of its sensor: from then on it neither
  opens a fall nor extends one, so that it cannot hide what the room's other nodes flag.
  A fall sensor's flags are separate detections or presses, and never stuck.
- Movement counts only from a node that flagged the fall and can tell stillness.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, Struct, structs

from ruview_actors.household.reports import Report
from ruview_actors.household.timers import SLACK_S, Stopwatch, is_within
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.readings import PrimitiveState
from ruview_actors.model.times import to_ms
from ruview_actors.settings.thresholds import Thresholds

if TYPE_CHECKING:
    from ruview_actors.household.node import NodeState

BURST_GAP_S = 10
STUCK_AFTER_S = 60
# Nodes that flag by turns must not hide later falls inside one that was acknowledged.
_MAX_BURST_S = 300
_STUCK_THROUGH_GAP_S = 600
_NAMING_STEP_MS = 5000  # under the burst gap, so that two falls never share a name
_SETTLE_S = 3  # the fall itself is motion
_MEMORY_S = 86_400
_MAX_REMEMBERED = 100

_NO_FLAGS = PrimitiveState(None, "No node here has ever flagged a fall, so one may go unnoticed.")
_STUCK = PrimitiveState(None, "A fall flag here is stuck on, so new falls cannot be told.")
_UNWATCHED = PrimitiveState(None, "Falls have not been watched for here all the last minutes.")


class FallFlag(Struct, omit_defaults=True, gc=False):
    """A node's latest run of flagged packets."""

    stamp: int = 0
    first_at: float = 0
    last_at: float = 0
    watched_s: float = 0  # the node's watch at the last one
    stuck: bool = False

    def note(self, report: Report, watch: Stopwatch, *, can_stick: bool) -> None:
        at = report.flagged_at
        gap_s = _STUCK_THROUGH_GAP_S if self.is_stuck(watch) else BURST_GAP_S + SLACK_S
        if not is_within(gap_s, self.last_at, at):
            self.first_at = at
        self.stamp, self.last_at, self.watched_s = report.flag_stamp, at, watch.seconds
        self.stuck = can_stick and at - self.first_at >= STUCK_AFTER_S

    def is_stuck(self, watch: Stopwatch) -> bool:
        """Only seeing it off ends that: a restart or a short silence does not."""
        return self.stuck and watch.seconds - self.watched_s <= BURST_GAP_S


class Fall(Struct, omit_defaults=True):
    event: Event
    began_at: float
    flagged_at: float
    unbroken: bool = True  # its nodes have had no long gap since
    closed: bool = False  # no flag can be a part of it, whatever its time


def flag_fall(
    node: "NodeState", peers: Sequence["NodeState"], room: str, *, simulated: bool
) -> tuple[Event | None, Event] | None:
    """Take in the flag in a node's latest report. Return the fall before and after."""
    flag = node.flag = node.flag or FallFlag()
    flag.note(node.latest, node.watch, can_stick=node.kind is None)
    if flag.stuck:
        return None
    at = flag.last_at
    for fall in _falls_of(peers):
        is_near = not fall.closed and abs(at - fall.flagged_at) <= BURST_GAP_S + SLACK_S
        if is_near and at - fall.began_at < _MAX_BURST_S:
            fall.flagged_at = max(at, fall.flagged_at)
            return _amend(
                fall,
                node_ids=tuple(dict.fromkeys((*fall.event.node_ids, node.node_id))),
                flagged_until_ms=to_ms(fall.flagged_at),
                movement_resumed=None,
                movement_resumed_ms=UNSET,
            )
    # By the sender's time, so that processes that hear one packet agree, whatever their clocks say.
    name = f"{room} {flag.stamp // _NAMING_STEP_MS}"
    event = Event(
        event_id=event_id(name),
        kind=EventKind.FALL,
        node_id=node.node_id,
        node_ids=(node.node_id,),
        room=room,
        timestamp_ms=to_ms(at),
        simulated=simulated,
        flagged_until_ms=to_ms(at),
        movement_resumed=None,
    )
    node.falls = [*node.falls[1 - _MAX_REMEMBERED :], Fall(event, at, at)]
    return None, event


def follow_falls(nodes: Sequence["NodeState"], now: float) -> Iterator[tuple[Event, Event]]:
    """Note whether anyone has moved since each of a room's falls, and let go of old ones."""
    for node in nodes:
        for fall in node.falls:
            if fall.event.movement_resumed:
                continue
            witnesses = [each for each in nodes if each.node_id in fall.event.node_ids]
            moved, moved_at = _movement(fall, witnesses, now)
            if moved is not fall.event.movement_resumed:
                moved_ms = to_ms(moved_at) if moved else UNSET
                yield _amend(fall, movement_resumed=moved, movement_resumed_ms=moved_ms)
        if node.falls and now - node.falls[0].flagged_at > _MEMORY_S:
            del node.falls[0]


def _movement(fall: Fall, witnesses: list["NodeState"], now: float) -> tuple[bool | None, float]:
    still = fall.event.movement_resumed is False
    for node in witnesses:
        latest = node.latest
        if node.interrupted_at > fall.flagged_at + _SETTLE_S:
            fall.unbroken = False
        if node.presence.tells_stillness and latest.read_at - fall.flagged_at >= _SETTLE_S:
            if latest.motion and latest.present:
                return True, latest.read_at
            still |= latest.motion is False
    is_watched = any(node.watch.running for node in witnesses)
    followed = is_watched and fall.unbroken and now - fall.flagged_at <= _MEMORY_S
    return False if still and followed else None, 0


def fall_risk(
    nodes: Sequence["NodeState"], seen_by: Sequence["NodeState"], now: float, limits: Thresholds
) -> PrimitiveState:
    """A room's risk as some of its nodes see it: 100 just after a fall. Otherwise it is upstream's
    formula, 10 for each fall in the last day plus 50 times the variance of motion.
    """
    if not (able := [node for node in seen_by if node.flag]):
        return _NO_FLAGS
    ids = {node.node_id for node in seen_by}
    falls = [fall for fall in _falls_of(nodes) if not ids.isdisjoint(fall.event.node_ids)]
    tally = f"Falls in the last day: {len(falls)}."
    if recent := [fall for fall in falls if is_within(limits.fall_hold_s, fall.flagged_at, now)]:
        latest = max(recent, key=lambda fall: fall.began_at).event.event_id
        return PrimitiveState(True, f"A fall was detected. {tally}", score=100.0, event_id=latest)
    variance = max(node.moving_share * (1 - node.moving_share) for node in able)
    # In tens, so that the state does not change with every packet.
    score = min(100.0, 10.0 * (len(falls) + round(5 * variance)))
    if score < limits.fall_risk_score:
        for node in able:
            if node.flag and node.flag.is_stuck(node.watch):
                return _STUCK
            if not (
                node.watch.running and node.watch.has_lasted(node.unbroken, limits.fall_hold_s)
            ):
                return _UNWATCHED
    return PrimitiveState(score >= limits.fall_risk_score, tally, score=score)


def event_id(name: str) -> str:
    """Events are named before they are stored, so that an alert can go out on a full disk."""
    return f"ev_{hashlib.blake2b(name.encode(), digest_size=8).hexdigest()}"


def _falls_of(nodes: Sequence["NodeState"]) -> list[Fall]:
    return [fall for node in nodes for fall in node.falls]


def _amend(fall: Fall, **changes: Any) -> tuple[Event, Event]:
    before, fall.event = fall.event, structs.replace(fall.event, **changes)
    return before, fall.event
