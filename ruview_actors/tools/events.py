"""What happened, and who has dealt with it."""

from functools import partial
from typing import Annotated

import attrs
from msgspec import Meta, Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.history.journal import Selection
from ruview_actors.history.service import History, storage_refusal
from ruview_actors.history.status import Recording
from ruview_actors.history.store import Store
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import MAX_NOTE_LENGTH, Event, EventKind
from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.text import quoted
from ruview_actors.model.times import now_ms
from ruview_actors.settings.layout import check_node
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Waiting, tool
from ruview_actors.tools.gate.results import fitting

# A cursor is never far ahead of the clock, so a larger one was not ours.
_CURSOR_LEAD_MS = 60_000


@attrs.define(kw_only=True)
class ListArguments:
    node_id: Annotated[
        str | None, Meta(max_length=120, description="A node's id or name. Omit for all.")
    ] = None
    kind: EventKind | None = None
    cursor: Annotated[
        str | None,
        Meta(
            max_length=18,
            description='A `next_cursor`, or "0" for the oldest. Omit for the newest.',
        ),
    ] = None
    wait_s: Annotated[float, Meta(ge=0, le=3600, description="How long to wait for an event.")] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    open_only: Annotated[bool, Meta(description="Only unacknowledged incidents.")] = False


class EventPage(Struct, kw_only=True):
    events: list[Event]
    next_cursor: str
    more: bool  # more follow the cursor or, without one, precede these
    partial: bool  # some of the home's nodes are not granted
    recording: Recording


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
    selection = Selection(
        granted=granted,
        nodes=ALL_NODES if call.node_id is None else NodeFilter(frozenset([call.node_id])),
        kind=arguments.kind,
        open_only=arguments.open_only,
    )
    if call.node_id is not None and call.node_id not in call.cache.nodes:
        known = call.cache.ordered_ids + await history.use(Store.node_ids)
        check_node(call.settings.layout.rooms_of(known), granted, call.node_id)

    def read(store: Store) -> tuple[int, list[Event]]:
        return store.journal.last_cursor(), store.journal.page(
            selection, cursor, arguments.limit + 1
        )

    newest, found = await history.use(read)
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
    later = attrs.evolve(arguments, cursor=page.next_cursor)
    return Waiting(page, partial(history.wait_for_news, newest), arguments.wait_s, later)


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
