"""What happened in the home, as immutable records."""

import os
from datetime import tzinfo
from typing import Any

from msgspec import UNSET, Struct, UnsetType, structs

from ruview_actors.history.clock import local_time
from ruview_actors.settings.recording import EventKind

# Flagged packets this close together are one fall.
BURST_GAP_MS = 10_000
# A flag that sticks must not hide later falls inside one that was acknowledged.
MAX_BURST_MS = 300_000

MAX_NOTE_LENGTH = 500
STAY, SILENCE = "stay", "silence"  # the topics of arrived and left, node_silent and node_back

Granted = frozenset[str] | None  # the nodes that a caller may hear of; None is all of them


class Event(Struct, frozen=True, kw_only=True, gc=False):
    """It holds no biometric figure, so the `events` scope is all that it needs."""

    event_id: str
    kind: EventKind
    node_id: str | None
    room: str | None
    timestamp_ms: int
    time: str | UnsetType = UNSET  # in the home's time zone; added when it is read
    simulated: bool
    acknowledged: bool = False
    cursor: str | UnsetType = UNSET  # absent until it is stored
    acknowledged_by: str | UnsetType = UNSET
    acknowledged_ms: int | UnsetType = UNSET
    note: str | UnsetType = UNSET
    flagged_until_ms: int | UnsetType = UNSET
    movement_resumed: bool | UnsetType | None = UNSET  # None: the node has not said
    movement_resumed_ms: int | UnsetType = UNSET
    after_gap: bool | UnsetType = UNSET  # it happened unseen, some time before `timestamp_ms`
    upstream: str | UnsetType = UNSET
    primitive: str | UnsetType = UNSET
    active: bool | UnsetType = UNSET

    @classmethod
    def new(cls, **fields: Any) -> "Event":
        # Named before it is stored, so that an alert can go out while the disk is full.
        return cls(event_id=f"ev_{os.urandom(8).hex()}", **fields)

    @property
    def is_open(self) -> bool:
        return self.kind is EventKind.FALL and not self.acknowledged

    @property
    def is_stored(self) -> bool:
        return self.cursor is not UNSET

    def dated(self, zone: tzinfo) -> "Event":
        return structs.replace(self, time=local_time(self.timestamp_ms, zone))

    def describe(self) -> str:
        """One line for a person."""
        place = f"{self.room} (node {self.node_id})"
        if self.room == self.node_id:
            place = f"node {self.node_id}"
        match self.kind:
            case EventKind.FALL:
                after = {True: "; movement resumed", False: "; no movement seen since"}
                return f"Possible fall: {place}{after.get(self.movement_resumed, '')}"  # type: ignore[arg-type]
            case EventKind.PRIMITIVE:
                return f"{self.primitive} {'began' if self.active else 'ended'}: {place}"
        return f"{_PHRASES[self.kind]}: {self.upstream or place}"


_PHRASES = {
    EventKind.ARRIVED: "Someone arrived",
    EventKind.LEFT: "Everyone left",
    EventKind.NODE_SILENT: "Sensor silent",
    EventKind.NODE_BACK: "Sensor back",
    EventKind.UPSTREAM_LOST: "Link lost",
    EventKind.UPSTREAM_BACK: "Link back",
}


class Subject(Struct, frozen=True, omit_defaults=True, gc=False):
    """The nodes that an event was derived from or, for a link, the server that it carries."""

    nodes: tuple[str, ...] = ()
    server: str = ""

    def is_visible(self, granted: Granted) -> bool:
        if granted is None:
            return True
        return granted.issuperset(self.nodes) if self.nodes else self.concerns(granted)

    def concerns(self, node_ids: frozenset[str]) -> bool:
        if self.nodes:
            return not node_ids.isdisjoint(self.nodes)
        return any(node_id.rpartition(".")[0] == self.server for node_id in node_ids)


class Observation(Struct, frozen=True, gc=False):
    """A fall, or the claim that a topic of a subject is now on or off.

    A claim is stored only if it differs from the last stored one, and a topic starts off. So a
    restart, a retry or a second process can repeat a claim and make no second event. A fall
    that is not `on` is later word on one, and so cannot bring it back after a purge.
    """

    event: Event
    subject: Subject
    topic: str
    on: bool
