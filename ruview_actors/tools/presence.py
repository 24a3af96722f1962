"""Is someone there?"""

from ruview_actors.access.scopes import Scope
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
    n_persons: int | None
    confidence: float | None


@tool("presence.now", "Presence now", Scope.PRESENCE, reach=Reach.NODE)
def presence_now(call: Call, node: Node, arguments: ReadArguments) -> PresenceNow | Unknown:
    """Whether a node senses someone right now, and about how many people.

    `ok: false` means that the sensor has nothing recent: say that you do not know, never that
    the room is empty. Do not add up `n_persons` over nodes, which may sense the same person.
    """
    presence = node.presence
    if presence is None or not is_fresh(call, presence, arguments.max_age_ms):
        return unknown(call, node, presence, arguments.max_age_ms)
    return PresenceNow(
        node_id=node.node_id,
        timestamp_ms=presence.timestamp_ms,
        age_ms=age_ms(call, presence),
        simulated=is_simulated(call, node),
        present=presence.present,
        n_persons=presence.n_persons,
        confidence=presence.confidence,
    )
