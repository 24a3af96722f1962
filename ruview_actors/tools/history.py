"""How was the night?"""

from typing import Annotated

import attrs
from msgspec import Meta

from ruview_actors.access.scopes import Scope
from ruview_actors.history.minutes import Figure
from ruview_actors.history.summary import Question, Summary, summarise
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.home import OptionalRoom, granted_nodes
from ruview_actors.tools.reading import OptionalNodeId

_RATE_SCOPES = {Figure.BREATHING: Scope.BREATHING, Figure.HEART_RATE: Scope.HEART_RATE}
_TIME = "An ISO time (the home's zone unless it has an offset), Unix ms, or a time ago like 8h"


@attrs.define(kw_only=True)
class SummaryArguments:
    since: Annotated[str, Meta(max_length=64, description=_TIME)]
    until: Annotated[str | None, Meta(max_length=64, description="As since. Default: now.")] = None
    node_id: OptionalNodeId = None
    room: OptionalRoom = None


@tool("history.summary", "History summary", Scope.HISTORY, reach=Reach.GRANTED)
async def history_summary(call: Call, arguments: SummaryArguments) -> Summary:
    """For each room over a range of time: time occupied, visits, longest stillness, a coarse
    series and the gaps with no data; and the events in that range. Rate ranges appear only if
    the owner records them and has granted them.

    Always mention gaps: nothing is known about them, so they are neither quiet nor empty.
    For `partial_s` seconds some of a room's nodes were silent and could have missed someone.
    """
    settings, recorder = call.services.settings, call.services.recorder

    def rates(node_id: str) -> list[Figure]:
        wanted = _RATE_SCOPES if settings.config.history.record_vitals else {}
        return [figure for figure, scope in wanted.items() if call.may(scope, node_id)]

    question = Question(
        since=arguments.since,
        until=arguments.until,
        node_id=call.node_id,
        room=arguments.room,
        granted=granted_nodes(call, Scope.HISTORY),
        live_nodes=recorder.real_nodes(),
        rates=rates,
    )
    await recorder.catch_up()
    return await summarise(settings, recorder.use, question, recorder.recording())
