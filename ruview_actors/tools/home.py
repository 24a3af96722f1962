"""Is everyone all right, and is anyone there?"""

from typing import Annotated

import attrs
from msgspec import Meta, Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.alerts.actor import Alerts
from ruview_actors.duty.config_follower import ConfigFollower
from ruview_actors.history.service import History
from ruview_actors.history.status import RecordingStatus
from ruview_actors.household.snapshot import CareStatus, HomeState, RoomStatus
from ruview_actors.model.events import Event, LastSeen
from ruview_actors.settings.layout import visible_rooms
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
    state: HomeState
    partial: bool  # some of the home's nodes are not granted
    last_seen: LastSeen | None
    open_events: list[Event]
    omitted_open_events: int
    care: CareStatus | None  # None in a partial view
    rooms: list[RoomStatus]
    omitted_rooms: int
    recording: RecordingStatus
    alert_problems: list[str]
    config_problem: str | None


@tool("home.status", "Home status", Scope.FLEET, reach=Reach.GRANTED)
def home_status(
    call: Call,
    arguments: StatusArguments,
    *,
    history: History,
    alerts: Alerts,
    config: ConfigFollower,
) -> HomeStatus:
    """Each room as occupied, empty or unknown and since when, where someone was last sensed, and
    the incidents that nobody has acknowledged (`open_events`: a fall, no sign of life or a rule).
    Start here to learn whether someone is all right.

    `unknown` is never empty, and `empty` is only that nobody is sensed: they may be very still.
    The home is `out` if a door was the last sign of life. `can_tell` is what a room's sensors can
    tell: RuView's default firmware tells neither falls nor stillness, so no open event is no proof
    that all is well. A `never_quiet` node senses a fan or the like, and is no sign of life.
    Do not add up `n_persons` over rooms. Pass on any `recording.problem`: falls may be missing.
    """
    snapshot, sensed = call.snapshot(), call.granted(Scope.FLEET, Scope.PRESENCE)
    rooms = visible_rooms(snapshot.rooms, sensed, arguments.room)
    incidents, count = history.open_incidents(sensed | call.granted(Scope.FLEET, Scope.EVENTS))
    open_events = fitting(incidents, 10_000)
    shown = fitting((snapshot.room(room, sensed) for room in rooms), 24_000)
    home = snapshot.home(sensed)
    return HomeStatus(
        simulated=call.settings.demo,
        state=home.whereabouts,
        partial=home.partial,
        last_seen=home.last_seen,
        open_events=open_events,
        omitted_open_events=count - len(open_events),
        care=snapshot.care if sensed.is_all else None,
        rooms=shown,
        omitted_rooms=len(rooms) - len(shown),
        recording=history.recording(),
        alert_problems=alerts.problems(),
        config_problem=config.problem,
    )
