"""The messages of a sensing server's WebSocket, in both generations. Other keys are skipped."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct, UnsetType

from ruview_actors.sensing.wire.bfld import ScanMessage
from ruview_actors.sensing.wire.values import (
    HeadCount,
    Malformed,
    NodeNumber,
    PrivacyMark,
    decode,
    decoder_of,
)

MAX_MESSAGE_BYTES = 1 << 20
_NO_PERSONS = Raw(b"[]")

# Floats, as "never" is 2^64-1, which JavaScript and jq write out rounded.
Age = Annotated[float, Meta(ge=-1e30, le=1e30)]
UnixTime = Annotated[float, Meta(ge=-1e30, le=1e30)]


class Classification(Struct, gc=False):
    presence: bool
    motion_level: str = ""
    confidence: float | None = None


class Inference(Struct, gc=False):
    classification: str = ""
    confidence: float | None = None
    age_ms: Age | None = None


class NodeInfo(Struct, gc=False):
    node_id: NodeNumber
    rssi_dbm: float | None = None
    subcarrier_count: int = 0
    node_inference: Inference | None = None
    sequence: int | None = None  # of its last packet; from the Python server only


class Features(Struct, gc=False):
    variance: float | None = None
    motion_band_power: float | None = None
    spectral_power: float | None = None


class NodeFeatures(Struct, gc=False):
    node_id: NodeNumber
    classification: Classification
    last_seen_ms: Age = 0
    features: Features | None = None
    rssi_dbm: float | None = None


class VitalSigns(Struct, gc=False):
    breathing_rate_bpm: float | None = None
    heart_rate_bpm: float | None = None
    breathing_confidence: float | None = None
    heartbeat_confidence: float | None = None


class SensingUpdate(Struct, tag="sensing_update", gc=False):
    source: str
    classification: Classification
    tick: int | None = None  # the Python server sends none
    timestamp: UnixTime | None = None
    nodes: tuple[NodeInfo, ...] = ()
    node_features: tuple[NodeFeatures, ...] | None = None
    vital_signs: VitalSigns | None = None
    estimated_persons: HeadCount | None = None
    room_inference: Inference | None = None  # if sent, `classification` is a vote among nodes
    persons: Raw = _NO_PERSONS
    privacy_class: PrivacyMark = None

    def __post_init__(self) -> None:
        if self.tick is None and self.timestamp is None:
            raise ValueError("nothing tells it from a repeat")


class NodeVitals(Struct, kw_only=True, gc=False):
    node_id: NodeNumber
    breathing_rate_bpm: float | None = None
    heartrate_bpm: float | None = None
    n_persons: HeadCount | None = None
    person_count_valid: bool | None = None
    motion_energy: float | None = None
    presence_score: float | None = None


class EdgeVitals(NodeVitals, tag="edge_vitals", kw_only=True):
    presence: bool
    motion: bool | None = None
    fall_detected: bool | None = None
    rssi: float | None = None
    numeric_vitals_authorized: bool | None = None
    abstention_reason: str | UnsetType | None = msgspec.UNSET

    @property
    def is_voted(self) -> bool:
        """Whether presence, motion and the head count are a vote among all the server's nodes."""
        return (
            self.numeric_vitals_authorized is not None
            or self.abstention_reason is not msgspec.UNSET
        )


class Radar(Struct, gc=False):
    targets: HeadCount = 0
    type: int | None = None


class FusedVitals(NodeVitals, tag="edge_fused_vitals", kw_only=True):
    fusion_confidence: float | None = None
    mmwave: Radar | None = None


class PoseList(Struct, gc=False):
    persons: Raw = _NO_PERSONS
    privacy_class: PrivacyMark = None


class PoseMetadata(Struct, gc=False):
    source: str = ""
    tick: int | None = None


class PosePayload(Struct, gc=False):
    pose: PoseList
    activity: str = ""
    confidence: float | None = None
    pose_source: str = ""
    metadata: PoseMetadata = msgspec.field(default_factory=PoseMetadata)
    privacy_class: PrivacyMark = None


class PoseData(Struct, tag="pose_data", gc=False):
    payload: PosePayload
    timestamp: UnixTime | None = None
    privacy_class: PrivacyMark = None


class BfldUpdate(ScanMessage, tag="bfld_update", kw_only=True):
    node_id: str


class BareFall(Struct, gc=False):
    """All that is kept of an edge_vitals that flags a fall but is otherwise malformed."""

    node_id: NodeNumber
    fall_detected: bool


class _Envelope(Struct, gc=False):
    type: str | None = None


_Tagged = SensingUpdate | EdgeVitals | FusedVitals | PoseData | BfldUpdate
Frame = _Tagged | BareFall

_KINDS = {"sensing_update", "edge_vitals", "edge_fused_vitals", "pose_data", "bfld_update"}
_frames: msgspec.json.Decoder[_Tagged] = decoder_of(_Tagged)
_falls: msgspec.json.Decoder[BareFall] = decoder_of(BareFall)
_envelopes = msgspec.json.Decoder(_Envelope)


def decode_frame(message: bytes | str) -> Frame | None:
    """None for a kind of message that we do not use. Raises Malformed."""
    try:
        return decode(_frames, message)
    except Malformed:
        kind = decode(_envelopes, message).type
        if kind == "edge_vitals" and (fall := decode(_falls, message)).fall_detected:
            return fall
        if kind in _KINDS:
            raise
        return None
