"""What a SensingClient yields."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from ruview_actors.model.nodes import SIMULATOR, NodeId
from ruview_actors.model.readings import Person
from ruview_actors.sensing.observations import Estimate, Observation
from ruview_actors.sensing.wire.skeletons import read_persons
from ruview_actors.sensing.wire.values import Malformed


class ReadingMessage(Struct, frozen=True, kw_only=True):
    """One new packet of one node. None means that the packet does not say."""

    node_id: str
    timestamp_ms: int  # Unix time
    simulated: bool
    source: str  # edge, radar or csi
    present: bool | None
    n_persons: int | None
    confidence: float | None
    motion: bool | None
    breathing_rate_bpm: float | None
    heartrate_bpm: float | None
    fall_detected: bool | None
    rssi: float | None


class PoseMessage(Struct, frozen=True, kw_only=True):
    """The whole server's skeletons, from a packet in which this node sensed someone."""

    node_id: str
    timestamp_ms: int
    simulated: bool
    persons: tuple[Person, ...]


class LinkMessage(Struct, frozen=True, kw_only=True):
    """The connection was made or lost. While it is lost, nothing is known."""

    connected: bool
    reason: str | None


Message = ReadingMessage | PoseMessage | LinkMessage


def messages_of(seen: Observation, server: str) -> Iterator[Message]:
    node_id = str(NodeId(server, seen.node))
    simulated = seen.node == SIMULATOR
    # Upstream holds its last rates and head count in an empty room.
    empty = seen.present is False

    def rate(estimate: Estimate | None) -> float | None:
        return None if empty or estimate is None else estimate.bpm

    if seen.source:
        yield ReadingMessage(
            node_id=node_id,
            timestamp_ms=seen.timestamp_ms,
            simulated=simulated,
            source=seen.source.value,
            present=seen.present,
            n_persons=0 if empty else seen.n_persons or None,
            confidence=seen.confidence,
            motion=seen.motion,
            breathing_rate_bpm=rate(seen.breathing),
            heartrate_bpm=rate(seen.heart_rate),
            fall_detected=seen.fall,
            rssi=seen.rssi,
        )
    if seen.skeletons and seen.skeletons.present and not empty:
        with suppress(Malformed):
            if persons := read_persons(seen.skeletons):
                yield PoseMessage(
                    node_id=node_id,
                    timestamp_ms=seen.timestamp_ms,
                    simulated=simulated,
                    persons=persons,
                )
