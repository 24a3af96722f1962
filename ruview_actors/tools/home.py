"""Is everyone all right, and is anyone there?"""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import attrs
import trio
from msgspec import Meta, Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.alerts.actor import Alerts
from ruview_actors.history.service import History
from ruview_actors.history.status import Recording
from ruview_actors.household.snapshot import HomeView, Occupancy, RoomStatus, Snapshot
from ruview_actors.model.events import Event, LastSeen
from ruview_actors.model.nodes import natural_order
from ruview_actors.model.text import first_of
from ruview_actors.model.times import now_ms
from ruview_actors.settings.layout import visible_rooms
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Waiting, tool
from ruview_actors.tools.gate.results import fitting

OptionalRoom = Annotated[
    str | None, Meta(max_length=240, description="A room's name. Omit for all rooms.")
]


class Awaited(StrEnum):
    OCCUPIED = "occupied"
    EMPTY = "empty"


@attrs.define(kw_only=True)
class StatusArguments:
    room: OptionalRoom = None


@attrs.define(kw_only=True)
class WaitArguments(StatusArguments):
    state: Awaited
    for_s: Annotated[
        float, Meta(ge=0, le=604_800, description="How long it must have been so.")
    ] = 0
    wait_s: Annotated[float, Meta(ge=0, le=3600, description="How long to wait for that.")] = 25


class HomeStatus(Struct, kw_only=True):
    simulated: bool
    state: Occupancy
    partial: bool  # some of the home's nodes are not granted
    last_seen: LastSeen | None
    open_events: list[Event]
    omitted_open_events: int
    rooms: list[RoomStatus]
    omitted_rooms: int
    recording: Recording
    alert_problems: list[str]


class WaitAnswer(Struct, kw_only=True):
    met: bool
    state: Occupancy
    partial: bool
    since_ms: int | None
    why: str
    room: RoomStatus | None
    simulated: bool


@tool("home.status", "Home status", Scope.FLEET, reach=Reach.GRANTED)
def home_status(
    call: Call, arguments: StatusArguments, *, history: History, alerts: Alerts
) -> HomeStatus:
    """Each room as occupied, empty or unknown and since when, where someone was last sensed, and
    the incidents that nobody has acknowledged (`open_events`: a fall, no sign of life or a rule).
    Start here to learn whether someone is all right.

    `unknown` is never empty, and `empty` is only that nobody is sensed: they may be very still.
    Do not add up `n_persons` over rooms. Pass on any `recording.problem`: falls may then be
    missing. WiFi sensing can miss a fall, so no open event is no proof that all is well.
    """
    snapshot, sensed = call.snapshot(), call.granted(Scope.FLEET, Scope.PRESENCE)
    rooms = visible_rooms(snapshot.rooms, sensed, arguments.room)
    incidents, count = history.open_incidents(sensed | call.granted(Scope.FLEET, Scope.EVENTS))
    open_events = fitting(incidents, 10_000)
    shown = fitting((snapshot.room(room, sensed) for room in rooms), 24_000)
    home = snapshot.home(sensed)
    return HomeStatus(
        simulated=call.settings.demo,
        state=home.state,
        partial=home.partial,
        last_seen=home.last_seen,
        open_events=open_events,
        omitted_open_events=count - len(open_events),
        rooms=shown,
        omitted_rooms=len(rooms) - len(shown),
        recording=history.recording(),
        alert_problems=alerts.problems(),
    )


@tool("home.wait", "Wait for occupied or empty", Scope.PRESENCE, reach=Reach.GRANTED)
async def home_wait(call: Call, arguments: WaitArguments) -> WaitAnswer | Waiting:
    """Wait until a room, or the home, has been occupied or empty for `for_s` seconds.

    After `wait_s` it returns with `met: false`. An unknown or partial view is never empty.
    """
    change = call.household.next_change()
    snapshot, granted, room = call.snapshot(), call.granted(), None
    seen: RoomStatus | HomeView
    if arguments.room is None:
        seen = snapshot.home(granted)
        node_ids = sorted((i for each in snapshot.rooms for i in each.nodes), key=natural_order)
    else:
        (named,) = visible_rooms(snapshot.rooms, granted, arguments.room)
        seen = room = snapshot.room(named, granted)
        node_ids = list(named.nodes)
    short_s = math.inf
    if seen.state.value == arguments.state.value:
        short_s = arguments.for_s and arguments.for_s - (now_ms() - (seen.since_ms or 0)) / 1000
    answer = WaitAnswer(
        met=short_s <= 0,
        state=seen.state,
        partial=seen.partial,
        since_ms=seen.since_ms,
        why=_why(snapshot, granted.among(node_ids), seen),
        room=room,
        simulated=call.settings.demo,
    )
    if answer.met or not arguments.wait_s:
        return answer

    async def changed() -> None:
        with trio.move_on_after(short_s):
            await change.wait()

    return Waiting(answer, changed, arguments.wait_s, arguments)


def _why(snapshot: Snapshot, node_ids: Sequence[str], seen: RoomStatus | HomeView) -> str:
    def named(nodes: Sequence[str]) -> str:
        return f"node{'s' * (len(nodes) > 1)} {first_of(nodes, 10)}"

    nodes = [snapshot.nodes[node_id] for node_id in node_ids]
    if seen.state is Occupancy.OCCUPIED:
        return f"someone is sensed at {named([n.node_id for n in nodes if n.present])}"
    if seen.state is Occupancy.EMPTY:
        return f"nobody is sensed at {named(node_ids)}"
    if silent := [node.node_id for node in nodes if not node.live]:
        return f"nothing fresh has come from {named(silent)}"
    if undecided := [node.node_id for node in nodes if node.present is None]:
        return f"it is too soon to tell that nobody is at {named(undecided)}"
    if seen.partial:
        return "some nodes are not granted"
    if not nodes and snapshot.nodes:
        return "only RuView's simulator is reporting, and it senses nobody real"
    if snapshot.unreached:
        return "a server or broker is not reached, or has only just been"
    return "no node has reported"
