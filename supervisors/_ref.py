"""The name by which others reach an actor."""

import contextlib
import enum
from collections.abc import Callable
from typing import Generic, TypeVar

import attrs
import trio

from ._errors import CallTimeout, NotRunning
from ._events import Monitor
from ._mailbox import Mailbox
from ._reply import Reply

M = TypeVar("M")
T = TypeVar("T")


class Overflow(enum.Enum):
    """What `send_nowait` does at a full mailbox."""

    REFUSE = "refuse"
    DROP_OLDEST = "drop_oldest"


@attrs.frozen
class MailboxStatistics:
    depth: int
    capacity: int
    dropped: int  # over all runs: refused, displaced, sent to nobody, or unread at an exit


class Ref(Generic[M]):
    """A stable name for the mailbox of an actor's current run."""

    __slots__ = ("_capacity", "_dropped", "_launched", "_mailbox", "_overflow")

    def __init__(self, *, capacity: int = 64, overflow: Overflow = Overflow.REFUSE) -> None:
        if capacity < 1:
            raise ValueError(f"capacity must be 1 or more, not {capacity}")
        self._capacity = capacity
        self._overflow = overflow
        self._dropped = 0
        self._mailbox: Mailbox[M] | None = None
        self._launched: trio.Event | None = None  # most refs are never waited for

    @property
    def running(self) -> bool:
        """True from the launch of a run until it ends or is asked to stop."""
        return self._mailbox is not None and self._mailbox.is_open

    async def wait_running(self) -> None:
        """Return once a run takes messages, as after a restart."""
        await trio.lowlevel.checkpoint()
        while not self.running:
            if self._launched is None:
                self._launched = trio.Event()
            await self._launched.wait()

    async def deliver(self, message: M, *, timeout: float = 5.0) -> None:
        """As `send`, but wait up to `timeout` for a restart. No checkpoint if there is room."""
        while not self.offer(message):
            with contextlib.suppress(NotRunning):
                return await self.send(message)
            with trio.move_on_after(timeout) as patience:
                await self.wait_running()
            if patience.cancelled_caught:
                raise NotRunning(f"the actor did not come back within {timeout:g} s")

    def offer(self, message: M) -> bool:
        """Queue `message` if there is room. Unlike `send_nowait`, it drops and counts nothing."""
        mailbox = self._mailbox
        return mailbox is not None and mailbox.is_open and mailbox.put_nowait(message)

    def send_nowait(self, message: M) -> bool:
        """Queue `message`. Return False if it was refused or the actor is not running."""
        mailbox = self._mailbox
        if mailbox is not None and mailbox.is_open:
            if mailbox.put_nowait(message):
                return True
            if self._overflow is Overflow.DROP_OLDEST:
                mailbox.replace_oldest(message)
                self._dropped += 1
                return True
        self._dropped += 1
        return False

    async def send(self, message: M) -> None:
        """Queue `message`, waiting for room. If cancelled, nothing was sent.

        Raises `NotRunning` if the actor is absent, or stops before it has room.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        mailbox = self._open_mailbox()
        if mailbox.put_nowait(message):
            await trio.lowlevel.cancel_shielded_checkpoint()
        else:
            await mailbox.put_when_room(message)

    async def call(self, request: Callable[[Reply[T]], M], *, timeout: float = 5.0) -> T:
        """Send `request(reply)` and return the answer. `timeout` covers the wait for room too.

        Raises `NotRunning`, `CalleeDied`, `CallTimeout` or what the actor gave to `reply.fail`.
        Neither a timeout nor a cancellation takes back a message that is already queued.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        mailbox = self._open_mailbox()
        if trio.lowlevel.current_task() is mailbox.owner:
            raise RuntimeError(f"{mailbox.path} called itself and could never reply")
        reply: Reply[T] = Reply()
        message = mailbox.calls[reply] = request(reply)
        try:
            with trio.move_on_after(timeout):
                if not mailbox.put_nowait(message):
                    await mailbox.put_when_room(message)
                return await reply._wait()
        finally:
            del mailbox.calls[reply]
        raise CallTimeout(f"{mailbox.path} did not reply within {timeout:g} s")

    def monitor(self) -> Monitor:
        """Watch the current run. Raises `NotRunning` if there is none."""
        return self._open_mailbox().monitor

    def statistics(self) -> MailboxStatistics:
        depth = 0 if self._mailbox is None else len(self._mailbox.queue)
        return MailboxStatistics(depth, self._capacity, self._dropped)

    def _open_mailbox(self) -> Mailbox[M]:
        if self._mailbox is None:
            raise NotRunning("the actor has not been started")
        if not self._mailbox.is_open:
            raise NotRunning(f"{self._mailbox.path} is not running")
        return self._mailbox

    def _attach(self, path: str, monitor: Monitor) -> Mailbox[M]:
        if self._mailbox is not None and self._mailbox.is_open:
            raise ValueError(f"{path}: its ref already belongs to {self._mailbox.path}")
        self._mailbox = Mailbox(path, self._capacity, monitor)
        if self._launched is not None:
            self._launched.set()
            self._launched = None
        return self._mailbox
