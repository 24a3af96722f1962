"""MCP on stdin and stdout: one message a line."""

from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable

import trio

from ruview_actors.access.rules import Identity
from ruview_actors.relay.client_state import ClientState, may_last
from ruview_actors.relay.local_port import BEAT_S
from ruview_actors.server.pipes import CONGESTED_BYTES, InputPipe, OutputPipe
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

    def __init__(
        self, core: Core, who: Identity, stdin: int, stdout: int, client: ClientState | None = None
    ) -> None:
        """With `client`, it carries on from another bridge, and another can carry on from it."""
        self._input = InputPipe(stdin)
        self._output = OutputPipe(stdout)
        self._client = client
        respond = self._respond if client else self._output.send
        self._conversation = Conversation(core, who, self._output, respond)
        self._first_readings = core.first_readings
        self._lines: deque[bytes] = deque()  # of one read
        self._unfinished = bytearray()
        self._skipping = self._has_ended = False
        self._replayed = 0  # responses that may be to what was said again
        if client:
            self._output.backlog += client.unsent
            resumed = client.resume()
            self._replayed = resumed.count(b"\n")
            self._split(resumed + client.unread)
            del client.unsent[:], client.unread[:]

    def child(self) -> Child:
        return Child("transport", self._run, restart=Restart.TRANSIENT, significant=True)

    @property
    def can_hand_over(self) -> bool:
        return self._input.polled and self._output.polled and not self._has_ended

    def keep_pending(self) -> None:
        """What is unanswered when this stops will be asked of the next bridge."""
        self._conversation.tells_of_interruption = False

    def hand_over(self) -> None:
        """Once it has stopped."""
        if self._client:
            self._client.unsent += self._output.backlog
            self._client.unread += b"\n".join((*self._lines, self._unfinished))

    async def serve_relay(self) -> None:
        """Until the relay goes. Empty lines tell it that this process is not frozen."""
        self.keep_pending()
        try:
            async with trio.open_nursery() as nursery:

                async def beat() -> None:
                    while True:
                        await trio.sleep(BEAT_S)
                        await self._output.wait_below(1)
                        self._output.send(b"")

                nursery.start_soon(beat)
                await self._serve(lambda: None)
                nursery.cancel_scope.cancel()
        finally:
            self._conversation.close()

    async def _run(self, context: Context[None]) -> None:
        await self._serve(context.started)

    async def _serve(self, started: Callable[[], None]) -> None:
        async with trio.open_nursery() as nursery:

            async def pump() -> None:
                await self._output.pump()
                nursery.cancel_scope.cancel()

            nursery.start_soon(pump)
            started()
            async with trio.open_nursery() as requests:
                data: bytes | None = None
                while data != b"":
                    await self._answer_lines(requests)
                    data = await self._input.read()
                    self._split(data or b"\n")
                self._has_ended = self._conversation.tells_of_interruption = True
                await self._answer_lines(requests)
                requests.cancel_scope.relative_deadline = _LAST_ANSWERS_S
            await self._output.drain(patience_s=_STALLED_READER_S)
            nursery.cancel_scope.cancel()

    def _respond(self, response: bytes) -> None:
        if (client := self._client) and (client.pending or self._replayed):
            self._replayed -= bool(self._replayed and not client.pending)
            if not client.answered(response):
                return
        self._output.send(response)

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
            line = self._lines[0].removeprefix(BOM_UTF8).strip()
            if line and self._first_readings.awaited:
                await self._first_readings.wait_to_answer(line)
            self._lines.popleft()
            if line:
                waiting = self._conversation.in_flight
                self._conversation.receive(line, requests.start_soon)
                is_answered = self._conversation.in_flight == waiting
                if self._client and (not is_answered or may_last(line)):
                    self._client.asked(line, is_answered=is_answered)
            if len(self._lines) % _LINES_PER_TURN == _LINES_PER_TURN - 1:
                await trio.lowlevel.checkpoint()

    def _extend(self, part: bytes) -> None:
        if not self._skipping:
            self._unfinished += part
        if len(self._unfinished) > MAX_MESSAGE_BYTES:
            self._unfinished.clear()
            self._skipping = True
            self._output.send(_TOO_LONG)
