"""A bridge of this home, asked one line at a time: the running `serve`, or else a child process."""

import itertools
import math
import os
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
import trio

from ruview_actors.cli.remote.connection import CONNECT_S, Answer, ListedTool, Lost, Remote
from ruview_actors.cli.remote.target import import_path, stdio_command
from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.text import printable
from ruview_actors.relay.local_port import SILENCE_S

_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError)
_LAST_WORK_S = 10.0


class LineRemote(Remote):
    def __init__(self, agent: str, *, demo: bool) -> None:
        self._agent, self._demo = agent, demo
        self._ids = itertools.count(1)
        self._waiting: dict[int, trio.MemorySendChannel[Answer]] = {}
        self._sender: trio.abc.SendStream | None = None
        self._sending = trio.Lock()
        self._has_stopped = False

    async def tools(self) -> list[ListedTool]:
        return msgspec.convert(
            (await self._ask("tools/list", {}, CONNECT_S))["tools"], list[ListedTool]
        )

    async def _call(self, name: str, arguments: Answer, within_s: float) -> tuple[str, bool]:
        result = await self._ask("tools/call", {"name": name, "arguments": arguments}, within_s)
        return "".join(
            part.get("text", "") for part in result["content"]
        ), "isError" in result and result["isError"]

    async def _ask(self, method: str, params: Answer, within_s: float) -> Any:
        sender, receiver = trio.open_memory_channel[Answer](1)
        self._waiting[request_id := next(self._ids)] = sender
        try:
            with trio.move_on_after(within_s):
                await self._send(id=request_id, method=method, params=params)
                response = await receiver.receive()
                if "error" in response:
                    raise SetupError(f"{self.label}: {printable(response['error']['message'])}")
                return response["result"]
            with trio.move_on_after(1):
                await self._send(method="notifications/cancelled", params={"requestId": request_id})
        except (trio.EndOfChannel, *_BROKEN):
            if self._has_stopped:
                raise SetupError(f"{self.label} has stopped") from None
            raise Lost("the running `serve` has stopped answering") from None
        finally:
            del self._waiting[request_id]
        raise Lost(f"{self.label} gave no answer in {within_s:g} s")

    async def _send(self, **message: object) -> None:
        async with self._sending:
            if self._sender is None:
                raise trio.ClosedResourceError
            await self._sender.send_all(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")

    async def keep(
        self, to_serve: socket.socket | None, task_status: trio.TaskStatus[None]
    ) -> None:
        if to_serve:
            self.label = f"the running `serve`, as the agent `{self._agent}`"
            async with trio.SocketStream(trio.socket.from_stdlib_socket(to_serve)) as stream:
                self._sender = stream
                task_status.started()
                await self._read(stream, SILENCE_S)
        # The child in turn relays to a `serve` that comes, or comes back.
        self.label = f"a bridge started for this command, as the agent `{self._agent}`"
        self.label, self.is_own = "the demo" if self._demo else self.label, True
        child = await trio.lowlevel.open_process(
            [*stdio_command(self._agent, demo=self._demo), "--log-level", "error"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **import_path()},
        )
        assert child.stdin and child.stdout  # noqa: PT018
        try:
            self._sender = child.stdin
            if not to_serve:
                task_status.started()
            await self._read(child.stdout, math.inf)
            self._has_stopped = True
        finally:
            with trio.move_on_after(_LAST_WORK_S, shield=True):
                await child.stdin.aclose()
                await child.wait()
            child.kill()
            await trio.aclose_forcefully(child.stdout)

    async def _read(self, stream: trio.abc.ReceiveStream, silence_s: float) -> None:
        partial = b""
        with suppress(*_BROKEN), trio.move_on_after(silence_s) as silence:
            async for data in stream:
                silence.relative_deadline = silence_s
                *lines, partial = (partial + data).split(b"\n")
                for message in map(msgspec.json.decode, filter(None, lines)):
                    if waiting := self._waiting.get(message.get("id")):
                        waiting.send_nowait(message)
        self._sender = None
        for waiting in self._waiting.values():
            waiting.close()


@asynccontextmanager
async def open_lines(
    agent: str, to_serve: socket.socket | None, *, demo: bool = False
) -> AsyncIterator[Remote]:
    remote = LineRemote(agent, demo=demo)
    with ungrouped():
        async with trio.open_nursery() as nursery:
            await nursery.start(remote.keep, to_serve)
            if not to_serve:
                await remote.tools()  # the time for an answer does not cover a start
            yield remote
            nursery.cancel_scope.cancel()
