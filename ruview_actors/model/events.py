"""What happened in the home: the one record that is published, stored, listed and alerted."""

from datetime import tzinfo
from enum import StrEnum

from msgspec import UNSET, Struct, UnsetType, structs

from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.times import local_time

MAX_NOTE_LENGTH = 500


class EventKind(StrEnum):
    FALL = "fall"
    INACTIVITY = "inactivity"
    RULE = "rule"
    ARRIVED = "arrived"
    LEFT = "left"
    NODE_SILENT = "node_silent"
    NODE_BACK = "node_back"
    SENSOR_FAULT = "sensor_fault"
    UPSTREAM_LOST = "upstream_lost"
    UPSTREAM_BACK = "upstream_back"
    PRIMITIVE = "primitive"
    PAUSED = "paused"
    RESUMED = "resumed"
    AWAY = "away"
    AWAY_ENDED = "away_ended"
    DRILL = "drill"


INCIDENTS = (EventKind.FALL, EventKind.INACTIVITY, EventKind.RULE)  # open until acknowledged


class Fault(StrEnum):
    FALL_FLAG_STUCK = "fall_flag_stuck"
    NEVER_QUIET = "never_quiet"
    RULE_BLIND = "rule_blind"  # its sensors are silent, so it cannot be judged


STAY, SILENCE = "stay", "silence"  # the topics of arrived and left, node_silent and node_back
PAUSE, ABSENCE = "pause", "away"  # those of the resident's switches

_TOPICS = {
    EventKind.ARRIVED: STAY,
    EventKind.LEFT: STAY,
    EventKind.NODE_SILENT: SILENCE,
    EventKind.NODE_BACK: SILENCE,
    EventKind.PAUSED: PAUSE,
    EventKind.RESUMED: PAUSE,
    EventKind.AWAY: ABSENCE,
    EventKind.AWAY_ENDED: ABSENCE,
}
_ENDINGS = (
    EventKind.LEFT,
    EventKind.NODE_BACK,
    EventKind.UPSTREAM_BACK,
    EventKind.RESUMED,
    EventKind.AWAY_ENDED,
)
_PHRASES = {
    EventKind.ARRIVED: "Someone arrived",
    EventKind.LEFT: "Someone is no longer sensed",  # they may be lying still, so not "left"
    EventKind.NODE_SILENT: "Sensor silent",
    EventKind.NODE_BACK: "Sensor back",
    EventKind.UPSTREAM_LOST: "Link lost",
    EventKind.UPSTREAM_BACK: "Link back",
    EventKind.INACTIVITY: "No sign of life",
    EventKind.PAUSED: "Sensing was paused",
    EventKind.RESUMED: "Sensing resumed",
    EventKind.DRILL: "A test of the alerts",
    EventKind.AWAY: "The resident is away",
    EventKind.AWAY_ENDED: "The resident is no longer marked as away",
}
_FAULTS = {
    Fault.FALL_FLAG_STUCK: "the fall flag is stuck on, so new falls cannot be told",
    Fault.NEVER_QUIET: "it has sensed movement for a whole day and night, as a fan or a bad "
    "calibration makes it do, so it counts as no sign of life",
    Fault.RULE_BLIND: "its sensors are silent",
}


class LastSeen(Struct, frozen=True, gc=False):
    room: str
    timestamp_ms: int


class Stay(Struct, frozen=True, gc=False):
    start_ms: int
    duration_s: int
    start: str | UnsetType = UNSET  # in the home's time zone; added when it is read


class Subject(Struct, frozen=True, omit_defaults=True, gc=False):
    """The nodes that an event was derived from or, for a link, the server that it carries."""

    nodes: tuple[str, ...] = ()
    server: str = ""
    shared: bool = False  # each of the nodes saw it for itself, as several do a fall
    home: bool = False  # it is of every node, later ones too

    def is_visible(self, granted: NodeFilter) -> bool:
        if self.nodes and not self.shared:
            return granted.covers(self.nodes)
        return self.concerns(granted)

    def concerns(self, nodes: NodeFilter) -> bool:
        if self.home:
            return self.shared or nodes.is_all
        return bool(nodes.among(self.nodes)) if self.nodes else nodes.touches(self.server)


