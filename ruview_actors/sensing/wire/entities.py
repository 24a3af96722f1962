"""Which of a sensing server's MQTT messages are news.

The server republishes its last frame for ever, and bare ON and OFF carry no time. So:

- Only a live message whose `ts` has moved shows that the server has new data.
- Presence is dated by that proof. A retained one counts once its device gives such proof.
- A device with nothing but retained messages is a leftover, and is no node.
- The earlier generation copies the last sender's verdict to every node, so it flaps while nodes
  disagree. It is then nobody's own, and neither it nor the rates are passed on.

`person_count` is left unread, because it is the number of skeletons.
"""

import math
import re
from collections import OrderedDict

import msgspec
from msgspec import Struct

from ruview_actors.model.readings import PRIMITIVE_SPELLINGS, Device, Source
from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.payloads import (
    EntityPayload,
    read_entity_id,
    read_online,
    read_primitive,
    read_state,
)
from ruview_actors.sensing.wire.topics import EntityTopic
from ruview_actors.sensing.wire.values import (
    MAX_BREATHING_BPM,
    MAX_HEART_BPM,
    Malformed,
    estimate,
    fraction,
    is_unix_time,
    signal_strength,
)

MAX_DEVICES = 1024
_RATES = ("breathing_rate", "heart_rate")
_TIMED = {*_RATES, "person_count", "motion_level", "motion_energy", "presence_score", "rssi"}
_SLUGS = {*_TIMED, *PRIMITIVE_SPELLINGS, "presence", "fall"}
_LATER_CLIENT_ID = re.compile(r"wifi-densepose-[0-9a-f]{8}")
_SAME_CLOCK_S = 5
_FLAPS, _FLAPS_WITHIN_S = 4, 3.0


class _Proof(Struct, frozen=True, gc=False):
    """When a `ts` was first seen."""

    client: str
    unix_s: float
    at: float
    timestamp_ms: int


class _Device(Struct, gc=False):
    # The earlier generation calls all presence motion, and sends a false rate confidence.
    is_later: bool
    available: bool | None = None
    present: bool | None = None
    moving: bool | None = None
    confidence: float | None = None
    reported_at: float | None = None
    changed_at: tuple[float, ...] = ()  # the last few times that `present` did
    flapping_until: float = -math.inf
    stamps: dict[str, float | None] = msgspec.field(default_factory=dict)
    entity_ids: dict[str, str] = msgspec.field(default_factory=dict)


