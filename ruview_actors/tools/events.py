"""What happened, and who has dealt with it."""

from functools import partial
from typing import Annotated

import attrs
from msgspec import Meta, Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.history.journal import Selection
from ruview_actors.history.service import History, storage_refusal
from ruview_actors.history.status import RecordingStatus
from ruview_actors.history.store import Store
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import MAX_NOTE_LENGTH, Event, EventKind
from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.ranges import parse_range
from ruview_actors.model.text import quoted
from ruview_actors.model.times import now_ms
from ruview_actors.settings.layout import check_node, visible_rooms
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Waiting, tool
from ruview_actors.tools.gate.results import fitting
from ruview_actors.tools.home import OptionalRoom
from ruview_actors.tools.reading import SAFE_WAIT, SINCE, OptionalNodeName, Until

# A cursor is never far ahead of the clock, so a larger one was not ours.
_CURSOR_LEAD_MS = 60_000


@attrs.define(kw_only=True)
class ListArguments:
    since: Annotated[str | None, SINCE] = None
    until: Until = None
    room: OptionalRoom = None
    node_id: OptionalNodeName = None
    kind: EventKind | None = None
    cursor: Annotated[
        str | None,
        Meta(
            max_length=18,
            description='A `next_cursor`, or "0" for the oldest. Omit for the newest.',
        ),
    ] = None
    wait_s: Annotated[float, Meta(ge=0, le=3600, description=SAFE_WAIT)] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    open_only: Annotated[bool, Meta(description="Only unacknowledged incidents.")] = False


class EventPage(Struct, kw_only=True):
    events: list[Event]
    next_cursor: str
    more: bool  # more follow the cursor or, without one, precede these
    partial: bool  # some of the home's nodes are not granted
    recording: RecordingStatus


@tool("events.list", "List events", Scope.EVENTS, reach=Reach.GRANTED)
async def events_list(
    call: Call, arguments: ListArguments, *, history: History
) -> EventPage | Waiting:
    """Stored events, oldest first: incidents (fall, inactivity, rule), stays, silent sensors,
    lost links, pauses and primitives. To follow them, call again with `next_cursor` and `wait_s`.

    An empty list says nothing of the time named in `recording.note`, when nothing was recording.
    """
    await history.catch_up()
    granted = call.granted()
    cursor = _cursor(arguments.cursor)
    zone = call.settings.time_zone
    since_ms, until_ms = parse_range(arguments.since, arguments.until, now_ms=now_ms(), zone=zone)
    selection = Selection(
        granted=granted,
        nodes=await _chosen_nodes(call, arguments.room, history),
        since_ms=since_ms,
        until_ms=Selection().until_ms if until_ms is None else until_ms,
        kind=arguments.kind,
        open_only=arguments.open_only,
    )

    def read(store: Store) -> tuple[int, list[Event]]:
        return store.journal.last_cursor(), store.journal.page(
            selection, cursor, arguments.limit + 1
        )

    newest, found = await history.use(read, call.who.agent)
    if cursor and cursor > max(newest, now_ms()) + _CURSOR_LEAD_MS:
        raise _bad_cursor(arguments.cursor)
    if cursor is None:
        events = fitting(found[::-1][: arguments.limit])[::-1]
    else:
        events = fitting(found[: arguments.limit])
    recording = history.recording()
    if recording.problem and not events:
        raise storage_refusal(recording.problem)
    page = EventPage(
        events=events,
        next_cursor=str(events[-1].cursor if events else cursor or 0),
        more=len(found) > len(events),
        partial=not granted.covers(call.snapshot().nodes),
        recording=recording,
    )
    if events or not arguments.wait_s:
        return page
    # By then, `22:00` or `8h` could mean another moment.
    since, until = str(since_ms), str(until_ms or 0)
    later = attrs.evolve(arguments, cursor=page.next_cursor, since=since, until=until)
    return Waiting(page, partial(history.wait_for_news, newest), arguments.wait_s, later)


async def _chosen_nodes(call: Call, room: str | None, history: History) -> NodeFilter:
    node_id = call.node_id
    if room is None and node_id is None:
        return ALL_NODES
    if room is not None or node_id not in call.cache.nodes:
        known = call.cache.ordered_ids + await history.use(Store.node_ids, call.who.agent)
        rooms = visible_rooms(call.settings.layout.rooms_of(known), call.granted(), room)
        if node_id is None:
            return NodeFilter(frozenset(rooms[0].nodes))
        check_node(rooms, call.granted(), node_id)
    return NodeFilter(frozenset([str(node_id)]))


def _cursor(text: str | None) -> int | None:
    if text is not None and not text.strip().isdecimal():
        raise _bad_cursor(text)
    return None if text is None else int(text)


def _bad_cursor(text: str | None) -> Refusal:
    message = f"{quoted(text)} is not a cursor. Pass the `next_cursor` of an earlier answer."
    return Refusal(Code.INVALID_PARAMS, message)


@attrs.define(kw_only=True)
class AcknowledgeArguments:
    event_id: Annotated[str, Meta(min_length=1, max_length=80)]
    note: Annotated[
        str | None, Meta(max_length=MAX_NOTE_LENGTH, description="What was found or done.")
    ] = None


@tool(
    "events.acknowledge",
    "Acknowledge an event",
    Scope.ACKNOWLEDGE,
    reach=Reach.GRANTED,
    read_only=False,
)
async def events_acknowledge(
    call: Call, arguments: AcknowledgeArguments, *, history: History
) -> Event:
    """Close an incident, recording who did so and when. Its repeated alerts stop, so do this
    only once a person has checked. The first acknowledgement stands.
    """
    granted = call.granted()
    event = await history.acknowledge(
        arguments.event_id, granted, call.who.agent, arguments.note or ""
    )
    if event is None:
        message = f"There is no event {quoted(arguments.event_id)}. events.list gives their ids."
        raise Refusal(Code.INVALID_PARAMS, message)
    return event
