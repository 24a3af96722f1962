"""Is everyone all right?"""

import time
from typing import Annotated

import attrs
from msgspec import Meta, Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.history.rooms import named_room, within
from ruview_actors.history.status import Recording, RoomStatus
from ruview_actors.model.events import Event, Granted
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.gate.results import fitting

OptionalRoom = Annotated[
    str | None, Meta(max_length=240, description="A room's name. Omit for all rooms.")
]


@attrs.define(kw_only=True)
class StatusArguments:
    room: OptionalRoom = None


class HomeStatus(Struct, kw_only=True):
    simulated: bool
    open_events: list[Event]
    omitted_open_events: int
    rooms: list[RoomStatus]
    omitted_rooms: int
    recording: Recording
    alert_problems: list[str]


def granted_nodes(call: Call, *scopes: Scope) -> Granted:
    """The nodes that any of these scopes is granted for, fixed for the length of one answer."""
    rules, now = call.services.policy.rules, time.time()
    limits = [p.nodes for scope in scopes for p in rules.permits(call.who.agent, scope, None, now)]
    return None if None in limits else frozenset().union(*filter(None, limits))


def _both(some: Granted, others: Granted) -> Granted:
    return others if some is None else some if others is None else some & others


@tool("home.status", "Home status", Scope.FLEET, reach=Reach.GRANTED)
def home_status(call: Call, arguments: StatusArguments) -> HomeStatus:
    """Each room as occupied, empty or unknown and since when, and the falls that nobody has
    acknowledged (`open_events`). Start here to learn whether someone is all right.

    `unknown` means that the room's sensors are silent, never that it is empty. Do not add up
    `n_persons` over rooms. Pass on any `recording.problem`: falls may then be missing. WiFi
    sensing can miss a fall, so no open event is no proof that all is well.
    """
    services, recorder = call.services, call.services.recorder
    fleet = granted_nodes(call, Scope.FLEET)
    sensed = _both(fleet, granted_nodes(call, Scope.PRESENCE))
    rooms = within(recorder.rooms(), sensed)
    if arguments.room is not None:
        rooms = [named_room(rooms, arguments.room)]
    told = _both(fleet, granted_nodes(call, Scope.PRESENCE, Scope.EVENTS))
    falls = [fall for fall in recorder.open_falls() if told is None or fall.node_id in told]
    open_events = fitting(reversed(falls), 10_000)
    shown = fitting((recorder.room_status(room, call.now) for room in rooms), 24_000)
    return HomeStatus(
        simulated=services.settings.demo,
        open_events=open_events,
        omitted_open_events=len(falls) - len(open_events),
        rooms=shown,
        omitted_rooms=len(rooms) - len(shown),
        recording=recorder.recording(),
        alert_problems=recorder.alert_problems(),
    )
