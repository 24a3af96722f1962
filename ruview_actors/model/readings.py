"""What is known about a node, as immutable records."""

from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from ruview_actors.model.nodes import NodeId

MIN_FRESH_S = 1.0
MAX_FRESH_S = 15.0
MAX_WINDOW_S = 600
ROUND_S = 1.2  # every live node reports within this
# The `server` of its sensors, which no RuView server can be named.
HOME_ASSISTANT = "Home Assistant"


class Source(StrEnum):
    """The kinds of data that a node can send."""

    EDGE = "edge"  # the firmware's own estimates
    RADAR = "radar"  # the same, fused with a mmWave radar
    CSI = "csi"  # the server's estimates from the raw signal
    MQTT = "mqtt"
    BFLD = "bfld"
    HOME_ASSISTANT = "home_assistant"


class Reading(Struct, frozen=True, kw_only=True, gc=False):
    at: float  # trio.current_time() when it arrived
    timestamp_ms: int  # Unix time
    fresh_for_s: float  # the default `max_age_ms`, from its usual interval

    def is_fresh(self, now: float) -> bool:
        return now - self.at <= self.fresh_for_s


class Presence(Reading, frozen=True, kw_only=True):
    present: bool
    n_persons: int | None
    confidence: float | None
    motion: bool | None
    sources: tuple[Source, ...] = ()  # the fresh ones; this is the word of the first


class Detail(Reading, frozen=True, kw_only=True):
    """Figures that only a node's firmware reports."""

    fall_detected: bool | None
    motion_energy: float | None
    presence_score: float | None


class Signal(Reading, frozen=True, kw_only=True):
    rssi: float


class Window(Struct, frozen=True, gc=False):
    """Samples of a rate over the last MAX_WINDOW_S, oldest first."""

    times: Sequence[float] = ()
    values: Sequence[float] = ()


class Rate(Reading, frozen=True, kw_only=True):
    bpm: float | None
    confidence: float | None
    reason: str | None  # why `bpm` is null
    abstention: str | None = None  # the server's own reason for withholding it
    window: Window = Window()


class Scan(Reading, frozen=True, kw_only=True):
    """One BFLD event."""

    identity_risk_score: float | None
    privacy_class: int
    class_inferred: bool
    n_frames: int  # 0 until ingest has counted it, unless the source does
    presence: bool | None
    motion: float | None
    person_count: int | None
    confidence: float | None
    zone_activity: str | None


class Primitive(StrEnum):
    SOMEONE_SLEEPING = "someone_sleeping"
    POSSIBLE_DISTRESS = "possible_distress"
    ROOM_ACTIVE = "room_active"
    ELDERLY_INACTIVITY_ANOMALY = "elderly_inactivity_anomaly"
    NO_MOVEMENT = "no_movement"
    FALL_RISK_ELEVATED = "fall_risk_elevated"
    MEETING_IN_PROGRESS = "meeting_in_progress"
    BATHROOM_OCCUPIED = "bathroom_occupied"
    BED_EXIT = "bed_exit"
    MULTI_ROOM_TRANSITION = "multi_room_transition"

    @classmethod
    def _missing_(cls, value: object) -> "Primitive | None":
        return PRIMITIVE_SPELLINGS.get(str(value))


# Upstream's Python client spells two of them its own way.
PRIMITIVE_SPELLINGS = {primitive.value: primitive for primitive in Primitive} | {
    "elderly_inactivity": Primitive.ELDERLY_INACTIVITY_ANOMALY,
    "no_movement_safety": Primitive.NO_MOVEMENT,
}


class PrimitiveState(Struct, frozen=True, gc=False):
    active: bool | None  # None: unavailable, for the reason in `explanation`
    explanation: str  # never holds a biometric figure
    source: str = "derived"
    score: float | None = None
    event_id: str | None = None  # of the fall that makes it active


class Keypoint(Struct, frozen=True, gc=False):
    name: str
    x: float
    y: float
    z: float | None
    confidence: float | None


class Person(Struct, frozen=True, gc=False):
    id: int
    confidence: float | None
    keypoints: tuple[Keypoint, ...]
    origin: str


class Poses(Reading, frozen=True, kw_only=True):
    """Skeletons, which upstream reports for a whole server."""

    server: str
    simulator: bool
    node_id: str  # the node whose packet caused this frame
    persons: tuple[Person, ...]
    confidence: float | None


class Listing(Struct, frozen=True, gc=False):
    """A node's row in its server's /api/v1/nodes."""

    polled_at: float
    active: bool
    last_packet_at: float | None
    rssi: float | None
    n_persons: int | None


class Device(Struct, frozen=True, gc=False):
    """What MQTT or Home Assistant says of a node besides its readings."""

    available: bool | None  # upstream sets no last will, so True proves nothing
    entity_ids: dict[str, str] = {}  # upstream's slug -> Home Assistant's id, from discovery


class Node(Struct, frozen=True, kw_only=True):
    node_id: str
    server: str
    simulator: bool = False  # upstream's simulator: it feeds no room, history or alert
    heard: Reading | None = None  # the newest data of any kind
    presence: Presence | None = None
    verdicts: tuple[Presence, ...] = ()  # the last of each source, which `presence` is made from
    breathing: Rate | None = None
    heart_rate: Rate | None = None
    last_fall: Reading | None = None  # replaced by each flagged packet, and never cleared
    published: dict[Primitive, tuple[PrimitiveState, float]] = {}  # by RuView, and when
    bfld: Scan | None = None
    detail: Detail | None = None
    signal: Signal | None = None
    sources: tuple[Source, ...] = ()  # every kind that it has sent
    interval_s: float | None = None  # the recent mean time between its packets
    listing: Listing | None = None
    device: Device | None = None

    @classmethod
    def unheard(cls, node_id: str) -> "Node":
        parts = NodeId.parse(node_id)
        return cls(node_id=node_id, server=parts.server, simulator=parts.is_simulator)


class LinkState(StrEnum):
    CONNECTING = "connecting"  # never yet connected
    CONNECTED = "connected"
    RECONNECTING = "reconnecting"


class Upstream(Struct, frozen=True, kw_only=True):
    """A sensing server, an MQTT broker or Home Assistant, and the state of our link to it."""

    kind: str  # "server", "broker" or "home_assistant"
    name: str
    address: str  # without credentials
    server: str  # whose nodes it carries
    state: LinkState = LinkState.CONNECTING
    last_error: str | None = None
    optional: bool = False
    source: str | None = None  # what a server says that it senses with; never an SSID
    privacy_class: int | None = None  # the server's own
