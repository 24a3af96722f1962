"""What the page shows of the past: the timeline, who has been asking, and the actors."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import groupby

import attrs
import trio
from msgspec import Struct

from ruview_actors.access.authority import Denial
from ruview_actors.access.scopes import Scope
from ruview_actors.bridge import Bridge
from ruview_actors.history.room_summary import Gap, RoomSummary
from ruview_actors.history.summary import SummaryRequest, summarise
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.events import Event
from ruview_actors.model.times import DAY_MS, MINUTE_MS, local_time, now_ms
from ruview_actors.server.dashboard.live import NOT_OFFERED, live
from ruview_actors.server.dashboard.wording import place
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Tool, panel
from ruview_actors.tools.history import history_summary
from ruview_actors.tools.policy import audit_log
from ruview_actors.tools.reading import NoArguments
from supervisors import Snapshot

_NIGHT_STARTS, _NIGHT_ENDS = 20, 12  # hours
_TONIGHT_FROM = 22  # until then, the night that matters is the last one
_AUDIT_PAGE = 1000
_ACTIONS = {  # in the trail, but not in the catalogue
    "(several)": "Several things",
    "alerts.test": "Sent a drill",
    "approve": "Approved a sign-in",
    "events.follow": "Follow events",
    "forget": "Removed a sensor",
    "policy.grant": "Gave a permission",
    "policy.load": "Permissions took effect",
    "policy.revoke": "Took a permission away",
    "purge": "Erased records",
    "record": "Recorded raw sensor data",
    "token.create": "Made a sign-in",
    "token.revoke": "Ended a sign-in",
}


class TimeSpan(StrEnum):
    NIGHT = "night"
    HOUR = "1h"
    DAY = "24h"
    WEEK = "7d"
    ALL = "all"


@attrs.define
class SpanArguments:
    span: TimeSpan


class StateRun(Struct, array_like=True):
    """Minutes from the start of the timeline in which a room's state did not change."""

    state: str  # empty, still, moving or gap
    first: int
    end: int


class VisitShown(Struct):
    start: str
    end: str


class Lane(Struct, kw_only=True):
    name: str
    is_bathroom: bool
    partial: bool
    occupied_s: int
    empty_s: int
    no_data_s: int
    partial_s: int
    runs: list[StateRun]
    visits: list[VisitShown]
    gaps: list[Gap]
    falls: list[Event]


class Timeline(Struct, kw_only=True):
    since: str
    until: str
    partial: bool
    ticks: list[str]
    lanes: list[Lane]
    omitted_rooms: int


class NightShown(Struct, kw_only=True):
    since: str
    until: str
    partial: bool
    to_bed_at: str | None
    up_at: str | None
    visits: list[tuple[str, VisitShown]]  # to a bathroom, by its name
    gaps: list[tuple[str, Gap]]  # in a bathroom, where a visit may have been missed


class Asked(Struct):
    what: str
    allowed: bool
    count: int


class Asker(Struct):
    agent: str
    last: str
    asked: list[Asked]


class Askers(Struct):
    askers: list[Asker]
    partial: bool


@panel("dashboard.timeline", "The dashboard's timeline", Scope.HISTORY)
async def timeline(call: Call, arguments: SpanArguments, *, bridge: Bridge) -> Timeline:
    """Each room, minute by minute, for the latest night, hour or day."""
    _require(bridge, history_summary)
    settings, history, zone = call.settings, bridge.history, call.settings.time_zone
    since, until = "1h" if arguments.span is TimeSpan.HOUR else "24h", None
    if arguments.span is TimeSpan.NIGHT:
        now = datetime.fromtimestamp(now_ms() / 1000, zone)
        evening = now.date() - timedelta(days=now.hour < _TONIGHT_FROM)
        since, until = f"{evening}T{_NIGHT_STARTS}:00", f"{evening + timedelta(1)}T{_NIGHT_ENDS}:00"
    rooms = call.snapshot().rooms
    request = SummaryRequest(
        since=since,
        until=until,
        node_id=None,
        room=None,
        granted=call.granted(),
        live_nodes=[node_id for room in rooms for node_id in room.nodes],
        rates=lambda _: [],
        in_full=True,
    )
    await history.catch_up(with_minutes=True)
    summary = await summarise(settings, history.use, request, history.recording())
    devices = {r.name for r in rooms if not any(map(settings.layout.senses_presence, r.nodes))}
    edges, lanes = summary.series_edges, []
    for room in summary.rooms:
        await trio.lowlevel.checkpoint()
        falls = [fall for fall in summary.falls if fall.room == room.room]
        if room.room in devices and not falls:
            continue
        entry, runs = settings.layout.rooms.get(room.room), list(_runs(room))
        lanes.append(
            Lane(
                name=room.room if entry else place(room.room, [room.room]),
                is_bathroom=entry is not None and entry.kind == "bathroom",
                partial=room.partial,
                occupied_s=room.occupied_s,
                empty_s=room.empty_s,
                no_data_s=room.no_data_s,
                partial_s=room.partial_s or 0,
                runs=runs,
                visits=[VisitShown(edges[first], edges[end]) for first, end in _visits(runs)],
                gaps=room.gaps,
                falls=falls,
            )
        )
    minutes = (summary.until_ms - summary.since_ms) // MINUTE_MS
    step = next(step for step in (15, 30, 60, 120, 240, 360, 720) if minutes <= 4.5 * step)
    moments = ((edge, datetime.fromisoformat(edge)) for edge in edges)
    return Timeline(
        since=summary.since,
        until=summary.until,
        partial=summary.partial,
        ticks=[e for e, at in moments if not ((at.hour * 60 + at.minute) % step or at.second)],
        lanes=lanes,
        omitted_rooms=summary.omitted_rooms,
    )


