"""`home.wait`, and the one actor that watches the household for all who wait."""

import math
import time
from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import Annotated

import attrs
import trio
from msgspec import Meta, Struct, structs

from ruview_actors.access.policy import Policy
from ruview_actors.access.scopes import Scope
from ruview_actors.household.actor import Household
from ruview_actors.household.snapshot import HomeView, Occupancy, RoomStatus, Snapshot
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.nodes import NodeFilter, NodeId, named_nodes
from ruview_actors.model.text import quoted
from ruview_actors.model.times import now_ms
from ruview_actors.settings.layout import visible_rooms
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Waiting, tool
from ruview_actors.tools.reading import SAFE_WAIT, NodeName
from supervisors import Child, Context

_SHARED_S = 0.01


class Awaited(StrEnum):
    OCCUPIED = "occupied"
    EMPTY = "empty"


@attrs.define(kw_only=True)
class WaitArguments:
    state: Awaited
    room: Annotated[
        str | None, Meta(max_length=240, description="A room's name. Omit for the whole home.")
    ] = None
    node_ids: Annotated[
        tuple[NodeName, ...], Meta(max_length=256, description="These nodes, in place of a room.")
    ] = ()
    for_s: Annotated[
        float, Meta(ge=0, le=604_800, description="How long it must have been so.")
    ] = 0
    ends: Annotated[
        bool, Meta(description="Wait instead until it is no longer so, or turns unknown.")
    ] = False
    wait_s: Annotated[float, Meta(ge=0, le=3600, description=SAFE_WAIT)] = 25

    def __attrs_post_init__(self) -> None:
        if self.node_ids and self.room is not None:
            raise ValueError("give room or node_ids, not both")
        if self.ends and self.for_s:
            raise ValueError("give for_s or ends, not both")


class WaitAnswer(Struct, kw_only=True, gc=False):
    met: bool
    state: Occupancy
    partial: bool
    since_ms: int | None
    why: str
    room: RoomStatus | None
    simulated: bool


class _Area(Struct, frozen=True, gc=False):
    """A room, some nodes or the home, as one caller may see it."""

    room: str | None
    node_ids: tuple[str, ...]
    granted: NodeFilter

    def seen_in(self, snapshot: Snapshot) -> RoomStatus | HomeView:
        """Raises Refusal."""
        if self.room is not None:
            (room,) = visible_rooms(snapshot.rooms, self.granted, self.room)
            return snapshot.room(room, self.granted)
        if self.node_ids:
            known = {
                i: n for i in self.node_ids if (n := snapshot.nodes.get(i)) and not n.simulator
            }
            unheard = [i for i in self.node_ids if i not in known]
            snapshot = structs.replace(snapshot, nodes=known, unreached=unheard)
        return snapshot.home(self.granted)


class _Goal(Struct, frozen=True, gc=False):
    place: _Area
    state: Occupancy
    for_s: float
    ends: bool

    def due_in_s(self, seen: RoomStatus | HomeView) -> float:
        """If nothing changes. At most 0 once it is met."""
        if (seen.state is self.state) is self.ends:
            return math.inf
        return self.for_s and self.for_s - (now_ms() - (seen.since_ms or 0)) / 1000


