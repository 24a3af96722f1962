"""Tells connections when their sockets are ready.

A task for each socket would cost a system call and a task switch for each request. Where the
kernel has a queue of ready sockets, one task waits on that queue and serves them all in a turn.
"""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import trio

READ = selectors.EVENT_READ
WRITE = selectors.EVENT_WRITE
# Bounds how long ingest and the other actors wait for their turn.
_TURN_S = 0.0005

OnReady = Callable[[], None]


class Poller(Protocol):
    def watch(self, sock: socket.socket, interest: int, on_ready: OnReady) -> None:
        """Replace what is asked of `sock`. With 0, forget it, as one must before closing it."""

    async def run(self) -> None: ...


def new_poller(nursery: trio.Nursery) -> Poller:
    return QueuePoller() if hasattr(selectors.DefaultSelector, "fileno") else TaskPoller(nursery)


class QueuePoller:
    """epoll or kqueue."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._closed = False

    def watch(self, sock: socket.socket, interest: int, on_ready: OnReady) -> None:
        if not self._closed:
            if sock.fileno() in self._selector.get_map():
                self._selector.unregister(sock)
            if interest:
                self._selector.register(sock, interest, on_ready)

    async def run(self) -> None:
        queue: int = self._selector.fileno()  # type: ignore[attr-defined, unused-ignore]
        try:
            while True:
                if not (ready := self._selector.select(0)):
                    await trio.lowlevel.wait_readable(queue)
                    ready = self._selector.select(0)
                turn_ends = trio.current_time() + _TURN_S
                for number, (key, _) in enumerate(ready, start=1):
                    key.data()
                    if number % 8 == 0 and trio.current_time() > turn_ends:
                        await trio.lowlevel.checkpoint()
                        turn_ends = trio.current_time() + _TURN_S
                await trio.lowlevel.checkpoint()
        finally:
            self._closed = True
            self._selector.close()


class TaskPoller:
    """For Windows, which has no such queue that Trio could wait on."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._watches: dict[socket.socket, trio.CancelScope] = {}

    def watch(self, sock: socket.socket, interest: int, on_ready: OnReady) -> None:
        if previous := self._watches.pop(sock, None):
            previous.cancel()
            trio.lowlevel.notify_closing(sock)
        if interest:
            scope = self._watches[sock] = trio.CancelScope()
            self._nursery.start_soon(_poll, sock, interest, on_ready, scope)

    async def run(self) -> None:
        await trio.sleep_forever()


async def _poll(
    sock: socket.socket, interest: int, on_ready: OnReady, scope: trio.CancelScope
) -> None:
    wait = trio.lowlevel.wait_readable if interest == READ else trio.lowlevel.wait_writable
    with scope, suppress(trio.ClosedResourceError):
        while not scope.cancel_called:
            await wait(sock)
            if not scope.cancel_called:
                on_ready()
