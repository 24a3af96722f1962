"""What the household saves, so that a crash, a restart or a new process knows what it knew.

It is a set of small JSON records by key, so that one change costs one record in a home of any
size. A field may be added with a default; anything else needs a migration of history.db.
"""

import logging
from collections.abc import Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from ruview_actors.household.node import NodeState
from ruview_actors.household.resident import CareState
from ruview_actors.household.rooms import RoomState
from ruview_actors.household.routine import Routine
from ruview_actors.model.events import Subject
from ruview_actors.settings.layout import Layout, Room

logger = logging.getLogger(__name__)
S = TypeVar("S", bound=Struct)

Saved = dict[str, bytes]
LINKS_KEY, CARE_KEY, ROUTINE_KEY = "links", "care", "routine"
IMPORTED_KEY = "imported"  # a routine that waits for the household, which alone writes its own
_NODE, _ROOM = "node ", "room "

encode = msgspec.json.Encoder().encode


class Erasure(Struct, frozen=True):
    """The owner's `purge` of a node (None: all) up to a time, or their `forget` of a node."""

    node_id: str | None
    before_ms: int
    forget: bool = False

    def apply(self, room: RoomState, nodes: Sequence[NodeState], now: float) -> None:
        before_at = self.before_ms / 1000
        if chosen := [node for node in nodes if self.node_id in (None, node.node_id)]:
            room.erase(before_at, now)
            for node in chosen:
                node.erase(before_at, now)
        for node in nodes:
            node.falls = [
                fall
                for fall in node.falls
                if fall.began_at >= before_at or self.node_id not in (None, *fall.event.node_ids)
            ]

    def apply_to_home(self, care: CareState, routine: Routine) -> None:
        """Any node may have ended a silence, so all of that time's go. `forget` keeps history."""
        if not self.forget:
            care.erase(self.node_id, self.before_ms / 1000)
            routine.forget(lambda silence: silence.began_at < self.before_ms / 1000)


class Recollection(Struct, frozen=True):
    """What history.db holds for a household that starts, or takes over the recording."""

    saved: Saved
    topics_on: list[tuple[Subject, str]]  # by the stored events, which any process may have made
    clock_is_behind: bool = False  # so the times that it gives may be those of what was saved


class Expiry(Struct, frozen=True):
    """Asks that the retention period be applied, as of a time that is known to have come."""

    proved_at: float


def node_key(node_id: str) -> str:
    return _NODE + node_id


def room_key(room: Room) -> str:
    """A room with other nodes is another room."""
    return _ROOM + " ".join(room.nodes)


def saved_node_ids(saved: Saved) -> list[str]:
    return [key.removeprefix(_NODE) for key in saved if key.startswith(_NODE)]


def load(saved: Saved, key: str, record: type[S]) -> S | None:
    try:
        return msgspec.json.decode(saved[key], type=record) if saved.get(key) else None
    except msgspec.DecodeError as error:
        logger.error("what was saved of %s cannot be read, so it is unknown: %s", key, error)
        return None


def load_node(saved: Saved, node_id: str) -> NodeState:
    node = load(saved, node_key(node_id), NodeState) or NodeState(node_id)
    node.restored()
    return node


def erased(saved: Saved, layout: Layout, erasure: Erasure, now: float) -> Saved:
    """`saved` as a running household would leave it after `erasure`."""
    kept = {key: record for key, record in saved.items() if key == LINKS_KEY}
    if care := load(saved, CARE_KEY, CareState):
        erasure.apply_to_home(care, Routine())
        kept[CARE_KEY] = encode(care)
    for key in (ROUTINE_KEY, IMPORTED_KEY):
        if routine := load(saved, key, Routine):
            erasure.apply_to_home(CareState(), routine)
            kept[key] = encode(routine)
    for room in layout.rooms_of(saved_node_ids(saved)):
        if erasure.forget and room.nodes == (erasure.node_id,):
            continue
        state = load(saved, room_key(room), RoomState) or RoomState()
        nodes = [load_node(saved, node_id) for node_id in room.nodes]
        erasure.apply(state, nodes, now)
        kept[room_key(room)] = encode(state)
        kept |= {node_key(node.node_id): encode(node) for node in nodes}
    return kept


def with_import(saved: Saved, routine: bytes) -> Saved:
    """The record that adds a routine to any other that waits."""
    waiting = load(saved, IMPORTED_KEY, Routine) or Routine()
    waiting.merge(msgspec.json.decode(routine, type=Routine))
    return {IMPORTED_KEY: encode(waiting)}


def shift_times(record: object, seconds: float, first_at: float, last_at: float) -> None:
    """Move every `…_at` in a range: the clock that gave those times has been corrected."""
    if isinstance(record, list | dict):
        for item in record.values() if isinstance(record, dict) else record:
            shift_times(item, seconds, first_at, last_at)
    elif isinstance(record, Struct) and not record.__struct_config__.frozen:
        for name in record.__struct_fields__:
            value = getattr(record, name)
            if not name.endswith("_at"):
                shift_times(value, seconds, first_at, last_at)
            elif value and first_at <= value <= last_at:
                setattr(record, name, value + seconds)
