"""Standard input and output without blocking the loop."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

_READ_BYTES = 16_384
CONGESTED_BYTES = 1 << 20
_MAX_HELD_NOTIFICATIONS = 256


def _can_poll(descriptor: int) -> bool:
    """Files, terminals and everything on Windows need a thread instead."""
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


@contextmanager
def claimed_stdout() -> Iterator[int]:
    """A descriptor for the real stdout. Whatever else is printed goes to stderr."""
    descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        yield descriptor
    finally:
        if sys.platform != "win32" and _can_poll(descriptor):
            os.set_blocking(descriptor, True)  # a script's next command may share the pipe


class InputPipe:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.polled = _can_poll(descriptor)

    async def read(self) -> bytes:
        """Empty at the end."""
        try:
            if self.polled:
                await trio.lowlevel.wait_readable(self._descriptor)
                return os.read(self._descriptor, _READ_BYTES)
            return await trio.to_thread.run_sync(
                os.read, self._descriptor, _READ_BYTES, abandon_on_cancel=True
            )
        except ConnectionError:
            return b""


class OutputPipe:
    """Writes lines. While the client is not reading, notifications are merged or dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.polled = _can_poll(descriptor)
        if self.polled and sys.platform != "win32":
            os.set_blocking(descriptor, False)
        self.backlog = bytearray()
        self._held: dict[bytes, None] = {}
        self._has_backlog = trio.lowlevel.ParkingLot()
        self._progress = trio.lowlevel.ParkingLot()

    def send(self, message: bytes) -> None:
        line = message + b"\n"
        if self.polled and not self.backlog:
            with suppress(OSError):  # `pump` waits for room, or meets the error again and ends
                line = line[os.write(self._descriptor, line) :]
        if line:
            self.backlog += line
            self._has_backlog.unpark()

    def send_event(self, message: bytes, event_id: int | None = None) -> None:
        if len(self.backlog) < CONGESTED_BYTES and not self._held:
            self.send(message)
            return
        self._held[message] = None
        if len(self._held) > _MAX_HELD_NOTIFICATIONS:
            del self._held[next(iter(self._held))]

    def close(self) -> None:
        """The pipe outlives any session."""

    async def wait_below(self, backlog_bytes: int) -> None:
        while len(self.backlog) >= backlog_bytes:
            await self._progress.park()

    async def drain(self, *, patience_s: float) -> None:
        """Return once all is written, or the client has taken nothing for `patience_s`."""
        with trio.move_on_after(patience_s) as waiting:
            while self.backlog:
                await self._progress.park()
                waiting.relative_deadline = patience_s

    async def pump(self) -> None:
        """Write the backlog. Returns when the client has closed its end."""
        while True:
            while not self.backlog:
                await self._has_backlog.park()
            chunk = bytes(self.backlog[:65_536])
            try:
                if self.polled:
                    await trio.lowlevel.wait_writable(self._descriptor)
                    written = os.write(self._descriptor, chunk)
                else:
                    written = await trio.to_thread.run_sync(
                        os.write, self._descriptor, chunk, abandon_on_cancel=True
                    )
            except BlockingIOError:
                continue
            except OSError:
                return
            del self.backlog[:written]
            if len(self.backlog) < CONGESTED_BYTES:
                held, self._held = self._held, {}
                for message in held:
                    self.send(message)
            self._progress.unpark_all()
