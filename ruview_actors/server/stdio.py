"""MCP on stdin and stdout: one message a line."""

from codecs import BOM_UTF8
from collections import deque

import trio

from ruview_actors.access.rules import Identity
from ruview_actors.server.pipes import CONGESTED_BYTES, Input, Output
from ruview_actors.server.protocol.conversation import Conversation
from ruview_actors.server.protocol.core import Core
from ruview_actors.server.protocol.jsonrpc import INVALID_REQUEST, MAX_MESSAGE_BYTES, RpcError
from supervisors import Child, Context, Restart

# After stdin closes, for the answers that a shell pipeline is still waiting for.
_LAST_ANSWERS_S = 0.7
_STALLED_READER_S = 0.8
_LINES_PER_TURN = 16
_TOO_LONG = RpcError(INVALID_REQUEST, "The message is over the limit of 1 MiB").encode(None)


class StdioTransport:
    """The pipes and the unanswered lines outlive the actor, so its crash loses none."""

    def __init__(self, core: Core, who: Identity, stdin: int, stdout: int) -> None:
        self._input = Input(stdin)
        self._output = Output(stdout)
        self._conversation = Conversation(core, who, self._output, self._output.send)
        self._first_readings = core.first_readings
        self._lines: deque[bytes] = deque()  # of one read
        self._unfinished = bytearray()
        self._skipping = False

    def child(self) -> Child:
        return Child("transport", self._run, restart=Restart.TRANSIENT, significant=True)

    async def _run(self, context: Context[None]) -> None:
        async with trio.open_nursery() as nursery:

            async def pump() -> None:
                await self._output.pump()
                nursery.cancel_scope.cancel()

            nursery.start_soon(pump)
            context.started()
            async with trio.open_nursery() as requests:
                data: bytes | None = None
                while data != b"":
                    await self._answer_lines(requests)
                    data = await self._input.read()
                    self._split(data or b"\n")
                await self._answer_lines(requests)
                requests.cancel_scope.relative_deadline = _LAST_ANSWERS_S
            await self._output.drain(patience_s=_STALLED_READER_S)
            nursery.cancel_scope.cancel()

    def _split(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        if lines and (self._unfinished or self._skipping):
            self._extend(lines[0])
            lines[0], self._skipping = bytes(self._unfinished), False
            self._unfinished.clear()
        self._lines.extend(lines)
        if rest:
            self._extend(rest)

    async def _answer_lines(self, requests: trio.Nursery) -> None:
        while self._lines:
            await self._output.wait_below(CONGESTED_BYTES)
            if line := self._lines.popleft().removeprefix(BOM_UTF8).strip():
                if self._first_readings.awaited:
                    await self._first_readings.wait_to_answer(line)
                self._conversation.receive(line, requests.start_soon)
            if len(self._lines) % _LINES_PER_TURN == _LINES_PER_TURN - 1:
                await trio.lowlevel.checkpoint()

    def _extend(self, part: bytes) -> None:
        if not self._skipping:
            self._unfinished += part
        if len(self._unfinished) > MAX_MESSAGE_BYTES:
            self._unfinished.clear()
            self._skipping = True
            self._output.send(_TOO_LONG)
