"""The message from a link to a node's ingest actor."""

from msgspec import Raw, Struct

from ruview_actors.model.readings import Device, Listing, Primitive, PrimitiveState, Scan, Source


class Estimate(Struct, frozen=True, gc=False):
    bpm: float | None
    confidence: float | None = None
    reason: str | None = None  # why `bpm` is None
    abstention: str | None = None  # the server's own reason for withholding it


class Skeletons(Struct, frozen=True, gc=False):
    """A server's poses, left undecoded because most frames under load are superseded."""

    persons: Raw
    present: bool  # the frame's own word, which is only the sender's
    confidence: float | None
    private: bool = False
    model_loaded: bool = False


class Observation(Struct, kw_only=True, gc=False):
    """What one message says of one node. None means that it does not say."""

    node: str  # upstream's id, without our server prefix
    at: float  # trio.current_time() of the data, which may precede its arrival
    timestamp_ms: int
    source: Source | None = None  # None: this is no sign of life
    present: bool | None = None
    n_persons: int | None = None
    confidence: float | None = None
    motion: bool | None = None
    breathing: Estimate | None = None
    heart_rate: Estimate | None = None
    fall: bool | None = None
    fell_s: float | None = None  # by the server's clock, on which all who hear it agree
    motion_energy: float | None = None
    presence_score: float | None = None
    rssi: float | None = None
    skeletons: Skeletons | None = None
    scan: Scan | None = None
    primitives: dict[Primitive, PrimitiveState | None] | None = None  # None withdraws one
    listing: Listing | None = None
    device: Device | None = None
    same_packet: bool = False  # it only adds the verdict that the last one lacked
    free_id: bool = False  # `node` is any text that a BFLD source chose
