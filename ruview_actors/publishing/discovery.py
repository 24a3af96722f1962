"""Keeps a broker's retained messages equal to a set of entities, by MQTT device discovery."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct

from ruview_actors.access.redaction import encode_redacted, redact_text
from ruview_actors.sensing.wire.home_assistant import PUBLISHER
from ruview_actors.settings.home_assistant import HomeAssistant
from ruview_actors.tools.entities import Entity

_OURS = {"published_by": PUBLISHER}
_COMMANDED = ("button", "switch")

Publication = tuple[str, bytes]  # retained; an empty payload clears the topic


class Topics:
    def __init__(self, entry: HomeAssistant, prefix: str) -> None:
        self.device_id = entry.device_id
        self.config = f"{prefix}/device/{self.device_id}/config"
        self.birth = f"{prefix}/status"
        self.availability = f"{self.device_id}/availability"
        self.about = f"{self.device_id}/about"
        self.filters = [self.config, self.birth, f"{self.device_id}/#"]

    def of(self, key: str, part: str) -> str:
        return f"{self.device_id}/{key}/{part}"


class _Component(Struct):
    platform: str


class _Config(Struct):
    components: dict[str, _Component] = {}


class Discovery:
    """What one connection has left on the broker, or has found there."""

    def __init__(self, topics: Topics, device_name: str) -> None:
        self._topics, self._device_name = topics, device_name
        self._retained: dict[str, bytes | None] = {}  # None: it must be sent again
        self._platforms: dict[str, str] = {}  # of the entities that Home Assistant may know
        self._shape: object = None

    def found(self, topic: str, payload: bytes) -> None:
        """Note a retained message of an earlier run, whose grants may have been wider."""
        self._retained[topic] = None
        if topic == self._topics.config:
            try:
                components = msgspec.json.decode(payload, type=_Config).components
            except msgspec.DecodeError:
                components = {}
            self._platforms |= {key: each.platform for key, each in components.items()}
            self._shape = None

    def repeat(self) -> None:
        self._retained, self._shape = dict.fromkeys(self._retained), None

    def update(self, entities: Sequence[Entity]) -> Iterator[Publication]:
        """Only what differs. Values come before `online`, so that no old one shows as current."""
        topics = self._topics
        shape = [(each.platform, each.key, each.name) for each in entities]
        if shape != self._shape:
            self._shape = shape
            yield from self._announce(entities)
        wanted = {topics.about: msgspec.json.encode(_OURS)}
        for entity in entities:
            if entity.attributes:
                attributes = encode_redacted({**entity.attributes, **_OURS})
                wanted[topics.of(entity.key, "attributes")] = attributes
            if entity.state is not None:
                wanted[topics.of(entity.key, "state")] = entity.state.encode()
        wanted[topics.availability] = b"online"
        for topic in self._retained.keys() - wanted.keys() - {topics.config}:
            yield topic, b""
        for topic, payload in wanted.items():
            if self._retained.get(topic) != payload:
                yield topic, redact_text(payload.decode()).encode()
        self._retained = dict(wanted)

    def _announce(self, entities: Sequence[Entity]) -> Iterator[Publication]:
        components = {entity.key: self._component(entity) for entity in entities}
        # One that is merely left out would stay. It goes when it is named with only its platform.
        gone = {k: {"platform": p} for k, p in self._platforms.items() if k not in components}
        if gone and components:
            yield self._topics.config, self._config({**components, **gone})
        yield self._topics.config, self._config(components) if components else b""
        self._platforms = {entity.key: entity.platform for entity in entities}

    def _config(self, components: Mapping[str, object]) -> bytes:
        return msgspec.json.encode(
            {
                "device": {"identifiers": [self._topics.device_id], "name": self._device_name},
                "origin": {"name": PUBLISHER},
                "availability": [{"topic": self._topics.availability}],
                "qos": 1,
                "components": components,
            }
        )

    def _component(self, entity: Entity) -> dict[str, object]:
        topics, key = self._topics, entity.key
        own_attributes = topics.of(key, "attributes")
        component: dict[str, object] = {
            "platform": entity.platform,
            "name": redact_text(entity.name),
            "unique_id": f"{topics.device_id}_{key}",
            "default_entity_id": f"{entity.platform}.{topics.device_id}_{key}",
            "json_attributes_topic": own_attributes if entity.attributes else topics.about,
            **entity.options,
        }
        if entity.platform != "button":
            component["state_topic"] = topics.of(key, "state")
        if entity.platform in _COMMANDED:
            component["command_topic"] = topics.of(key, "set")
        return component