class Event(Struct, frozen=True, kw_only=True, gc=False):
    """It holds no biometric figure, so the `events` scope is all that it needs."""

    event_id: str
    kind: EventKind
    node_id: str | None
    node_ids: tuple[str, ...] = ()  # those that it was derived from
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
    movement_resumed: bool | UnsetType | None = UNSET  # None: not known
    movement_resumed_ms: int | UnsetType = UNSET
    after_gap: bool | UnsetType = UNSET  # it happened unseen, some time before `timestamp_ms`
    last_seen: LastSeen | UnsetType = UNSET
    stay: Stay | UnsetType = UNSET  # the one that has ended
    upstream: str | UnsetType = UNSET
    server: str | UnsetType = UNSET
    primitive: str | UnsetType = UNSET
    fault: Fault | UnsetType = UNSET
    active: bool | UnsetType = UNSET
    rule: str | UnsetType = UNSET  # its name
    message: str | UnsetType = UNSET  # the household's own sentence for a person
    until_ms: int | UnsetType = UNSET  # when a pause or an absence ends by itself
    keep_falls: bool | UnsetType = UNSET

    @property
    def subject(self) -> Subject:
        if self.topic in (PAUSE, ABSENCE):
            return Subject(home=True, shared=self.topic == PAUSE)
        if self.kind in (EventKind.INACTIVITY, EventKind.RULE) and not self.node_ids:
            return Subject(home=True)
        shared = self.kind is EventKind.FALL and len(self.node_ids) > 1
        return Subject(self.node_ids, self.server or "", shared)

    @property
    def topic(self) -> str:
        """What it turns on or off for its subject. Every topic starts off."""
        if self.rule:
            return f"{self.fault or self.kind} {self.rule}"
        return self.primitive or self.upstream or self.fault or _TOPICS.get(self.kind, self.kind)

    @property
    def is_on(self) -> bool:
        return self.active is not False and self.kind not in _ENDINGS

    @property
    def is_incident(self) -> bool:
        return self.kind in INCIDENTS

    @property
    def is_open(self) -> bool:
        return self.is_incident and not self.acknowledged

    @property
    def is_stored(self) -> bool:
        return self.cursor is not UNSET

    def shown(self, zone: tzinfo, granted: NodeFilter = ALL_NODES) -> "Event":
        """With its local time, and naming only granted nodes. It must be visible to them."""
        event = structs.replace(self, time=local_time(self.timestamp_ms, zone))
        if stay := self.stay:
            stay = structs.replace(stay, start=local_time(stay.start_ms, zone))
            event = structs.replace(event, stay=stay)
        if granted.covers(self.node_ids):
            return event
        node_ids = tuple(granted.among(self.node_ids))
        return structs.replace(event, node_id=node_ids[0], node_ids=node_ids)

    def describe(self) -> str:
        """One line for a person."""
        if self.message:
            return self.message
        place = f"{self.room} (node {self.node_id})"
        if self.room == self.node_id:
            place = f"node {self.node_id}"
        place = self.rule or place
        match self.kind:
            case EventKind.RULE:
                return place
            case _ if self.topic in (PAUSE, ABSENCE, EventKind.INACTIVITY, EventKind.DRILL):
                return _PHRASES[self.kind]
            case EventKind.FALL:
                after = {True: "; movement resumed", False: "; no movement seen since"}
                return f"Possible fall: {place}{after.get(self.movement_resumed, '')}"  # type: ignore[arg-type]
            case EventKind.PRIMITIVE:
                return f"{self.primitive} {'began' if self.active else 'ended'}: {place}"
            case EventKind.SENSOR_FAULT if self.active and self.fault:
                return f"Sensor fault: {place}: {_FAULTS[self.fault]}"
            case EventKind.SENSOR_FAULT:
                return f"Sensor fault ended: {place}"
        return f"{_PHRASES[self.kind]}: {self.upstream or place}"
