"""What the fields of a frame say of one node, once it is known whose they are."""

from ruview_actors.model.readings import Source
from ruview_actors.sensing.observations import Estimate, Observation
from ruview_actors.sensing.wire.frames import (
    Classification,
    EdgeVitals,
    FusedVitals,
    Inference,
    NodeFeatures,
    NodeInfo,
    NodeVitals,
    SensingUpdate,
)
from ruview_actors.sensing.wire.values import (
    LEARNING_EMPTY_ROOM,
    MAX_BREATHING_BPM,
    MAX_HEART_BPM,
    NO_ESTIMATE,
    SIGNAL_STRENGTH_ONLY,
    WITHHELD,
    estimate,
    fraction,
    signal_strength,
    source_label,
    withheld,
)

_MOTION = {"absent": False, "present_still": False, "present_moving": True, "active": True}
# The server says `offline` after this long without a packet.
LIVE_MS = 5000
_COUNTING_RADAR = 2  # the LD2410. The MR60BHA2 leaves `targets` at 0 with a person in view.


def last_sent_edge(entry: NodeFeatures, info: NodeInfo | None) -> bool:
    """For an edge packet the server copies one figure, the motion energy, into three features."""
    features = entry.features
    return (
        features is not None
        and features.variance is not None
        and features.variance == features.motion_band_power == features.spectral_power
        and not (info and info.subcarrier_count and entry.last_seen_ms == 0)
    )


def own_count(frame: SensingUpdate, own: NodeFeatures) -> int | None:
    """The head count is pooled, so it is a node's own only if no other can have added to it."""
    if (frame.estimated_persons or 0) > 1:
        for entry in frame.node_features or ():
            live = entry is not own and entry.last_seen_ms <= 2 * LIVE_MS
            if live and (entry.classification.presence or last_sent_edge(entry, None)):
                return None
    return frame.estimated_persons


def set_csi(
    seen: Observation,
    frame: SensingUpdate,
    entry: NodeFeatures,
    info: NodeInfo | None,
    owns_top: bool,
) -> None:
    seen.source = Source.CSI
    set_verdict(seen, entry.classification, own_count(frame, entry))
    # The confidence in `entry` is a person-count score.
    if info and info.node_inference:
        set_inference(seen, info.node_inference)
    elif owns_top and frame.room_inference is None:
        seen.confidence = fraction(frame.classification.confidence)
    if owns_top:
        set_rates(seen, frame)


def set_verdict(seen: Observation, verdict: Classification, n_persons: int | None) -> None:
    seen.present = verdict.presence
    seen.motion = _MOTION.get(verdict.motion_level)
    seen.n_persons = n_persons or None


def set_inference(seen: Observation, inference: Inference) -> None:
    """The newer server's word on one node, which no vote has touched."""
    if (level := inference.classification) in _MOTION:
        seen.present, seen.motion = level != "absent", _MOTION[level]
    seen.confidence = fraction(inference.confidence)


def set_rates(seen: Observation, frame: SensingUpdate, *, confident: bool = True) -> None:
    """Confidences beside a copy of edge rates are a constant, so they are left out."""
    if (signs := frame.vital_signs) is None:
        # The Python server estimates none.
        seen.breathing = seen.heart_rate = NO_ESTIMATE if frame.tick is None else WITHHELD
    else:
        seen.breathing = estimate(
            signs.breathing_rate_bpm,
            MAX_BREATHING_BPM,
            signs.breathing_confidence if confident else None,
        )
        seen.heart_rate = estimate(
            signs.heart_rate_bpm, MAX_HEART_BPM, signs.heartbeat_confidence if confident else None
        )
    if frame.source != "esp32" and source_label(frame.source) == "wifi":
        seen.heart_rate = SIGNAL_STRENGTH_ONLY


def _firmware(
    frame: NodeVitals,
    source: Source,
    confidence: float | None,
    now: float,
    wall_ms: int,
    abstention: str | None = None,
) -> Observation:
    def rate(bpm: float | None, ceiling: float) -> Estimate:
        return withheld(abstention) if bpm is None else estimate(bpm, ceiling, confidence)

    return Observation(
        node=str(frame.node_id),
        at=now,
        timestamp_ms=wall_ms,
        source=source,
        n_persons=None if frame.person_count_valid is False else frame.n_persons,
        confidence=confidence,
        breathing=rate(frame.breathing_rate_bpm, MAX_BREATHING_BPM),
        heart_rate=rate(frame.heartrate_bpm, MAX_HEART_BPM),
        motion_energy=frame.motion_energy,
        presence_score=frame.presence_score,
    )


def read_edge(frame: EdgeVitals, now: float, wall_ms: int) -> Observation:
    abstention = frame.abstention_reason or None
    seen = _firmware(frame, Source.EDGE, None, now, wall_ms, abstention)
    seen.fall, seen.rssi = frame.fall_detected, signal_strength(frame.rssi)
    if not frame.is_voted:  # or else the update that follows has the node's own verdict
        seen.present, seen.motion = frame.presence, frame.motion
    if abstention == LEARNING_EMPTY_ROOM:
        seen.fall, seen.motion_energy, seen.presence_score = seen.fall or None, None, None
    return seen


def read_radar(frame: FusedVitals, now: float, wall_ms: int) -> Observation:
    percent = frame.fusion_confidence
    seen = _firmware(frame, Source.RADAR, fraction(percent and percent / 100), now, wall_ms)
    # It has no presence flag, and firmware counts people in rooms that it calls empty.
    radar = frame.mmwave
    if radar and (radar.targets or (radar.type == _COUNTING_RADAR and frame.n_persons == 0)):
        seen.present = radar.targets > 0
    return seen
