"""Tells connections when their sockets are ready.

A task for each socket would cost a system call and a task switch for each request. On Linux,
one task waits on the kernel's queue of ready sockets instead, and serves many in a turn.
"""

import select
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Protocol

import trio

READ, WRITE = 1, 4  # as EPOLLIN and EPOLLOUT
# Bounds how long ingest and the other actors wait for their turn.
_TURN_S = 0.001
_READY_AT_ONCE = 16
# Tasks later in our own round do not show as runnable, so one quiet look proves little.
_QUIET_ROUNDS = 4

OnReady = Callable[[], None]


class Poller(Protocol):
    def watch(self, sock: socket.socket, interest: int, on_ready: OnReady) -> None:
        """Replace what is asked of `sock`. With 0, forget it, as one must before closing it."""

    async def run(self) -> None: ...


def new_poller(nursery: trio.Nursery) -> Poller:
    if sys.platform == "linux":
        return QueuePoller()
    else:
        return TaskPoller(nursery)


if sys.platform == "linux":

    class QueuePoller:
        def __init__(self) -> None:
            self._queue = select.epoll()
            self._on_ready: dict[int, OnReady] = {}

        def watch(self, sock: socket.socket, interest: int, on_ready: OnReady) -> None:
            if self._queue.closed:
                return
            if self._on_ready.pop(sock.fileno(), None):
                self._queue.unregister(sock)
            if interest:
                self._queue.register(sock, interest)
                self._on_ready[sock.fileno()] = on_ready

        async def run(self) -> None:
            with self._queue as queue:
                was_long = False
                while True:
                    await trio.lowlevel.wait_readable(queue.fileno())
                    if was_long and _others_are_runnable():
                        await _give_way()
                    began = perf_counter()
                    self._take_turn(began + _TURN_S)
                    was_long = perf_counter() - began > _TURN_S / 4

        def _take_turn(self, turn_ends: float) -> None:
            """The kernel moves a socket that it reports to the back, so all get their share."""
            while ready := self._queue.poll(0, _READY_AT_ONCE):
                for descriptor, _ in ready:
                    if on_ready := self._on_ready.get(descriptor):
                        on_ready()
                if perf_counter() > turn_ends:
                    return


async def _give_way() -> None:
    """Let the other tasks have a turn as long as ours.

    A frame takes several steps to reach the cache, and Trio gives each task one step a round. At
    one round for each of our turns, heavy reading would leave the readings seconds behind.
    """
    turn_ends, quiet_rounds = perf_counter() + _TURN_S, 0
    while quiet_rounds < _QUIET_ROUNDS and perf_counter() < turn_ends:
        await trio.lowlevel.checkpoint()
        quiet_rounds = 0 if _others_are_runnable() else quiet_rounds + 1


def _others_are_runnable() -> bool:
    return trio.lowlevel.current_statistics().tasks_runnable > 0


class TaskPoller:
    """Works wherever Trio does."""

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