@panel("dashboard.night", "The dashboard's night", Scope.HISTORY)
async def night(call: Call, _: NoArguments, *, bridge: Bridge) -> NightShown:
    """The latest night: to bed, each visit to a bathroom, and up."""
    drawn: Timeline = await timeline.handler(call, SpanArguments(TimeSpan.NIGHT), bridge=bridge)
    evening, days = datetime.fromisoformat(drawn.since).date(), {}
    with suppress(Refusal):
        answer = await bridge.call_as(call.who, "history.days", {"since": str(evening)})
        days = {day["date"]: day for day in answer["days"]}
    to_bed_at = days.get(str(evening), {}).get("to_bed_at")
    up_at = days.get(str(evening + timedelta(1)), {}).get("up_at")
    first, last = map(datetime.fromisoformat, (to_bed_at or drawn.since, up_at or drawn.until))

    def in_bed(start: str, end: str) -> bool:
        return first < datetime.fromisoformat(end) and datetime.fromisoformat(start) < last

    bathrooms = [lane for lane in drawn.lanes if lane.is_bathroom]
    visits = [
        (b.name, each) for b in bathrooms for each in b.visits if in_bed(each.start, each.end)
    ]
    return NightShown(
        since=drawn.since,
        until=drawn.until,
        partial=drawn.partial,
        to_bed_at=to_bed_at,
        up_at=up_at,
        visits=sorted(visits, key=lambda pair: datetime.fromisoformat(pair[1].start)),
        gaps=[(b.name, gap) for b in bathrooms for gap in b.gaps if in_bed(gap.start, gap.end)],
    )


def _runs(room: RoomSummary) -> Iterator[StateRun]:
    shares = zip(room.moving_pct, room.occupied_pct, room.no_data_pct, strict=True)
    states = (
        "moving" if moving else "still" if occupied else "gap" if unknown else "empty"
        for moving, occupied, unknown in shares
    )
    first = 0
    for state, minutes in groupby(states):
        end = first + len(list(minutes))
        yield StateRun(state, first, end)
        first = end


def _visits(runs: list[StateRun]) -> Iterator[tuple[int, int]]:
    for occupied, group in groupby(runs, lambda run: run.state in ("still", "moving")):
        if occupied:
            stay = list(group)
            yield stay[0].first, stay[-1].end


@panel("dashboard.askers", "Who has been asking", Scope.AUDIT)
async def askers(call: Call, arguments: SpanArguments, *, bridge: Bridge) -> Askers:
    """What each agent was told and refused, however many calls it or any other has made."""
    _require(bridge, audit_log)
    days = {TimeSpan.HOUR: 1 / 24, TimeSpan.WEEK: 7}.get(arguments.span, 1)
    since_ms = 0 if arguments.span is TimeSpan.ALL else now_ms() - int(days * DAY_MS)
    granted, catalogue, audit = call.granted(), bridge.catalogue, call.authority.audit
    known = (*catalogue.tools, *catalogue.resources, *catalogue.prompts, live, *RECORDS)
    titles = _ACTIONS | {operation.name: operation.title for operation in known}
    counts: defaultdict[str, Counter[tuple[bool, str]]] = defaultdict(Counter)
    latest: dict[str, int] = {}
    before_id = None
    while page := await audit.newest(
        agent=None, since_ms=since_ms, before_id=before_id, limit=_AUDIT_PAGE
    ):
        before_id = page[-1].id
        for entry in page:
            if granted.is_all or (entry.node_id is not None and entry.node_id in granted):
                latest[entry.agent_id] = max(entry.timestamp_ms, latest.get(entry.agent_id, 0))
                what = titles.get(entry.tool) or entry.tool.replace(".", ": ").replace("_", " ")
                counts[entry.agent_id][entry.allowed, what] += entry.count
    return Askers(
        [
            Asker(
                agent,
                local_time(latest[agent], call.settings.time_zone),
                [Asked(what, allowed, count) for (allowed, what), count in sorted(own.items())],
            )
            for agent, own in counts.items()
        ],
        partial=not granted.is_all,
    )


@panel("dashboard.supervision", "Supervision tree", Scope.AUDIT)
def supervision(call: Call, _: NoArguments, *, bridge: Bridge) -> Snapshot:
    """Every actor, with its restarts and the state of its mailbox."""
    agent = call.who.agent
    if not call.granted().is_all:
        message = (
            "The tree names every node and server, so it needs audit for all nodes. "
            f"Ask the owner, who can run: ruview-actors policy grant {agent} audit"
        )
        call.enforce(None, Denial("not granted: audit for every node", message))
    return bridge.tree.snapshot()


def _require(bridge: Bridge, source: Tool) -> None:
    if source not in bridge.catalogue.tools:
        raise Refusal(Code.INVALID_PARAMS, NOT_OFFERED.message)


RECORDS = (timeline, night, askers, supervision)
