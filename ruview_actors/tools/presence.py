"""Is someone there?"""

from msgspec.structs import asdict

from ruview_actors.access.scopes import Scope
from ruview_actors.household.snapshot import held_presence
from ruview_actors.model.readings import Node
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


class PresenceNow(Fresh, kw_only=True):
    present: bool
    sensed_now: bool
    last_sensed_ms: int | None
    room: str | None
    n_persons: int | None
    confidence: float | None


class PresenceUnknown(Unknown, kw_only=True):
    sensed_now: bool | None
    last_sensed_ms: int | None
    room: str | None


@tool("presence.now", "Presence now", Scope.PRESENCE, reach=Reach.NODE)
def presence_now(call: Call, node: Node, arguments: ReadArguments) -> PresenceNow | PresenceUnknown:
    """Whether someone is at a node, and about how many people.

    `present` is held through the sensor's flicker; `sensed_now` is its latest packet. `ok: false`
    means that it has nothing recent, or cannot tell yet: say that you do not know, never that the
    room is empty. Do not add up `n_persons` over nodes, which may sense the same person.
    """
    reading, view = node.presence, call.view_of(node.node_id)
    room, sensed_ms = (view.room.name, view.last_sensed_ms) if view else (None, None)
    fresh = reading is not None and is_fresh(call, reading, arguments.max_age_ms)
    if reading and fresh and (present := held_presence(reading, view, call.now)) is not None:
        sensed = reading.present
        return PresenceNow(
            node_id=node.node_id,
            timestamp_ms=reading.timestamp_ms,
            age_ms=age_ms(call, reading),
            simulated=is_simulated(call, node),
            present=present,
            sensed_now=sensed,
            last_sensed_ms=reading.timestamp_ms if sensed else sensed_ms,
            room=room,
            n_persons=view.n_persons if view and present and not sensed else reading.n_persons,
            confidence=reading.confidence if present is sensed else None,
        )
    fields = asdict(unknown(call, node, reading, arguments.max_age_ms))
    if fresh:
        fields["reason"] = "undecided"
    return PresenceUnknown(
        **fields,
        sensed_now=False if fresh else None,
        last_sensed_ms=sensed_ms,
        room=room,
    )
