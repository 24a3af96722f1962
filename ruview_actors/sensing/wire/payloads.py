"""The payloads of a sensing server's MQTT entities."""

import re
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from ruview_actors.model.readings import Primitive, PrimitiveState
from ruview_actors.sensing.wire.bfld import looks_like_mac
from ruview_actors.sensing.wire.topics import EntityTopic
from ruview_actors.sensing.wire.values import Malformed, decode, fraction

_WORDS = {"on": True, "true": True, "off": False, "false": False}
_PUBLISHED = "As published by RuView, which gives no reason that can be passed on."


class EntityPayload(Struct, gc=False):
    """Every entity's keys in one. Free text such as `explanation` may hold a rate: it is unread."""

    state: bool | str | float | None = None
    ts: datetime | float | None = None
    event_type: str | None = None
    bpm: float | None = None
    confidence: float | None = None
    level_pct: float | None = None
    score_pct: float | None = None
    score: float | None = None
    dbm: float | None = None

    @property
    def on(self) -> bool | None:
        return _WORDS.get(str(self.state).lower())

    @property
    def unix_s(self) -> float | None:
        if not isinstance(self.ts, datetime):
            return self.ts
        return self.ts.replace(tzinfo=self.ts.tzinfo or UTC).timestamp()


class _Discovery(Struct):
    default_entity_id: str = ""
    object_id: str = ""


_states = msgspec.json.Decoder(EntityPayload)
_discoveries = msgspec.json.Decoder(_Discovery)


def read_state(payload: bytes) -> EntityPayload:
    """JSON, or a bare ON or OFF. Raises Malformed."""
    if payload.lstrip().startswith(b"{"):
        return decode(_states, payload)
    state = EntityPayload(payload.strip().decode("ascii", "replace"))
    if state.on is None:
        raise Malformed
    return state


def read_online(payload: bytes) -> bool:
    """Raises Malformed."""
    word = payload.strip().lower()
    if word not in (b"online", b"offline"):
        raise Malformed
    return word == b"online"


def read_primitive(primitive: Primitive, state: EntityPayload, high_risk: float) -> PrimitiveState:
    """Raises Malformed."""
    if primitive is Primitive.FALL_RISK_ELEVATED:
        score = state.state if isinstance(state.state, float) else state.score
        if score is not None and 0 <= score <= 100:
            return PrimitiveState(score >= high_risk, _PUBLISHED, "upstream", score)
    active = True if state.event_type else state.on
    if active is None:
        raise Malformed
    return PrimitiveState(active, _PUBLISHED, "upstream", fraction(state.confidence))


def read_entity_id(topic: EntityTopic, payload: bytes) -> str | None:
    """The id that Home Assistant gives an entity when it discovers it. Raises Malformed."""
    config = decode(_discoveries, payload)
    name = config.default_entity_id.partition(".")[2] or config.object_id
    slug = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    return f"{topic.component}.{slug}" if 0 < len(slug) < 200 and not looks_like_mac(slug) else None
