"""How was the night, and is this week different?"""

from functools import partial
from typing import Annotated

import attrs

from ruview_actors.access.scopes import Scope
from ruview_actors.history.days import Days, DaysRequest, read_days
from ruview_actors.history.minutes import Figure
from ruview_actors.history.service import History
from ruview_actors.history.summary import Summary, SummaryRequest, summarise
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.gate.results import fitting
from ruview_actors.tools.home import OptionalRoom
from ruview_actors.tools.reading import SINCE, OptionalNodeName, Until

_RATE_SCOPES = {Figure.BREATHING: Scope.BREATHING, Figure.HEART_RATE: Scope.HEART_RATE}


@attrs.define(kw_only=True)
class SummaryArguments:
    since: Annotated[str, SINCE]
    until: Until = None
    node_id: OptionalNodeName = None
    room: OptionalRoom = None


@tool("history.summary", "History summary", Scope.HISTORY, reach=Reach.GRANTED)
async def history_summary(call: Call, arguments: SummaryArguments, *, history: History) -> Summary:
    """For each room over a range of time: time occupied, stays, longest stillness, a coarse
    series and the gaps with no data; and the events in that range. Rate ranges appear only if
    the owner records them and has granted them.

    Always mention gaps: nothing is known about them, so they are neither quiet nor empty.
    For `partial_s` seconds some of a room's nodes were silent and could have missed someone.
    """
    settings = call.settings

    def rates(node_id: str) -> list[Figure]:
        wanted = _RATE_SCOPES if settings.config.history.record_vitals else {}
        return [figure for figure, scope in wanted.items() if call.may(scope, node_id)]

    request = SummaryRequest(
        since=arguments.since,
        until=arguments.until,
        node_id=call.node_id,
        room=arguments.room,
        granted=call.granted(),
        live_nodes=[node_id for room in call.snapshot().rooms for node_id in room.nodes],
        rates=rates,
    )
    await history.catch_up(with_minutes=True)
    return await summarise(
        settings, partial(history.use, agent=call.who.agent), request, history.recording()
    )


@attrs.define(kw_only=True)
class DaysArguments:
    since: Annotated[str | None, SINCE] = None
    until: Until = None


@tool("history.days", "Days against the usual", Scope.HISTORY, reach=Reach.GRANTED)
async def history_days(call: Call, arguments: DaysArguments, *, history: History) -> Days:
    """Each day (by default the last 14): rising, bedtime, night bathroom visits, time out and
    active, and what is `unusual` for this home. Pass on each `summary`. Null is not known.
    """
    request = DaysRequest(
        since=arguments.since,
        until=arguments.until,
        granted=call.granted(),
        live_nodes=list(call.snapshot().nodes),
    )
    await history.catch_up(with_minutes=True)
    found = await read_days(call.settings, partial(history.use, agent=call.who.agent), request)
    shown = fitting(reversed(found.days))[::-1]
    found.days, found.omitted_days = shown, len(found.days) - len(shown)
    return found
