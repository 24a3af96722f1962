"""The Tasks extension: a long poll that goes on without its request, and ends on the event."""

from contextlib import suppress
from functools import partial

import msgspec
import trio

from ruview_actors.model.errors import Refusal
from ruview_actors.model.times import iso_utc, now_ms
from ruview_actors.server.protocol.content import tool_error, tool_result
from ruview_actors.server.protocol.exchange import Exchange, Peer, Work
from ruview_actors.server.protocol.jsonrpc import (
    INVALID_PARAMS,
    Capabilities,
    Params,
    Request,
    RequestMeta,
    RpcError,
    text_param,
)
from ruview_actors.server.protocol.versions import SERVER_META
from ruview_actors.sessions.quota import Handles, Quota
from ruview_actors.sessions.registry import Sessions
from ruview_actors.settings.config import Limits
from ruview_actors.tools.gate.gate import LongPoll

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
MISSING_CAPABILITY = -32021
LONGEST_WAIT_S = 86_400
KEPT_AFTER_S = 600
POLL_INTERVAL_MS = 1000


def declares_tasks(params: Params) -> bool:
    match params.meta:
        case RequestMeta(capabilities=Capabilities(extensions=dict(extensions))):
            return TASKS_EXTENSION in extensions
    return False


class _Task:
    def __init__(self, poll: LongPoll) -> None:
        self.poll = poll
        self.id = ""
        self.status = "working"
        self.created_ms = self.updated_ms = now_ms()
        self.waiting = trio.CancelScope()

    async def run(
        self, handles: Handles["_Task"], agent: str, *, task_status: trio.TaskStatus[None]
    ) -> None:
        with handles.issued(agent, self) as self.id:
            task_status.started()
            with self.waiting, suppress(Refusal):
                await self.poll.finish(LONGEST_WAIT_S)
            self.settle("completed")
            await trio.sleep(KEPT_AFTER_S)

    def settle(self, status: str) -> None:
        if self.status == "working":
            self.status, self.updated_ms = status, now_ms()
            self.waiting.cancel()

    def fields(self) -> dict[str, object]:
        working = self.status == "working"
        wait_ms = LONGEST_WAIT_S * 1000 if working else self.updated_ms - self.created_ms
        return {
            "taskId": self.id,
            "status": self.status,
            "createdAt": iso_utc(self.created_ms),
            "lastUpdatedAt": iso_utc(self.updated_ms),
            "ttlMs": max(0, wait_ms) + KEPT_AFTER_S * 1000,
            "pollIntervalMs": POLL_INTERVAL_MS,
        }


class Tasks:
    def __init__(self, limits: Limits, sessions: Sessions) -> None:
        self._sessions = sessions
        self._handles: Handles[_Task] = Handles(
            "task", Quota("tasks", total=limits.streams, per_agent=limits.streams_per_agent)
        )

    async def start(self, poll: LongPoll, peer: Peer) -> bytes:
        task = _Task(poll)
        session = peer.session or self._sessions.of_agent(peer.who)
        await session.start(partial(task.run, self._handles, peer.who.agent))
        return msgspec.json.encode({"resultType": "task", "_meta": SERVER_META, **task.fields()})

    def get(self, request: Request, peer: Peer) -> bytes | Work:
        task = self._find(request, peer)
        if task.status != "completed":
            return msgspec.json.encode(task.fields())

        async def with_result(exchange: Exchange) -> bytes:
            # No result is kept: reading consumes nothing, so it passes the gate again now.
            try:
                result = tool_result(await task.poll.finish(0), peer.version)
            except Refusal as refusal:
                result = tool_error(refusal, peer.version)
            complete = msgspec.Raw(b'{"resultType":"complete",' + result[1:])
            return msgspec.json.encode({**task.fields(), "result": complete})

        return with_result

    def cancel(self, request: Request, peer: Peer) -> bytes:
        self._find(request, peer).settle("cancelled")
        return b"{}"

    def update(self, request: Request, peer: Peer) -> bytes:
        """Our tasks never ask for input, and the extension says to ignore what was not asked."""
        self._find(request, peer)
        return b"{}"

    def _find(self, request: Request, peer: Peer) -> _Task:
        if not declares_tasks(request.params):
            raise RpcError(
                MISSING_CAPABILITY,
                f"The request must declare the extension {TASKS_EXTENSION}",
                {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}},
                http_status=400,
            )
        if task := self._handles.find(peer.who.agent, text_param(request.params, "taskId")):
            return task
        raise RpcError(INVALID_PARAMS, "There is no such task, or it has expired")
