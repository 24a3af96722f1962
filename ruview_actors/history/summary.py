"""Answers "how was the night?" for any range, in a bounded size."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Protocol, TypeVar

import attrs
import msgspec
import trio
from msgspec import Struct

from ruview_actors.history.journal import Selection
from ruview_actors.history.minutes import RECORDER, WIDTH, Figure
from ruview_actors.history.period import Period
from ruview_actors.history.room_summary import RoomMinutes, RoomSummary, paused_s
from ruview_actors.history.status import RecordingStatus
from ruview_actors.history.store import Store
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.ranges import parse_range
from ruview_actors.model.times import MINUTE_MS, now_ms
from ruview_actors.settings.layout import Room, check_node, visible_rooms
from ruview_actors.settings.resolved import Settings

T = TypeVar("T")

MAX_BYTES = 9_900
MAX_ROOMS = 16
MAX_FALLS = 5
MAX_GAPS = 20
MAX_PAUSES = 1000
MAX_IN_FULL = 1000  # rooms, falls and gaps


class Use(Protocol):
    """Runs blocking work on the history file."""

    def __call__(self, work: Callable[[Store], T], /) -> Awaitable[T]: ...


@attrs.frozen(kw_only=True)
class SummaryRequest:
    since: str
    until: str | None
    node_id: str | None
    room: str | None
    granted: NodeFilter = ALL_NODES
    live_nodes: Sequence[str] = ()  # they may have no history yet
    rates: Callable[[str], Sequence[Figure]]  # those that may be told of a node
    in_full: bool = False  # minute by minute and of any size, to draw a day or less


class Summary(Struct, kw_only=True):
    since: str
    until: str
    since_ms: int
    until_ms: int
    time_zone: str
    simulated: bool
    partial: bool  # some of the home's nodes are not granted
    recording: RecordingStatus
    not_recording_s: int  # apart from pauses
    paused_s: int
    events: dict[EventKind, int]
    falls: list[Event]  # the latest
    series_edges: list[str]  # one more than the parts in each room's series
    rooms: list[RoomSummary]
    omitted_rooms: int  # they did not fit; ask for them by room or node_id


async def summarise(
    settings: Settings, use: Use, request: SummaryRequest, recording: RecordingStatus
) -> Summary:
    """Raises Refusal for a bad request, and whatever `use` raises."""
    period, until_ms, stored_nodes = await use(partial(_frame, request, recording))
    node_ids = [*stored_nodes, *request.live_nodes]
    rooms = _chosen_rooms(settings, request, node_ids)
    selection = Selection(
        granted=request.granted,
        nodes=NodeFilter(frozenset(rooms[0].nodes))
        if request.node_id or request.room
        else ALL_NODES,
        since_ms=period.unix_ms(period.first),
        until_ms=until_ms,
    )
    of_falls = msgspec.structs.replace(selection, kind=EventKind.FALL)

    def read(node_id: str, store: Store) -> bytes:
        return store.minutes_of(node_id, period.kept, period.end)

    tallies, falls, pauses, own = await use(
        lambda store: (
            store.journal.tallies(selection),
            store.journal.page(of_falls, None, MAX_IN_FULL if request.in_full else MAX_FALLS),
            store.journal.pauses(MAX_PAUSES),
            read(RECORDER, store),
        )
    )
    recorded = own[Figure.KNOWN :: WIDTH]
    edges = period.edges(48 if len(rooms) <= 4 else 16)
    most_gaps = MAX_GAPS if len(rooms) <= 4 else 5
    most_rooms = MAX_ROOMS
    if request.in_full:
        edges = list(range(period.first, period.end + 1))
        most_gaps = most_rooms = MAX_IN_FULL
    summaries = []
    for room in rooms[:most_rooms]:
        is_part = room != settings.layout.room_of(room.nodes[0])
        withheld = is_part and request.node_id is None
        minutes = RoomMinutes(room, period, pauses, partial=is_part, withheld=withheld)
        for node_id in filter(settings.layout.senses_presence, room.nodes):
            await minutes.add(await use(partial(read, node_id)), request.rates(node_id))
        if not any(map(settings.layout.senses_presence, room.nodes)):  # then nothing is known
            await minutes.add(bytes(len(own)), ())
        summaries.append(await minutes.summarise(edges, recorded, tallies, most_gaps))
    counts: Counter[EventKind] = Counter()
    for tally in tallies:
        counts[tally.kind] += tally.count
    unrecorded_s = max(0, period.seconds(period.first, period.end) - sum(recorded))
    paused = min(unrecorded_s, paused_s(pauses, period, period.first, period.end))
    summary = Summary(
        since=period.time(period.first),
        until=period.time(period.end),
        since_ms=period.unix_ms(period.first),
        until_ms=period.unix_ms(period.end),
        time_zone=str(period.zone),
        simulated=settings.demo,
        partial=not request.granted.covers([*node_ids, *settings.layout.node_ids]),
        recording=recording,
        not_recording_s=unrecorded_s - paused,
        paused_s=paused,
        events=dict(counts),
        falls=[msgspec.structs.replace(fall, note=msgspec.UNSET) for fall in falls],
        series_edges=[period.time(edge) for edge in edges],
        rooms=summaries,
        omitted_rooms=len(rooms) - len(summaries),
    )
    if not request.in_full:
        await _fit(summary)
    for each in summary.rooms:
        each.gaps.sort(key=lambda gap: datetime.fromisoformat(gap.start))
        each.stays.sort(key=lambda stay: datetime.fromisoformat(stay.start))
    return summary


def _frame(
    request: SummaryRequest, recording: RecordingStatus, store: Store
) -> tuple[Period, int, list[str]]:
    """Also the end of the range for events, which are stored sooner than history is."""
    now = now_ms()
    since_ms, until_ms = parse_range(request.since, request.until, now_ms=now, zone=store.zone)
    until_ms = now if until_ms is None else until_ms
    if since_ms >= now:
        raise Refusal(Code.INVALID_PARAMS, "since must be in the past, and before until.")
    first = since_ms // MINUTE_MS
    # What the recording process has yet to write is no gap, so the answer ends before it.
    known_ms = now if recording.problem else min(now, store.coverage().written_ms)
    until_ms = now + 1000 if until_ms >= now else -(-until_ms // MINUTE_MS) * MINUTE_MS
    end_s = max(first * 60, min(until_ms, known_ms) // 1000)
    end = -(-end_s // 60)
    kept = store.first_minute()
    kept = end if kept is None else min(max(first, kept), end)
    return Period(first, kept, end_s, store.zone), until_ms, store.node_ids()


def _chosen_rooms(
    settings: Settings, request: SummaryRequest, node_ids: list[str]
) -> Sequence[Room]:
    """Each with only the nodes that the answer is worked out from."""
    layout, granted = settings.layout, request.granted
    rooms = visible_rooms(layout.rooms_of(node_ids), granted, request.room)
    if (node_id := request.node_id) is None:
        return [Room(room.name, tuple(granted.among(room.nodes))) for room in rooms]
    check_node(rooms, granted, node_id)
    return [Room(layout.room_of(node_id).name, (node_id,))]


async def _fit(summary: Summary) -> None:
    """Give up short gaps and stays, then older falls, then whole rooms. Their counts remain."""
    for most in (MAX_GAPS, 10, 5, 3, 2, 1):
        await trio.lowlevel.checkpoint()
        del summary.falls[:-most]
        for room in summary.rooms:
            del room.gaps[most:], room.stays[most:]
        if len(msgspec.json.encode(summary)) <= MAX_BYTES:
            break
    while len(msgspec.json.encode(summary)) > MAX_BYTES:
        summary.rooms.pop()
        summary.omitted_rooms += 1
