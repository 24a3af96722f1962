"""Answers "is this week different?" from the stored minutes."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import attrs
import trio
from msgspec import Struct

from ruview_actors.history.minutes import WIDTH, Figure
from ruview_actors.history.store import Store
from ruview_actors.history.summary import Use
from ruview_actors.household.days import HISTORY_DAYS, Day, Track, Usual, judge_days
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.hours import MINUTES_A_DAY
from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.ranges import parse_range
from ruview_actors.model.times import MINUTE_MS, now_ms
from ruview_actors.settings.resolved import Settings

DEFAULT_SINCE = "14d"
_ANY = bytes([0] + [1] * 255)


@attrs.frozen(kw_only=True)
class DaysRequest:
    since: str | None = None
    until: str | None = None
    granted: NodeFilter = ALL_NODES
    live_nodes: Sequence[str] = ()


class Days(Struct, kw_only=True):
    days: list[Day]  # oldest first, from the first that has any data
    omitted_days: int = 0  # older ones that did not fit
    usual: Usual
    time_zone: str
    partial: bool  # some of the home's nodes are not granted
    simulated: bool


async def read_days(settings: Settings, use: Use, request: DaysRequest) -> Days:
    """Raises Refusal for a bad request, and whatever `use` raises."""
    now, zone = now_ms(), settings.time_zone
    since_ms, until_ms = parse_range(
        request.since or DEFAULT_SINCE, request.until, now_ms=now, zone=zone
    )
    if since_ms >= now:
        raise Refusal(Code.INVALID_PARAMS, "since must be in the past, and before until.")
    until_ms = min(until_ms or now, now)
    kept, stored_nodes = await use(lambda store: (store.first_minute(), store.node_ids()))
    # The last day's night ends on the day after it.
    end = min(-(-now // MINUTE_MS), until_ms // MINUTE_MS + 2 * MINUTES_A_DAY)
    first = since_ms // MINUTE_MS - HISTORY_DAYS * MINUTES_A_DAY
    first = end if kept is None else min(max(first, kept), end)

    def read(node_id: str, store: Store) -> Track:
        minutes = store.minutes_of(node_id, first, end)
        moving, known = minutes[Figure.MOVING :: WIDTH], minutes[Figure.KNOWN :: WIDTH]
        return Track(moving.translate(_ANY), known.translate(_ANY))

    tracks = {each: await use(partial(read, each)) for each in request.granted.among(stored_nodes)}
    since, until = (
        datetime.fromtimestamp(ms / 1000, zone).date() for ms in (since_ms, until_ms - 1)
    )
    days, usual = await trio.to_thread.run_sync(
        judge_days, tracks, first, end, settings.layout, zone, until
    )
    node_ids = [*stored_nodes, *request.live_nodes, *settings.layout.node_ids]
    return Days(
        days=[day for day in days if day.date >= since.isoformat()],
        usual=usual,
        time_zone=str(zone),
        partial=not request.granted.covers(node_ids),
        simulated=settings.demo,
    )
