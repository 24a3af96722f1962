"""Turns the messages of one broker into observations."""

from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.bfld import Scans
from ruview_actors.sensing.wire.entities import Entities
from ruview_actors.sensing.wire.payloads import read_online
from ruview_actors.sensing.wire.topics import MAX_PAYLOAD_BYTES, BfldTopic, EntityTopic
from ruview_actors.sensing.wire.values import Malformed


class BrokerMessages:
    def __init__(self, high_fall_risk: float) -> None:
        self.scans = Scans()
        self._entities = Entities(high_fall_risk)

    def read(
        self,
        topic: EntityTopic | BfldTopic,
        payload: bytes,
        retained: bool,
        now: float,
        wall_ms: int,
    ) -> list[Observation]:
        """Raises Malformed."""
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise Malformed
        if isinstance(topic, EntityTopic):
            seen = self._entities.read(topic, payload, retained, now, wall_ms)
            return [seen] if seen else []
        if not payload:
            return []
        if topic.entity == "availability":
            return self.scans.read_availability(topic.node, read_online(payload), now, wall_ms)
        if retained:  # of unknown age
            return []
        if topic.entity == "scan_result":
            return self.scans.read_json(topic.node, payload, now, wall_ms)
        return self.scans.read_entity(topic.node, topic.entity, payload, now, wall_ms)
