"""tools/call: at once, as a long poll with progress, or as a task."""

from collections.abc import Awaitable
from functools import partial

from ruview_actors.model.errors import Refusal
from ruview_actors.server.protocol.content import tool_error, tool_result
from ruview_actors.server.protocol.exchange import Exchange, Peer, Work
from ruview_actors.server.protocol.jsonrpc import Request, RequestMeta, as_table, named
from ruview_actors.server.protocol.tasks import Tasks, declares_tasks
from ruview_actors.sessions.outlet import notification
from ruview_actors.tools.catalogue import Catalogue, spellings
from ruview_actors.tools.gate.gate import Gate, LongPoll, Pending

SHORTEST_TASK_S = 5  # a caller who asks to wait less wants its answer by then


class ToolCalls:
    def __init__(self, gate: Gate, catalogue: Catalogue, tasks: Tasks) -> None:
        self._gate = gate
        self._tasks = tasks
        self._tools = {name: tool for tool in catalogue.tools for name in spellings(tool)}

    def call(self, request: Request, peer: Peer) -> bytes | Work:
        params = request.params
        tool = named("tool", self._tools, params)
        question = self._gate.question(tool, as_table(params.arguments, "arguments"))
        try:
            outcome = self._gate.answer(question, peer.who, peer.session)
        except Refusal as refusal:
            return tool_error(refusal, peer.version)
        if isinstance(outcome, bytes):
            return tool_result(outcome, peer.version)
        as_task = peer.version.modern and declares_tasks(params)
        token = params.meta.progress_token if isinstance(params.meta, RequestMeta) else None
        return partial(self._finish, outcome, as_task, token if type(token) in (int, str) else None)

    async def _finish(
        self, pending: Pending, as_task: bool, progress_token: object, exchange: Exchange
    ) -> bytes:
        version = exchange.peer.version
        try:
            if isinstance(outcome := await pending(), bytes):
                return tool_result(outcome, version)
            if as_task and outcome.seconds >= SHORTEST_TASK_S:
                return await self._tasks.start(outcome, exchange.peer)
            with exchange.waiting():
                return tool_result(await _poll(outcome, progress_token, exchange), version)
        except Refusal as refusal:
            return tool_error(refusal, version)


def _poll(poll: LongPoll, progress_token: object, exchange: Exchange) -> Awaitable[bytes]:
    def report(waited: int) -> None:
        progress = {"progressToken": progress_token, "progress": waited, "total": poll.seconds}
        exchange.notify(notification("notifications/progress", progress))

    return poll.finish(poll.seconds, None if progress_token is None else report)
