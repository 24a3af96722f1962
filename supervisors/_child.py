"""A worker's declaration, and what it is handed while it runs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, Self, TypeVar

import trio

from ._mailbox import Mailbox
from ._ref import Ref
from ._restarts import Restart
from ._run import Run, Spec

M = TypeVar("M")


class Context(Generic[M]):
    """One run's view of its supervisor and its mailbox.

    Iterating yields messages until the actor is asked to stop and the mailbox is drained. A
    cancelled receive loses no message. Without a ref there are none: it waits to be cancelled.
    """

    __slots__ = ("_run",)

    def __init__(self, run: Run) -> None:
        self._run = run

    def started(self) -> None:
        """Say that set-up is done, so the next child may start. Call it once."""
        self._run.mark_started()

    def batches(self) -> AsyncIterator[list[M]]:
        """Iterate over lists of everything queued, at one checkpoint a list."""
        return _Batches(self._run.mailbox)

    async def receive_batch(self, deadline: float) -> list[M] | None:
        """Everything queued, or an empty list at `deadline`. None once it is time to stop."""
        with trio.move_on_at(deadline):
            return await anext(self.batches(), None)
        mailbox = self._run.mailbox
        # A deadline that is always past must starve neither the messages nor the stop.
        return [] if mailbox is None else mailbox.take_all() or ([] if mailbox.is_open else None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> M:
        mailbox: Mailbox[M] | None = self._run.mailbox
        if mailbox is None:
            await trio.sleep_forever()
        if await mailbox.wait_readable():
            return mailbox.take()
        raise StopAsyncIteration


class _Batches(Generic[M]):
    # Not an async generator, which one cancelled receive would finish for good.
    __slots__ = ("_mailbox",)

    def __init__(self, mailbox: Mailbox[M] | None) -> None:
        self._mailbox = mailbox

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[M]:
        if self._mailbox is None:
            await trio.sleep_forever()
        if await self._mailbox.wait_readable():
            return self._mailbox.take_all()
        raise StopAsyncIteration


class Child(Spec):
    """A worker: `run` is called afresh at each start. Returning is normal, raising is a crash.

    With a `ref`, stopping closes the mailbox, waits `shutdown_timeout` and then cancels. Without
    one it cancels at once. Either way the supervisor waits for the exit.

    A `significant` child stops its supervisor when it returns, and crashes it when it ends for
    good in a crash.
    """

    __slots__ = ("run",)

    kind = "worker"

    def __init__(
        self,
        name: str,
        run: Callable[[Context[M]], Awaitable[object]],
        *,
        ref: Ref[M] | None = None,
        restart: Restart = Restart.PERMANENT,
        start_timeout: float = 5.0,
        shutdown_timeout: float = 5.0,
        significant: bool = False,
    ) -> None:
        if not (start_timeout > 0 and shutdown_timeout >= 0):
            raise ValueError(f"{name}: start_timeout must be above 0, shutdown_timeout 0 or more")
        super().__init__(name, restart, significant)
        self.run: Callable[[Context[Any]], Awaitable[object]] = run
        self.ref = ref
        self.start_timeout = start_timeout
        self.shutdown_timeout = shutdown_timeout

    def _live(self, run: Run) -> Awaitable[object]:
        return self.run(Context(run))
