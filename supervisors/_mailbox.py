"""The queue of one run.

Invariants:

- Senders wait only while the queue is full, and a freed place goes straight to the first of
  them, so nobody overtakes a waiting sender.
- A message leaves the queue only after the receiver's last checkpoint, so a cancelled receive
  loses nothing.
- A closed mailbox takes no messages and has no waiting senders.
"""

from collections import OrderedDict, deque
from typing import Any, Generic, TypeVar

import attrs
import trio
from trio.lowlevel import Abort, Task, enable_ki_protection

from ._errors import CalleeDied, CallError, NotRunning
from ._events import Monitor
from ._reply import Reply

M = TypeVar("M")

# Stands in for the queue until the first message, as an empty deque takes 600 bytes.
_UNUSED: deque[Any] = deque(maxlen=0)


@attrs.define
class _Offer(Generic[M]):
    message: M
    accepted: bool = False


class Mailbox(Generic[M]):
    __slots__ = (
        "_capacity",
        "_receiver",
        "_senders",
        "calls",
        "is_open",
        "monitor",
        "owner",
        "path",
        "queue",
    )

    def __init__(self, path: str, capacity: int, monitor: Monitor) -> None:
        self.path = path
        self.monitor = monitor
        self.owner: Task | None = None
        self.is_open = True
        self.queue: deque[M] = _UNUSED
        self.calls: dict[Reply[Any], M] = {}  # those whose caller still waits
        self._capacity = capacity
        self._receiver: Task | None = None
        self._senders: OrderedDict[Task, _Offer[M]] | None = None

    def put_nowait(self, message: M) -> bool:
        """Queue `message` if there is room."""
        if len(self.queue) >= self._capacity:
            return False
        if self.queue is _UNUSED:
            self.queue = deque()
        self.queue.append(message)
        if self._receiver is not None:
            self._wake_receiver()
        return True

    def replace_oldest(self, message: M) -> None:
        oldest = self.queue.popleft()
        self.queue.append(message)
        for reply, request in self.calls.items():
            if request is oldest:
                reply.fail(CallError(f"{self.path} dropped the call from its full mailbox"))

    @enable_ki_protection
    async def put_when_room(self, message: M) -> None:
        """Wait in line at a full mailbox. If cancelled, `message` is not queued."""
        task = trio.lowlevel.current_task()
        if task is self.owner:
            raise RuntimeError(f"{self.path} would wait forever for room in its own mailbox")
        senders = self._senders = self._senders or OrderedDict()
        offer = senders[task] = _Offer(message)

        def leave_line(_: object) -> Abort:
            del senders[task]
            return Abort.SUCCEEDED

        await trio.lowlevel.wait_task_rescheduled(leave_line)
        if not offer.accepted:
            raise NotRunning(f"{self.path} stopped before it had room")

    @enable_ki_protection
    async def wait_readable(self) -> bool:
        """Pass one checkpoint; return False if the mailbox is closed and drained."""
        if self.queue or not self.is_open:
            await trio.lowlevel.checkpoint()
        while self.is_open and not self.queue:
            if self._receiver is not None:
                raise trio.BusyResourceError(f"another task is receiving for {self.path}")
            self._receiver = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(self._stop_receiving)
        return bool(self.queue)

    def take(self) -> M:
        message = self.queue.popleft()
        if self._senders:
            self._admit_senders()
        return message

    def take_all(self) -> list[M]:
        messages = list(self.queue)
        self.queue.clear()
        self._admit_senders()
        return messages

    @enable_ki_protection
    def close(self) -> None:
        """Take no more messages; those queued can still be received."""
        self.is_open = False
        self._wake_receiver()
        while self._senders:
            trio.lowlevel.reschedule(self._senders.popitem(last=False)[0])

    def discard(self, reason: Exception | None) -> int:
        """Fail every open call and empty the queue. Return how many messages were lost."""
        self.close()
        self.owner = None
        for reply in self.calls:
            died = CalleeDied(f"{self.path} ended before it replied")
            died.__cause__ = reason
            reply.fail(died)
        return len(self.take_all())

    @enable_ki_protection
    def _admit_senders(self) -> None:
        while self._senders and len(self.queue) < self._capacity:
            task, offer = self._senders.popitem(last=False)
            self.queue.append(offer.message)
            offer.accepted = True
            trio.lowlevel.reschedule(task)

    @enable_ki_protection
    def _wake_receiver(self) -> None:
        if self._receiver is not None:
            trio.lowlevel.reschedule(self._receiver)
            self._receiver = None

    def _stop_receiving(self, _: object) -> Abort:
        self._receiver = None
        return Abort.SUCCEEDED