class Entities:
    """The devices under one prefix of one broker."""

    def __init__(self, high_fall_risk: float) -> None:
        self._high_fall_risk = high_fall_risk
        self._devices: OrderedDict[str, _Device] = OrderedDict()
        self._current: dict[str, _Device] = {}  # node -> the device last live for it
        self._proof: _Proof | None = None

    def read(
        self, topic: EntityTopic, payload: bytes, retained: bool, now: float, wall_ms: int
    ) -> Observation | None:
        """Raises Malformed."""
        if topic.slug not in _SLUGS:
            return None
        device = self._device(topic)
        seen = Observation(node=topic.node, at=now, timestamp_ms=wall_ms)
        if topic.kind != "state" or not payload:
            self._read_notice(topic, payload, device, seen)
            if self._current.get(topic.node) is not device:
                return None
            seen.device = Device(device.available, dict(device.entity_ids))
            return seen
        state = read_state(payload)
        if topic.slug == "presence" and state.on is None:
            raise Malformed
        if retained:
            if topic.slug == "presence":
                device.present = state.on
            return None
        self._read_live(topic, state, device, seen)
        if now < device.flapping_until:
            seen.present = seen.breathing = seen.heart_rate = None
        if self._current.get(topic.node) is not device:
            self._current[topic.node] = device
            seen.device = Device(device.available, dict(device.entity_ids))
        return seen if seen.source or seen.primitives or seen.device else None

    def _device(self, topic: EntityTopic) -> _Device:
        if topic.device not in self._devices:
            self._devices[topic.device] = _Device(bool(_LATER_CLIENT_ID.fullmatch(topic.client)))
            if len(self._devices) > MAX_DEVICES:
                self._devices.popitem(last=False)
        self._devices.move_to_end(topic.device)
        return self._devices[topic.device]

    def _read_notice(
        self, topic: EntityTopic, payload: bytes, device: _Device, seen: Observation
    ) -> None:
        """Discovery, availability, or the empty payload that clears a retained topic."""
        gone = not payload
        if topic.kind == "config":
            slug = PRIMITIVE_SPELLINGS.get(topic.slug, topic.slug)
            device.entity_ids.pop(slug, None)
            if payload and (entity_id := read_entity_id(topic, payload)):
                device.entity_ids[slug] = entity_id
        elif payload:
            gone = not read_online(payload)
            if topic.slug == "presence":
                device.available = not gone
        if gone and (primitive := PRIMITIVE_SPELLINGS.get(topic.slug)):
            seen.primitives = {primitive: None}

    def _read_live(
        self, topic: EntityTopic, state: EntityPayload, device: _Device, seen: Observation
    ) -> None:
        slug, unix_s = topic.slug, state.unix_s
        previous_s, device.stamps[slug] = device.stamps.get(slug), unix_s
        if unix_s is not None and unix_s == previous_s:
            return
        if primitive := PRIMITIVE_SPELLINGS.get(slug):
            seen.primitives = {primitive: read_primitive(primitive, state, self._high_fall_risk)}
            device.is_later = True
        elif slug == "fall":
            if state.event_type == "fall_detected":
                seen.source, seen.fall = Source.MQTT, True
                seen.fell_s = unix_s if is_unix_time(unix_s) else None
        elif slug == "presence":
            changed = device.present is not None and device.present != state.on
            device.present = state.on
            proof = self._proof
            if changed:  # which a repeat cannot do
                self._note_change(device, seen.at)
                _set_presence(seen, device)
            elif proof and proof.client == topic.client and proof.at != device.reported_at:
                device.reported_at = seen.at = proof.at
                seen.timestamp_ms = proof.timestamp_ms
                _set_presence(seen, device)
        elif unix_s is not None and (proof := self._prove(topic, unix_s, previous_s, seen)):
            device.reported_at = seen.at = proof.at
            seen.timestamp_ms = proof.timestamp_ms
            _read_figure(slug, state, device, seen)
            _set_presence(seen, device)

    def _note_change(self, device: _Device, now: float) -> None:
        changes = device.changed_at = (*device.changed_at, now)[-_FLAPS:]
        flapping = len(changes) == _FLAPS and now - changes[0] <= _FLAPS_WITHIN_S
        if flapping and not device.is_later and len(self._current) > 1:
            device.flapping_until = now + _FLAPS_WITHIN_S

    def _prove(
        self, topic: EntityTopic, unix_s: float, previous_s: float | None, seen: Observation
    ) -> _Proof | None:
        known = self._proof if self._proof and self._proof.client == topic.client else None
        if known and known.unix_s == unix_s:
            return known
        age_s = seen.timestamp_ms / 1000 - unix_s
        if previous_s is not None or (known and unix_s > known.unix_s):
            age_s = 0
        elif abs(age_s) > _SAME_CLOCK_S:  # frozen, or a clock that differs: the next will tell
            return None
        age_s = max(age_s, 0)
        timestamp_ms = seen.timestamp_ms - int(age_s * 1000)
        self._proof = _Proof(topic.client, unix_s, seen.at - age_s, timestamp_ms)
        return self._proof


def _read_figure(slug: str, state: EntityPayload, device: _Device, seen: Observation) -> None:
    seen.source = Source.MQTT
    confidence = state.confidence if device.is_later else None
    if slug == "breathing_rate":
        seen.breathing = estimate(state.bpm, MAX_BREATHING_BPM, confidence)
    elif slug == "heart_rate":
        seen.heart_rate = estimate(state.bpm, MAX_HEART_BPM, confidence)
    elif slug == "rssi":
        seen.rssi = signal_strength(state.dbm)
    elif slug == "presence_score":
        device.confidence = fraction(state.score_pct / 100) if state.score_pct else None
    elif slug == "motion_level" and state.level_pct is not None:
        device.moving = state.level_pct > 0


def _set_presence(seen: Observation, device: _Device) -> None:
    if device.present is not None and device.available is not False:
        seen.source, seen.present = Source.MQTT, device.present
        seen.motion = device.moving if device.is_later else None
        seen.confidence = device.confidence if device.present else None
