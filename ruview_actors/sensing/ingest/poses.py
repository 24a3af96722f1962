"""The skeletons of one server, which all of its nodes' frames carry."""

import math

from ruview_actors.model.readings import MIN_FRESH_S, Node, Poses, Presence
from ruview_actors.sensing.observations import Observation, Skeletons
from ruview_actors.sensing.wire.skeletons import read_persons


class ServerPoses:
    def __init__(self) -> None:
        self._sensing: dict[str, Presence] = {}  # by node; those whose last packet sensed someone
        self._at = -math.inf

    def note(self, node: Node, now: float) -> None:
        presence = node.presence
        if presence and presence.present and presence.is_fresh(now):
            self._sensing[node.node_id] = presence
        else:
            self._sensing.pop(node.node_id, None)

    def poses(self, node: Node, seen: Observation, skeletons: Skeletons) -> Poses | None:
        """None if another node's actor has had a newer frame. Raises Malformed."""
        if seen.at < self._at:
            return None
        # Upstream's tracks linger in empty rooms, so the nodes' own presence decides.
        known = node.presence is not None and node.presence.is_fresh(seen.at)
        anyone = any(each.is_fresh(seen.at) for each in self._sensing.values())
        anyone = anyone or (skeletons.present and not known)
        persons = read_persons(skeletons) if anyone else ()
        self._at = seen.at
        return Poses(
            at=seen.at,
            timestamp_ms=seen.timestamp_ms,
            # Nodes report in clusters, so the gaps between all frames have no usual length.
            fresh_for_s=node.heard.fresh_for_s if node.heard else MIN_FRESH_S,
            server=node.server,
            simulator=node.simulator,
            node_id=node.node_id,
            persons=persons,
            confidence=skeletons.confidence if persons and skeletons.present else None,
        )
