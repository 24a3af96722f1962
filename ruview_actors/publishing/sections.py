"""The entities that each scope shows."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from ruview_actors.access.authority import Denial
from ruview_actors.access.scopes import Scope
from ruview_actors.history.service import History
from ruview_actors.household.snapshot import HomeState, Occupancy
from ruview_actors.model.events import INCIDENTS, Event
from ruview_actors.model.times import iso_utc
from ruview_actors.tools import vitals
from ruview_actors.tools.entities import (
    ON_OFF,
    UNKNOWN,
    Entity,
    node_label,
    primitive_entities,
    room_keys,
)
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Tool, tool
from ruview_actors.tools.reading import NoArguments

INCIDENT_EVENT, ACKNOWLEDGE, PAUSE = "incident", "acknowledge", "pause"
MAX_INCIDENTS = 20
_OCCUPIED = {Occupancy.OCCUPIED: True, Occupancy.EMPTY: False, Occupancy.UNKNOWN: None}
_RATE_WINDOW = vitals.RateArguments(window_s=30)
_MINUTE_MS = 60_000

Section = Callable[[Call], Iterator[Entity]]
Sections = dict[Scope, list[Entity] | Denial]


@tool("home_assistant.publish", "Publish to Home Assistant", reach=Reach.CALLER)
def publishing(call: Call, _: NoArguments, *, history: History, ready: bool) -> Sections:
    """What each scope shows, or why it is refused. No client is offered this."""
    by_scope: dict[Scope, Section] = {
        Scope.PRESENCE: _presence,
        Scope.PRIMITIVES: _primitives,
        Scope.EVENTS: partial(_incidents, history),
        Scope.NODES: lambda _: iter([Entity("binary_sensor", "ready", "Ready", ON_OFF[ready])]),
        Scope.BREATHING: partial(
            _rates, vitals.get_breathing, "breathing_rate_bpm", "breathing rate"
        ),
        Scope.HEART_RATE: partial(_rates, vitals.get_heart_rate, "heartrate_bpm", "heart rate"),
        Scope.ACKNOWLEDGE: lambda _: iter([Entity("button", ACKNOWLEDGE, "Acknowledge")]),
        Scope.PAUSE: _pause,
    }
    return {
        scope: call.authority.deny(call.who, (scope,), None) or list(section(call))
        for scope, section in by_scope.items()
    }


def open_incidents(history: History, call: Call, scope: Scope) -> tuple[list[Event], int]:
    """The newest, and how many there are."""
    incidents, count = history.open_incidents(call.granted(scope))
    return list(islice(incidents, MAX_INCIDENTS)), count


def describe(incident: Event) -> dict[str, object]:
    return {
        "event_id": incident.event_id,
        "kind": incident.kind,
        "room": incident.room,
        "time": iso_utc(incident.timestamp_ms),
        "message": incident.describe(),
    }


def _presence(call: Call) -> Iterator[Entity]:
    snapshot, granted = call.snapshot(), call.granted(Scope.PRESENCE)
    for room, key in room_keys(snapshot).items():
        if sensing := [i for i in granted.among(room.nodes) if snapshot.nodes[i].senses_presence]:
            state = ON_OFF[_OCCUPIED[snapshot.room(room, granted).state]]
            name, options = f"{room.name} occupancy", {"device_class": "occupancy"}
            yield Entity("binary_sensor", f"{key}_occupancy", name, state, sensing[0], options)
    home = snapshot.home(granted)
    known = [state.value for state in HomeState if state is not HomeState.UNKNOWN]
    state = home.whereabouts.value if home.whereabouts in known else UNKNOWN
    yield Entity("sensor", "home", "Home", state, None, {"device_class": "enum", "options": known})
    seen = home.last_seen
    # To the minute, as Home Assistant stores every change.
    when = iso_utc(seen.timestamp_ms // _MINUTE_MS * _MINUTE_MS) if seen else UNKNOWN
    yield Entity("sensor", "last_seen", "Last seen", when, None, {"device_class": "timestamp"})
    yield Entity("sensor", "last_seen_room", "Last seen in", seen.room if seen else UNKNOWN)


def _primitives(call: Call) -> Iterator[Entity]:
    granted = call.granted(Scope.PRIMITIVES)
    return (each for _, each in primitive_entities(call.snapshot(), call.settings.layout, granted))


def _incidents(history: History, call: Call) -> Iterator[Entity]:
    incidents, count = open_incidents(history, call, Scope.EVENTS)
    state = ON_OFF[None if history.recording().problem and not count else count > 0]
    details = {"count": count, "incidents": list(map(describe, incidents))}
    options: dict[str, object] = {"device_class": "problem"}
    yield Entity("binary_sensor", "open_incident", "Open incident", state, None, options, details)
    yield Entity("event", INCIDENT_EVENT, "Incident", options={"event_types": INCIDENTS})


def _rates(read: Tool, field: str, label: str, call: Call) -> Iterator[Entity]:
    granted = call.granted(*read.needs)
    options = {"unit_of_measurement": "bpm", "state_class": "measurement"}
    for node_id, view in call.snapshot().nodes.items():
        node = call.cache.nodes.get(node_id)
        if node and view.gives_rates and node_id in granted and not view.simulator:
            answer = read.handler(call, node, _RATE_WINDOW)
            bpm = None if getattr(answer, "unsteady", False) else getattr(answer, field, None)
            key, place = node_label(view, call.settings.layout)
            key, state = f"{key}_{label.replace(' ', '_')}", f"{bpm:.0f}" if bpm else UNKNOWN
            yield Entity("sensor", key, f"{place} {label}", state, node_id, options)


def _pause(call: Call) -> Iterator[Entity]:
    if call.granted(Scope.PAUSE).is_all:
        yield Entity("switch", PAUSE, "Pause", ON_OFF[call.authority.policy.rules.paused])
