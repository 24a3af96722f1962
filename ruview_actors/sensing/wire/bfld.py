"""BFLD scans: whole JSON events, or one bare value a topic that must be put together."""

import math
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ruview_actors.access.redaction import redact_text
from ruview_actors.model.readings import MIN_FRESH_S, Device, Scan, Source
from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.values import (
    HeadCount,
    Malformed,
    PrivacyMark,
    decode,
    decoder_of,
    fraction,
    privacy_class,
)

MAX_SOURCES = 256
# An event's topics are published back to back, so a risk that is this late is not coming.
RISK_WAIT_S = 0.25
_MOVING = 0.1


class ScanMessage(Struct, kw_only=True, gc=False):
    identity_risk_score: float | None = None
    privacy_class: PrivacyMark = None
    n_frames: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    timestamp_ms: float | None = None
    timestamp_ns: float | None = None
    presence: bool | None = None
    motion: float | None = None
    person_count: HeadCount | None = None
    confidence: float | None = None
    zone_activity: str | None = None
    zone_id: str | None = None


_messages: msgspec.json.Decoder[ScanMessage] = decoder_of(ScanMessage)
_numbers = msgspec.json.Decoder(float)
_ENTITIES: dict[str, tuple[str, msgspec.json.Decoder[Any]]] = {
    "presence": ("presence", msgspec.json.Decoder(bool)),
    "motion": ("motion", _numbers),
    "person_count": ("person_count", msgspec.json.Decoder(HeadCount)),
    "confidence": ("confidence", _numbers),
    "zone_activity": ("zone_activity", msgspec.json.Decoder(str)),
    "identity_risk": ("identity_risk_score", _numbers),
}


class _ArrivingScan(Struct):
    at: float
    timestamp_ms: int
    message: ScanMessage


class _Source(Struct):
    stamp: float | None = None
    event: _ArrivingScan | None = None  # the one whose topics are arriving


class Scans:
    """The BFLD sources behind one link."""

    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._due: dict[str, float] = {}  # unfinished events, oldest first

    @property
    def deadline(self) -> float:
        """When `overdue` next has something."""
        return next(iter(self._due.values()), math.inf)

    def read_json(self, node: str, payload: bytes, now: float, wall_ms: int) -> list[Observation]:
        return self.read_event(node, decode(_messages, payload), now, wall_ms)

    def read_event(
        self, node: str, message: ScanMessage, now: float, wall_ms: int
    ) -> list[Observation]:
        said = (message.presence, message.identity_risk_score, message.privacy_class)
        if said == (None, None, None):
            raise Malformed
        source = self._source(node)
        stamp = message.timestamp_ns or message.timestamp_ms
        if stamp is not None and stamp == source.stamp:
            return []
        source.stamp = stamp
        return [_observation(node, _ArrivingScan(now, wall_ms, message))]

    def read_entity(
        self, node: str, entity: str, payload: bytes, now: float, wall_ms: int
    ) -> list[Observation]:
        if entity not in _ENTITIES:
            return []
        field, decoder = _ENTITIES[entity]
        value, source = decode(decoder, payload), self._source(node)
        finished = []
        event = source.event
        if (
            event is None
            or entity == "presence"
            or getattr(event.message, field) is not None
            or now - event.at > MIN_FRESH_S
        ):
            finished = self._finish(node)
            event = source.event = _ArrivingScan(now, wall_ms, ScanMessage())
        setattr(event.message, field, value)
        self._due.setdefault(node, now + RISK_WAIT_S)
        return finished + self._finish(node) if entity == "identity_risk" else finished

    def read_availability(
        self, node: str, online: bool, now: float, wall_ms: int
    ) -> list[Observation]:
        if node not in self._sources:
            return []
        device = Device(online)
        return [Observation(node=node, free_id=True, at=now, timestamp_ms=wall_ms, device=device)]

    def overdue(self, now: float) -> list[Observation]:
        finished = []
        while self.deadline <= now:
            finished += self._finish(next(iter(self._due)))
        return finished

    def _finish(self, node: str) -> list[Observation]:
        source = self._sources[node]
        if self._due.pop(node, None) is None or source.event is None:
            return []
        message = source.event.message
        # Having joined in mid-event, we cannot tell that the risk was withheld.
        if message.presence is None and message.identity_risk_score is None:
            return []
        return [_observation(node, source.event)]

    def _source(self, node: str) -> _Source:
        if node not in self._sources:
            if len(self._sources) >= MAX_SOURCES or not 0 < len(node) <= 200:
                raise Malformed
            self._sources[node] = _Source()
        return self._sources[node]


def _observation(node: str, event: _ArrivingScan) -> Observation:
    message = event.message
    inferred = 3 if message.identity_risk_score is None else 2
    level = inferred if message.privacy_class is None else privacy_class(message.privacy_class)
    motion = fraction(message.motion)
    scan = Scan(
        at=event.at,
        timestamp_ms=event.timestamp_ms,
        fresh_for_s=MIN_FRESH_S,
        identity_risk_score=None if level == 3 else fraction(message.identity_risk_score),
        privacy_class=level,
        class_inferred=message.privacy_class is None,
        n_frames=message.n_frames or 0,
        presence=message.presence,
        motion=motion,
        person_count=0 if message.presence is False else message.person_count,
        confidence=fraction(message.confidence),
        zone_activity=_zone(message.zone_activity or message.zone_id),
    )
    return Observation(
        node=node,
        free_id=True,
        at=event.at,
        timestamp_ms=event.timestamp_ms,
        source=Source.BFLD,
        present=scan.presence,
        n_persons=scan.person_count,
        confidence=scan.confidence,
        motion=None if motion is None else motion > _MOVING,
        scan=scan,
    )


def _zone(name: str | None) -> str | None:
    """A model will read this, so only what looks like a short label gets through."""
    if name and re.fullmatch(r"[\w -]{1,32}", name) and not looks_like_mac(name):
        return name
    return None


def looks_like_mac(text: str) -> bool:
    return redact_text(text) != text or bool(re.search(r"(?i)(?:[0-9a-f]{2}[ _.:-]?){6}", text))
