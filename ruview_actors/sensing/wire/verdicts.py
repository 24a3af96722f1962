"""What the fields of a frame say of one node, once it is known whose they are."""

from ruview_actors.model.readings import Source
from ruview_actors.sensing.observations import Estimate, Observation
from ruview_actors.sensing.wire.frames import (
    Classification,
    EdgeVitals,
    FusedVitals,
    NodeFeatures,
    NodeInfo,
    NodeVitals,
    SensingUpdate,
)
from ruview_actors.sensing.wire.values import (
    MAX_BREATHING_BPM,
    MAX_HEART_BPM,
    WITHHELD,
    estimate,
    fraction,
    signal_strength,
)

_MOTION = {"absent": False, "present_still": False, "present_moving": True, "active": True}
# The server says `offline` after this long without a packet.
LIVE_MS = 5000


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
        seen.confidence = fraction(info.node_inference.confidence)
    elif owns_top and frame.room_inference is None:
        seen.confidence = fraction(frame.classification.confidence)
    if owns_top:
        set_rates(seen, frame)


def set_verdict(seen: Observation, verdict: Classification, n_persons: int | None) -> None:
    seen.present = verdict.presence
    seen.motion = _MOTION.get(verdict.motion_level)
    seen.n_persons = n_persons or None


def set_rates(seen: Observation, frame: SensingUpdate, *, confident: bool = True) -> None:
    """Confidences beside a copy of edge rates are a constant, so they are left out."""
    if (signs := frame.vital_signs) is None:
        seen.breathing = seen.heart_rate = WITHHELD
        return
    seen.breathing = estimate(
        signs.breathing_rate_bpm,
        MAX_BREATHING_BPM,
        signs.breathing_confidence if confident else None,
    )
    seen.heart_rate = estimate(
        signs.heart_rate_bpm, MAX_HEART_BPM, signs.heartbeat_confidence if confident else None
    )


def _firmware(
    frame: NodeVitals, source: Source, confidence: float | None, now: float, wall_ms: int
) -> Observation:
    def rate(bpm: float | None, ceiling: float) -> Estimate:
        return WITHHELD if bpm is None else estimate(bpm, ceiling, confidence)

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
    seen = _firmware(frame, Source.EDGE, None, now, wall_ms)
    seen.present, seen.motion, seen.fall = frame.presence, frame.motion, frame.fall_detected
    seen.rssi = signal_strength(frame.rssi)
    return seen


def read_radar(frame: FusedVitals, now: float, wall_ms: int) -> Observation:
    percent = frame.fusion_confidence
    seen = _firmware(frame, Source.RADAR, fraction(percent and percent / 100), now, wall_ms)
    # It has no presence flag, and firmware counts people in rooms that it calls empty.
    if frame.mmwave and (frame.mmwave.targets or frame.n_persons == 0):
        seen.present = frame.mmwave.targets > 0
    return seen
