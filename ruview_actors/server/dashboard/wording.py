"""The household's judgments, in words for a relative. They never say that all is well."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal

from msgspec import Struct

from ruview_actors.household.snapshot import HomeView, NodeView, Occupancy, RoomStatus
from ruview_actors.model.events import Event, EventKind, Fault
from ruview_actors.model.readings import Primitive
from ruview_actors.model.text import first_of
from ruview_actors.model.times import spoken_time
from ruview_actors.settings.sensors import SensorKind
from ruview_actors.tools.primitives import Active

Tone = Literal["alarm", "doubt", "present", "plain", "paused", "simulated"]


class Headline(Struct, frozen=True):
    tone: Tone
    title: str
    detail: str


class Chip(Struct, frozen=True):
    tone: Tone
    text: str


PAUSED = Headline("paused", "Sensing is paused", "Nothing about the home is shown.")

_CONCERNS = {
    Primitive.POSSIBLE_DISTRESS: Chip("doubt", "Possible distress"),
    Primitive.NO_MOVEMENT: Chip("doubt", "No movement for a long time"),
    Primitive.ELDERLY_INACTIVITY_ANOMALY: Chip("doubt", "Unusually still"),
}
_DOINGS = _CONCERNS | {
    Primitive.SOMEONE_SLEEPING: Chip("plain", "Asleep"),
    Primitive.ROOM_ACTIVE: Chip("plain", "Moving about"),
    Primitive.MEETING_IN_PROGRESS: Chip("plain", "Has company"),
    Primitive.BED_EXIT: Chip("plain", "No longer sensed in bed"),
    Primitive.MULTI_ROOM_TRANSITION: Chip("plain", "Just came in"),
    Primitive.FALL_RISK_ELEVATED: Chip("plain", "Raised fall risk"),
}
_FAULTS = {
    Fault.FALL_FLAG_STUCK: "Fall sensing is stuck",
    Fault.NEVER_QUIET: "A sensor always reports movement",
}
_ALARMS = {
    EventKind.FALL: "Someone may have fallen",
    EventKind.INACTIVITY: "No sign of life for too long",
    EventKind.RULE: "Something needs checking",
}


def blocked(problem: str) -> Headline:
    return Headline("doubt", "Nothing can be shown", f"The home's settings are broken: {problem}.")


def place(room: str, node_ids: Sequence[str]) -> str:
    """A node with no room and no name comes as a room that is called by its id."""
    return f"Sensor {room}" if list(node_ids) == [room] and any(map(str.isdigit, room)) else room


def device(views: Sequence[NodeView | None]) -> str | None:
    """None if any of them senses presence, or is silent."""
    if not all(view and not view.senses_presence and view.is_on is not None for view in views):
        return None
    doors = [view.is_on for view in views if view and view.kind is SensorKind.DOOR]
    return ("Open" if any(doors) else "Closed") if doors else "Ready"


def chips(room: RoomStatus, active: Sequence[Active], *, simulated: bool) -> list[Chip]:
    found = [
        Chip("simulated", "Simulated") if simulated else None,
        Chip("doubt", "Only some of its sensors are shown") if room.partial else None,
        *(Chip("doubt", _FAULTS.get(fault, "Sensor fault")) for fault in room.faults.values()),
        *(
            Chip("alarm", "Recent fall") if state.event_id else _DOINGS.get(state.primitive)
            for state in active
        ),
    ]
    return list(dict.fromkeys(filter(None, found)))


def headline(
    *,
    incidents: Sequence[Event],
    unlisted: Sequence[bool],
    rooms: Sequence[tuple[str, Occupancy, Sequence[Chip]]],
    home: HomeView,
    only_simulator: bool,
    away: bool,
    zone: tzinfo,
) -> Headline:
    """`unlisted`: of each fall that may or may not be open, whether it is recent."""
    occupied, unknown = (
        first_of([name for name, state, _ in rooms if state is wanted], 4)
        for wanted in (Occupancy.OCCUPIED, Occupancy.UNKNOWN)
    )
    sentences = [occupied and f"Occupied now: {occupied}.", unknown and f"Unknown: {unknown}."]
    if home.last_seen and not occupied:
        room, time = home.last_seen.room, spoken_time(home.last_seen.timestamp_ms, zone)
        sentences.insert(
            0, f"Last seen: {place(room, [room]) if room.isdecimal() else room}, {time}."
        )
    where = " ".join(filter(None, sentences))
    kinds = {event.kind for event in incidents} | ({EventKind.FALL} if any(unlisted) else set())
    if alarm := next((title for kind, title in _ALARMS.items() if kind in kinds), None):
        return Headline("alarm", alarm, where)
    if unlisted:
        return Headline("alarm", "Cannot tell whether anyone checked on a fall", where)
    if only_simulator:
        return Headline("doubt", "No real sensor is reporting", "What follows is made up.")
    for name, _, found in rooms:
        if concern := next((chip for chip in found if chip in _CONCERNS.values()), None):
            return Headline("doubt", f"{concern.text}: {name}", where)
    if home.state is Occupancy.OCCUPIED:
        return Headline("present", "Someone is home", where)
    if not rooms:
        return Headline("doubt", "Nothing is known", "No sensor that you may see has reported.")
    if home.state is Occupancy.UNKNOWN:
        return Headline("doubt", "Cannot tell who is home", where)
    if away:
        return Headline("plain", "Marked as away", where)
    if home.out:
        return Headline("plain", "Probably out", f"An outside door was the last sign. {where}")
    return Headline("plain", "No one is sensed", f"{where} They may be out or very still.".strip())
