"""The link actor of one MQTT broker, and what it makes of each message."""

import math

import trio

from ruview_actors.model.readings import Upstream
from ruview_actors.model.times import now_ms
from ruview_actors.network.failures import LinkError
from ruview_actors.network.mqtt import LOGIN_REFUSED, MqttMessage, open_mqtt
from ruview_actors.network.tcp import is_listening
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.router import Router
from ruview_actors.sensing.links.reconnect import Link
from ruview_actors.sensing.links.simulator import SimulatorDetector
from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.bfld import Scans
from ruview_actors.sensing.wire.entities import Entities
from ruview_actors.sensing.wire.payloads import read_online
from ruview_actors.sensing.wire.topics import (
    MAX_PAYLOAD_BYTES,
    BfldTopic,
    EntityTopic,
    parse_topic,
    topic_filters,
)
from ruview_actors.sensing.wire.values import Malformed
from ruview_actors.settings.endpoints import Broker
from ruview_actors.settings.thresholds import Thresholds
from supervisors import Context

_QUIET_S = 2.0  # a live server publishes at least once a second
_VERDICT_LASTS_S = 1.0
_UNWELCOME_S = 300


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


class BrokerLink:
    def __init__(
        self,
        broker: Broker,
        router: Router,
        cache: Cache,
        detector: SimulatorDetector | None,
        thresholds: Thresholds,
    ) -> None:
        self._broker, self._router, self._detector = broker, router, detector
        self._thresholds, self._counts = thresholds, cache.counts
        self._live: dict[str, tuple[str, float]] = {}  # node -> its client id, and when
        self._consulted_at = -math.inf
        self._unwelcome = False
        upstream = Upstream(
            kind="broker",
            name=broker.name,
            address=broker.address,
            server=broker.server,
            optional=broker.optional,
        )
        self._link = Link(upstream, cache)

    async def run(self, context: Context[None]) -> None:
        await self._link.run(context, self._connect_and_read, self._pause)

    async def _pause(self, seconds: float) -> None:
        # Failed logins that nobody asked for would fill the broker's log.
        await trio.sleep(_UNWELCOME_S if self._unwelcome else seconds)

    async def _connect_and_read(self) -> None:
        broker, self._unwelcome = self._broker, False
        if broker.optional and not await is_listening(broker.host, broker.port):
            raise LinkError("nothing listens there")
        # Afresh, as a ts that moved during the outage may have frozen since.
        messages = BrokerMessages(self._thresholds.fall_risk_score)
        try:
            async with open_mqtt(broker, topic_filters(broker.prefix)) as connection:
                await self._link.connected()
                while True:
                    batch = await connection.receive(messages.scans.deadline)
                    now, wall_ms = trio.current_time(), now_ms()
                    for message in batch:
                        await self._read(messages, message, now, wall_ms)
                    for seen in messages.scans.overdue(now):
                        await self._router.deliver(broker.server, seen)
        except LinkError as error:
            self._unwelcome = broker.optional and error.status == LOGIN_REFUSED
            raise

    async def _read(
        self, messages: BrokerMessages, message: MqttMessage, now: float, wall_ms: int
    ) -> None:
        self._counts["mqtt_messages"] += not self._router.paused
        if (topic := parse_topic(message.topic, self._broker.prefix)) is None:
            self._counts["ignored"] += 1
            return
        detector = self._detector if isinstance(topic, EntityTopic) else None
        if detector and isinstance(topic, EntityTopic) and topic.kind == "state":
            if not message.retained:
                await self._consult(detector, topic, now)
            if detector.simulating:
                self._counts["distrusted"] += 1
                return
        try:
            news = messages.read(topic, message.payload, message.retained, now, wall_ms)
        except Malformed:
            self._counts["malformed"] += 1
            return
        for seen in news:
            streamed = detector is not None and seen.node in detector.nodes
            if wanted := _beyond_stream(seen) if streamed else seen:
                await self._router.deliver(self._broker.server, wanted)

    async def _consult(self, detector: SimulatorDetector, topic: EntityTopic, now: float) -> None:
        client, at = self._live.get(topic.node, (None, -math.inf))
        woke = client != topic.client or now - at > _QUIET_S
        # One verdict serves all the nodes that wake together.
        if woke and now - self._consulted_at > _VERDICT_LASTS_S:
            await detector.consult(topic.node)
            now = self._consulted_at = trio.current_time()
        self._live[topic.node] = topic.client, now


def _beyond_stream(seen: Observation) -> Observation | None:
    """What MQTT adds for a node whose own data comes over the WebSocket."""
    if not (seen.primitives or seen.device or seen.fall):
        return None
    return Observation(
        node=seen.node,
        at=seen.at,
        timestamp_ms=seen.timestamp_ms,
        primitives=seen.primitives,
        device=seen.device,
        fall=seen.fall,
        fell_s=seen.fell_s,
    )
