"""MCP on stdin and stdout: one message a line."""

import trio

from ruview_actors.policy.rules import Identity
from ruview_actors.protocol.conversation import Conversation
from ruview_actors.protocol.core import Core
from ruview_actors.protocol.jsonrpc import INVALID_REQUEST, MAX_MESSAGE_BYTES, RpcError
from ruview_actors.transport.pipes import CONGESTED_BYTES, Input, Output
from supervisors import Child, Context, Restart

# After stdin closes, for the answers that a shell pipeline is still waiting for.
_LAST_ANSWERS_S = 1.0
_LINES_PER_TURN = 16
_TOO_LONG = RpcError(INVALID_REQUEST, "The message is over the limit of 1 MiB").encode(None)


class StdioTransport:
    """The pipes and the half-read line outlive the actor, so its crash does not garble them."""

    def __init__(self, core: Core, who: Identity, stdin: int, stdout: int) -> None:
        self._input = Input(stdin)
        self._output = Output(stdout)
        self._conversation = Conversation(core, who, self._output, self._output.send)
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
                while data := await self._input.read():
                    await self._receive(data, requests)
                await self._receive(b"\n", requests)
                nursery.cancel_scope.relative_deadline = _LAST_ANSWERS_S
            await self._output.wait_below(1)
            nursery.cancel_scope.cancel()

    async def _receive(self, data: bytes, requests: trio.Nursery) -> None:
        *lines, rest = data.split(b"\n")
        for number, line in enumerate(lines, start=1):
            if self._unfinished or self._skipping:
                self._extend(line)
                line, self._skipping = bytes(self._unfinished), False
                self._unfinished.clear()
            if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                self._conversation.receive(line, requests.start_soon)
            if number % _LINES_PER_TURN == 0:
                await trio.lowlevel.checkpoint()
            await self._output.wait_below(CONGESTED_BYTES)
        if rest:
            self._extend(rest)

    def _extend(self, part: bytes) -> None:
        if not self._skipping:
            self._unfinished += part
        if len(self._unfinished) > MAX_MESSAGE_BYTES:
            self._unfinished.clear()
            self._skipping = True
            self._output.send(_TOO_LONG)
