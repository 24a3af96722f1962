"""What is known about a node, as immutable records."""

from enum import StrEnum

from msgspec import Struct

MIN_FRESH_S = 1.0
MAX_FRESH_S = 15.0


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


class Rate(Reading, frozen=True, kw_only=True):
    bpm: float | None
    confidence: float | None
    reason: str | None  # why `bpm` is null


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


class PrimitiveState(Struct, frozen=True, gc=False):
    active: bool | None  # None: unavailable, for the reason in `explanation`
    explanation: str  # never holds a biometric figure
    source: str = "derived"
    score: float | None = None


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


class Node(Struct, frozen=True, kw_only=True):
    node_id: str
    server: str
    simulator: bool = False  # upstream's simulator: it feeds no room, history or alert
    heard: Reading | None = None  # the newest data of any kind
    presence: Presence | None = None
    breathing: Rate | None = None
    heart_rate: Rate | None = None
    last_fall: Reading | None = None  # replaced by each flagged packet, and never cleared
    primitives: dict[Primitive, PrimitiveState] = {}  # the same object until a state changes


class LinkState(StrEnum):
    CONNECTING = "connecting"  # never yet connected
    CONNECTED = "connected"
    RECONNECTING = "reconnecting"


class Upstream(Struct, frozen=True, kw_only=True):
    """A sensing server or an MQTT broker, and the state of our link to it."""

    kind: str  # "server" or "broker"
    name: str
    address: str  # without credentials
    server: str  # whose nodes it carries
    state: LinkState = LinkState.CONNECTING
    last_error: str | None = None
    optional: bool = False