class Waits:
    """Callers with one goal share one event, so a change costs one look however many wait."""

    def __init__(self, household: Household, policy: Policy) -> None:
        self._household, self._policy = household, policy
        self._waiting: dict[_Goal, trio.lowlevel.ParkingLot] = {}
        self._rest = trio.CancelScope()
        self._answers: dict[_Goal, WaitAnswer] = {}
        self._answered_before, self._answered_at = household.next_change(), -math.inf

    def child(self) -> Child:
        return Child("waits", self._run)

    def answer(self, goal: _Goal, call: Call) -> WaitAnswer:
        """Those who were woken together share one, unless the household has changed since."""
        change = self._household.next_change()
        if change is not self._answered_before or call.now > self._answered_at + _SHARED_S:
            self._answers, self._answered_before, self._answered_at = {}, change, call.now
        if answer := self._answers.get(goal):
            return answer
        snapshot = call.snapshot()
        seen = goal.place.seen_in(snapshot)
        answer = WaitAnswer(
            met=goal.due_in_s(seen) <= 0,
            state=seen.state,
            partial=seen.partial,
            since_ms=seen.since_ms,
            why=_why(snapshot, goal.place, seen),
            room=seen if isinstance(seen, RoomStatus) else None,
            simulated=call.settings.demo,
        )
        if answer.met:
            self._answers[goal] = answer
        return answer

    async def until(self, goal: _Goal, lapses_at: float) -> None:
        """Return once the goal is met, the policy changes or, in Unix time, the grant lapses."""
        if not (lot := self._waiting.get(goal)):
            lot = self._waiting[goal] = trio.lowlevel.ParkingLot()
            self._rest.cancel()
        try:
            if lapses_at == math.inf:
                await lot.park()
            else:
                with trio.move_on_after(max(0, lapses_at - time.time())):
                    await lot.park()
        finally:
            if not lot and self._waiting.get(goal) is lot:
                del self._waiting[goal]

    async def _run(self, context: Context[None]) -> None:
        with self._policy.listening(self._wake_all):
            context.started()
            while True:
                # With nobody waiting, no change wakes it.
                change = self._household.next_change() if self._waiting else trio.Event()
                with trio.move_on_after(self._wake_those_due()) as self._rest:
                    await change.wait()

    def _wake_all(self) -> None:
        while self._waiting:
            self._waiting.popitem()[1].unpark_all()

    def _wake_those_due(self) -> float:
        """Returns the seconds until the next goal is met by time alone."""
        snapshot, next_s = self._household.snapshot(trio.current_time()), math.inf
        seen: dict[_Area, RoomStatus | HomeView] = {}
        for place in {goal.place for goal in self._waiting}:
            with suppress(Refusal):  # its room is gone, which the gate will tell the caller
                seen[place] = place.seen_in(snapshot)
        for goal in list(self._waiting):
            if goal.place in seen and (due_s := goal.due_in_s(seen[goal.place])) > 0:
                next_s = min(next_s, max(due_s, 0.001))
            else:
                self._waiting.pop(goal).unpark_all()
        return next_s


@tool("home.wait", "Wait for occupied or empty", Scope.PRESENCE, reach=Reach.GRANTED)
async def home_wait(call: Call, arguments: WaitArguments, *, waits: Waits) -> WaitAnswer | Waiting:
    """Wait until a room, or the home, has been occupied or empty for `for_s` seconds. Time before
    the call counts.

    After `wait_s` it returns with `met: false`. An unknown or partial view is never empty.
    """
    node_ids = call.nodes_meant(arguments.node_ids) if arguments.node_ids else ()
    if not all(node_ids):
        raise Refusal(Code.INVALID_PARAMS, "One of node_ids is blank.")
    for node_id in node_ids:
        call.enforce(node_id, call.denial(node_id))
    place = _Area(arguments.room, node_ids, call.granted())
    goal = _Goal(place, Occupancy[arguments.state.name], arguments.for_s, arguments.ends)
    answer = waits.answer(goal, call)
    if answer.met or not arguments.wait_s:
        return answer
    lapses_at = call.authority.expiry(call.who.agent, call.operation.needs, None)
    return Waiting(answer, partial(waits.until, goal, lapses_at), arguments.wait_s, arguments)


def _why(snapshot: Snapshot, place: _Area, seen: RoomStatus | HomeView) -> str:
    asked = seen.node_ids if isinstance(seen, RoomStatus) else place.node_ids
    views = snapshot.nodes
    found = (views.get(node_id) for node_id in asked or place.granted.among(list(views)))
    nodes = [node for node in found if node and not node.simulator]
    if seen.state is Occupancy.OCCUPIED:
        return f"someone is sensed at {named_nodes([n.node_id for n in nodes if n.present])}"
    if seen.state is Occupancy.EMPTY:
        return f"nobody is sensed at {named_nodes([node.node_id for node in nodes])}"
    for node_id in asked:
        if NodeId.parse(node_id).is_simulator:
            return f"node {node_id} is RuView's simulator, which senses nobody real"
        if node_id not in views:
            return f"no node {quoted(node_id)} has reported"
    if silent := [node.node_id for node in nodes if not node.live]:
        return f"nothing fresh has come from {named_nodes(silent)}"
    if undecided := [node.node_id for node in nodes if node.present is None]:
        return f"it is too soon to tell that nobody is at {named_nodes(undecided)}"
    if seen.partial:
        return "some nodes are not granted"
    if not nodes and views:
        return "only RuView's simulator is reporting, and it senses nobody real"
    if snapshot.unreached:
        return "a server or broker is not reached, or has only just been"
    return "no node has reported"
