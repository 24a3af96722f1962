"""Lets `stdio` and the commands in, each as the agent that it names: see `relay.local_port`."""

import hmac
import logging
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import trio

from ruview_actors.access.document import agent_name
from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.bridge import Bridge
from ruview_actors.directories import create_file, remove
from ruview_actors.model.errors import SetupError
from ruview_actors.model.readings import LinkState
from ruview_actors.relay import local_port as port_file
from ruview_actors.server.protocol.core import Core
from ruview_actors.server.protocol.first_readings import FirstReadings
from ruview_actors.server.stdio import StdioTransport
from ruview_actors.storage.worker import Crowded, Hung, Worker
from supervisors import Child, Context

logger = logging.getLogger(__name__)

MAX_CALLERS = 256
_MAX_STRANGERS = 32  # who have yet to give the secret
_MAX_GREETING_BYTES = 8192


def local_port(bridge: Bridge) -> Child:
    return Child("local", _LocalPort(bridge).run)


class _LocalPort:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._worker = bridge, Worker(2.0)
        self._first_readings = FirstReadings(bridge)  # counted from this process's start
        self._core_for: Callable[[str], Core] = lru_cache(maxsize=16)(self._new_core)
        self._secret, self._answer = secrets.token_hex(32).encode(), secrets.token_hex(32).encode()
        self._strangers: dict[trio.CancelScope, None] = {}
        self._callers = trio.CapacityLimiter(MAX_CALLERS)

    def _new_core(self, tools: str) -> Core:
        core = Core(self._bridge, self._bridge.catalogue_of(tools))
        core.first_readings = self._first_readings
        return core

    async def run(self, context: Context[None]) -> None:
        if sys.platform == "win32":
            context.started()
            await trio.sleep_forever()
        (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
        path = None
        try:
            async with trio.open_nursery() as nursery:
                await nursery.start(trio.serve_listeners, self._receive, [listener])
                try:
                    port = listener.socket.getsockname()[1]
                    path = await self._worker.run(partial(self._post, port))
                except (OSError, Hung) as error:
                    logger.error("stdio and the commands cannot reach this server: %s", error)
                context.started()
        finally:
            with trio.CancelScope(shield=True), suppress(Crowded, Hung):
                if path:
                    await self._worker.run(partial(remove, path))

    def _post(self, port: int) -> str:
        data_dir = str(self._bridge.settings.home.data_dir)
        port_file.clear_abandoned(data_dir)
        content = b" ".join((port_file.VERSION, b"%d" % port, self._secret, self._answer))
        return create_file(data_dir, f"{os.getpid()}-{port}{port_file.SUFFIX}", content)

    async def _receive(self, stream: trio.SocketStream) -> None:
        try:
            secret, *terms = (await self._greeting_of(stream)).split(b" ")
            if not hmac.compare_digest(secret, self._secret) or not self._callers.available_tokens:
                return
            agent, tools, sources = (bytes.fromhex(term.decode()).decode() for term in terms)
            if sources not in ("", port_file.sources()) and self._is_cut_off():
                return  # the caller may have the right address, where this process has a wrong one
            who, core = Identity(agent_name(agent), LOCAL), self._core_for(tools)
            await self._bridge.started.wait()
            await stream.send_all(self._answer)
        except (ValueError, SetupError, trio.BrokenResourceError):
            return  # the caller starts its own bridge, which says what is wrong
        descriptor = stream.socket.fileno()
        async with self._callers:
            await StdioTransport(core, who, descriptor, descriptor).serve_relay()

    def _is_cut_off(self) -> bool:
        return not any(
            link.state is LinkState.CONNECTED or not (link.last_error or link.optional)
            for link in self._bridge.cache.upstreams.values()
        )

    async def _greeting_of(self, stream: trio.SocketStream) -> bytes:
        """Empty if none comes. The longest silent give way, so that none can block the port."""
        line = b""
        if len(self._strangers) >= _MAX_STRANGERS:
            oldest = next(iter(self._strangers))
            del self._strangers[oldest]
            oldest.cancel()
        with trio.move_on_after(port_file.SILENCE_S) as waiting:
            self._strangers[waiting] = None
            try:
                while len(line) < _MAX_GREETING_BYTES and (data := await stream.receive_some(1024)):
                    if (line := line + data).endswith(b"\n"):
                        return line[:-1]
            finally:
                self._strangers.pop(waiting, None)
        return b""
