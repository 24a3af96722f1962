"""What an alert says: plain sentences in local time, and fields for programs."""

from collections.abc import Sequence
from datetime import tzinfo
from enum import IntEnum
from typing import Any

import attrs
import msgspec

from ruview_actors.household.falls import event_id
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.readings import Primitive
from ruview_actors.model.times import local_time, now_ms, spoken_time, to_ms
from ruview_actors.settings.resolved import Settings


class Urgency(IntEnum):
    """Numbered as ntfy's priorities are."""

    LOW = 2
    USUAL = 3
    HIGH = 4
    URGENT = 5


@attrs.frozen(kw_only=True)
class Alert:
    title: str
    text: str
    urgency: Urgency
    fields: dict[str, Any]  # those of an event, and `repeat` and `stored`
    acknowledge_url: str | None = None
    closes: bool = False  # it takes back the alert that had the same id

    @property
    def event_id(self) -> str:
        return str(self.fields["event_id"])


_TITLES = {
    EventKind.FALL: "Possible fall",
    EventKind.INACTIVITY: "No sign of life",
    EventKind.DRILL: "Test alert",
    EventKind.PAUSED: "Sensing paused",
}
_SENTENCES = {
    EventKind.FALL: "Possible fall {place} at {time}.",
    EventKind.INACTIVITY: "No sign of life for longer than usual, as of {time}.",
    EventKind.RULE: "{rule}, as of {time}.",
    EventKind.ARRIVED: "Someone was sensed {place} at {time}.",
    EventKind.LEFT: "Nobody has been sensed {place} since {time}. They may be keeping still.",
    EventKind.NODE_SILENT: "{sensor} has been silent since {time}.",
    EventKind.NODE_BACK: "{sensor} is reporting again, since {time}.",
    EventKind.UPSTREAM_LOST: "The link to the {upstream} was lost at {time}.",
    EventKind.UPSTREAM_BACK: "The link to the {upstream} is back, since {time}.",
    EventKind.PAUSED: "Sensing was paused at {time}, until {until}. {falls}",
    EventKind.RESUMED: "Sensing resumed at {time}.",
    EventKind.AWAY: "Marked as away at {time}, so an empty home raises no alert.",
    EventKind.AWAY_ENDED: "No longer marked as away, since {time}.",
    EventKind.DRILL: "This is a drill: nothing has happened. A test of the alerts, sent at {time}.",
}
_PRIMITIVES = {
    Primitive.SOMEONE_SLEEPING: "Someone seems to be asleep {place}, as of {time}.",
    Primitive.POSSIBLE_DISTRESS: "Someone {place} may be in distress, as of {time}.",
    Primitive.ROOM_ACTIVE: "Someone was moving about {place} at {time}.",
    Primitive.ELDERLY_INACTIVITY_ANOMALY: "Someone {place} has been unusually still, as of {time}.",
    Primitive.NO_MOVEMENT: "No movement since {still_since}, last {place}.",
    Primitive.FALL_RISK_ELEVATED: "The risk of a fall is raised {place}, as of {time}.",
    Primitive.MEETING_IN_PROGRESS: "Several people are together {place}, as of {time}.",
    Primitive.BATHROOM_OCCUPIED: "Someone was {place} at {time}.",
    Primitive.BED_EXIT: "Someone may have got out of bed {place} at {time}.",
    Primitive.MULTI_ROOM_TRANSITION: "Someone came from another room and was {place} at {time}.",
}


def sentence(event: Event, settings: Settings) -> str:
    zone = settings.time_zone
    template = _PRIMITIVES[Primitive(event.primitive)] if event.primitive else None
    template = template or _SENTENCES.get(event.kind)
    if event.message or template is None:
        text = event.describe().rstrip(".") + "."
    else:
        still_ms = to_ms(settings.config.primitives.no_movement_after_s)
        text = template.format(
            place=place_of(event.node_id, event.room),
            sensor=sensor_name(event.node_id, event.room),
            time=spoken_time(event.timestamp_ms, zone),
            still_since=spoken_time(event.timestamp_ms - still_ms, zone),
            until=spoken_time(event.until_ms, zone) if event.until_ms else "someone resumes it",
            falls="Only falls will alert." if event.keep_falls else "Not even a fall will alert.",
            upstream=event.upstream,
            rule=event.rule,
        )
    if event.movement_resumed and event.movement_resumed_ms:
        return f"{text} Movement was seen again at {spoken_time(event.movement_resumed_ms, zone)}."
    return f"{text} No movement has been seen since." if event.movement_resumed is False else text


def place_of(node_id: str | None, room: str | None) -> str:
    return f"near sensor {node_id}" if room in (None, node_id) else f"in {room}"


def sensor_name(node_id: str | None, room: str | None) -> str:
    return f"Sensor {node_id}" + ("" if room in (None, node_id) else f" in {room}")


def first_word(event: Event, settings: Settings, *, escalated: bool = False) -> Alert:
    text = sentence(event, settings)
    if event.acknowledged:
        text += f" {_acknowledged(event, settings.time_zone)}"
    elif escalated:
        text += " Nobody has acknowledged it yet."
    urgency = Urgency.URGENT if event.is_open or event.kind is EventKind.DRILL else Urgency.USUAL
    title = event.rule or _TITLES.get(event.kind, "At home")
    return Alert(title=title, text=text, urgency=urgency, fields=_fields(event, settings))


def reminder(newest_first: Sequence[Event], settings: Settings) -> Alert:
    """One for all that are open. It is that of the newest, and names a few of the others."""
    newest, *others = newest_first
    message = first_word(newest, settings)
    text = f"Still unacknowledged. {message.text}"
    if others:
        text += f" Also open: {' '.join(sentence(event, settings) for event in others[:3])}"
        text += f" And {len(others) - 3} more." if len(others) > 3 else ""
    more = {"repeat": True, "open_event_ids": [event.event_id for event in newest_first]}
    return attrs.evolve(message, text=text, fields=message.fields | more)


def all_clear(event: Event, settings: Settings, still_open: int) -> Alert:
    """Its `kind` is its own, so that no program takes it for a second incident."""
    text = f"{_acknowledged(event, settings.time_zone)} The alert was: {sentence(event, settings)}"
    text += f" Still open: {still_open} more." if still_open else ""
    fields = _fields(event, settings) | {"kind": "acknowledged", "incident_kind": event.kind}
    return Alert(title="Acknowledged", text=text, urgency=Urgency.USUAL, fields=fields, closes=True)


def bulletin(
    kind: str, title: str, text: str, urgency: Urgency, zone: tzinfo, **more: object
) -> Alert:
    """A message that no stored event stands for."""
    now = now_ms()
    fields: dict[str, object] = {
        "event_id": event_id(f"{kind} {text} {now}"),
        "kind": kind,
        "node_id": None,
        "node_ids": [],
        "room": None,
        "timestamp_ms": now,
        "time": local_time(now, zone),
        "simulated": False,
        "acknowledged": False,
        "repeat": False,
        "stored": False,
    }
    return Alert(title=title, text=text, urgency=urgency, fields=fields | more)


def _acknowledged(event: Event, zone: tzinfo) -> str:
    when = spoken_time(event.acknowledged_ms or now_ms(), zone)
    return f"Acknowledged by {event.acknowledged_by} at {when}."


def _fields(event: Event, settings: Settings) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(event.shown(settings.time_zone))
    fields.pop("note", None)  # an agent's text does not leave the home this way
    fields |= {"repeat": False, "stored": event.is_stored}
    return fields | {"drill": True} if event.kind is EventKind.DRILL else fields
