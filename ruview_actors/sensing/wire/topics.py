"""Which MQTT topics are RuView's, and what they name."""

import re

from msgspec import Struct

MAX_PAYLOAD_BYTES = 1 << 16

_ENTITY = re.compile(
    r"(binary_sensor|sensor|event)/(wifi_densepose_([^/]{1,128})-node(0|[1-9][0-9]{0,2}))"
    r"/([a-z_]{1,40})/(state|availability|config)"
)
_BFLD = re.compile(r"ruview/([^/]+)/bfld/(?:([a-z_]+)/state|(scan_result|availability))")


class EntityTopic(Struct, frozen=True, gc=False):
    component: str
    device: str
    client: str  # the server's MQTT client id, which may change when it restarts
    node: str  # the same number as on the WebSocket
    slug: str
    kind: str  # state, availability or config


class BfldTopic(Struct, frozen=True, gc=False):
    node: str
    entity: str  # or scan_result, or availability


def topic_filters(prefix: str) -> list[str]:
    """A wildcard cannot be part of a level, so other vendors' devices match too."""
    entities = [
        f"{prefix}/{component}/+/+/{kind}"
        for kind in ("config", "availability", "state")
        for component in ("binary_sensor", "sensor", "event")
    ]
    return [*entities, "ruview/+/bfld/#"]


def parse_topic(topic: str, prefix: str) -> EntityTopic | BfldTopic | None:
    """None for another vendor's topic, and for upstream's phantom device, which has no node."""
    if topic.startswith(f"{prefix}/") and (match := _ENTITY.fullmatch(topic, len(prefix) + 1)):
        return EntityTopic(*match.groups()) if int(match[4]) <= 255 else None
    if match := _BFLD.fullmatch(topic):
        return BfldTopic(match[1], match[2] or match[3])
    return None
