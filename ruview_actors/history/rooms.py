"""Which nodes make a room, and what they say of it together."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

from ruview_actors.history.track import Change, Track
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import Granted
from ruview_actors.model.text import first_of, folded, quoted
from ruview_actors.settings.layout import Layout


class Occupancy(StrEnum):
    OCCUPIED = "occupied"
    EMPTY = "empty"
    UNKNOWN = "unknown"


class Room(Struct, frozen=True, gc=False):
    name: str
    nodes: tuple[str, ...]


def room_of(layout: Layout, node_id: str) -> Room:
    """A node in no configured room is a room of its own."""
    if (name := layout.room_names.get(node_id)) is not None:
        return Room(name, tuple(sorted(layout.rooms[name].nodes, key=_natural)))
    name = layout.names.get(node_id, node_id)
    return Room(f"{name} (node {node_id})" if layout.room_name(name) else name, (node_id,))


def rooms_of(layout: Layout, node_ids: Iterable[str]) -> list[Room]:
    """The configured rooms in their order, then one for each other node."""
    leaders = [room.nodes[0] for room in layout.rooms.values() if room.nodes]
    others = sorted({*node_ids, *layout.names} - layout.room_names.keys(), key=_natural)
    return [room_of(layout, node_id) for node_id in (*leaders, *others)]


def within(rooms: Sequence[Room], granted: Granted) -> Sequence[Room]:
    """The parts of these rooms that a caller may hear of."""
    if granted is None:
        return rooms
    parts = (Room(room.name, tuple(filter(granted.__contains__, room.nodes))) for room in rooms)
    return [part for part in parts if part.nodes]


def named_room(rooms: Sequence[Room], spelled: str) -> Room:
    wanted = folded(spelled)
    for room in rooms:
        if folded(room.name) == wanted:
            return room
    message = f"There is no room {quoted(spelled)}. Rooms: {_listed([r.name for r in rooms])}."
    raise Refusal(Code.INVALID_PARAMS, message)


def check_node(rooms: Sequence[Room], node_id: str) -> None:
    known = [each for room in rooms for each in room.nodes]
    if node_id not in known:
        message = f"There is no node {quoted(node_id)} to ask about. Nodes: {_listed(known)}."
        raise Refusal(Code.UNKNOWN_NODE, message)


def _listed(names: Sequence[str]) -> str:
    return first_of(names) or "none yet"


def _natural(node_id: str) -> tuple[str, int, str]:
    return node_id.rpartition(".")[0], len(node_id), node_id


def occupancy(tracks: Sequence[Track], now: float) -> tuple[Occupancy, Change | None]:
    """The state of the room that these nodes watch, and when it began."""
    live = [track for track in tracks if track.latest.is_fresh(now)]
    silent = [track for track in tracks if not track.latest.is_fresh(now)]
    if live and (holding := [track for track in tracks if track.holds(now)]):
        return Occupancy.OCCUPIED, min((track.arrival for track in holding), key=_when)
    # A node that fell silent while it sensed someone leaves a doubt, until another node has
    # seen a later departure.
    last_sensed = max((track.present_at for track in live), default=None)
    doubts = [
        track
        for track in silent
        if last_sensed is None or (track.latest.present and track.present_at >= last_sensed)
    ]
    if doubts:
        stale_at = max(track.latest.at + track.latest.fresh_for_s for track in doubts)
        return Occupancy.UNKNOWN, Change(stale_at, seen=True)
    if not live:
        return Occupancy.UNKNOWN, None
    return Occupancy.EMPTY, max((track.departure for track in live), key=_when)


def _when(change: Change) -> float:
    return change.at
