"""Keeps a process's claim to duty renewed, for as long as whoever does the job runs it."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio

from ruview_actors.duty.claims import Board
from ruview_actors.duty.handover import BEAT_S, Contender, DutyState, Moment, Rank
from ruview_actors.storage.database import FAULTS
from ruview_actors.storage.sql import Connection
from ruview_actors.storage.worker import Crowded, Hung, Worker

logger = logging.getLogger(__name__)

_DEADLINE_S = 3.0
Handled = tuple[tuple[int, int], ...]


def moment() -> Moment:
    return Moment(trio.current_time(), time.monotonic())


class Lease:
    def __init__(
        self,
        board: Board,
        standing: Callable[[], tuple[Rank, Handled]],
        on_change: Callable[[], None],
    ) -> None:
        self._board, self._standing, self._on_change = board, standing, on_change
        self._worker = Worker(_DEADLINE_S)
        self._contender = Contender(secrets.token_hex(8))
        self.term = 0  # counts the times that duty was taken up
        self._failures = 0  # in a row

    @property
    def is_held(self) -> bool:
        """Ask right before each act: it turns false by itself while the process is frozen."""
        return self._contender.is_on_duty(moment())

    @property
    def is_served(self) -> bool:
        """Whether this process or another is on duty, or is just taking it over."""
        return self.is_held or any(
            each.state is not DutyState.WAITING for each in self._contender.rivals
        )

    @property
    def handled_elsewhere(self) -> list[tuple[int, int]]:
        return [mark for rival in self._contender.rivals for mark in rival.handled]

    def fence(self, history: Connection) -> None:
        """Blocks, within a transaction that only the holder may make. Raises Deposed."""
        self._board.fence(self._contender.name, history)

    def depose(self) -> None:
        self._contender.depose(moment())
        self._on_change()

    async def keep(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Started after the first beat."""
        await self._beat()
        task_status.started()
        while True:
            pause_s = BEAT_S if self._contender.rivals else 2 * BEAT_S
            is_settled = self._contender.state is DutyState.HOLDING and not self._failures
            await trio.sleep(pause_s if is_settled else BEAT_S / 2)
            await self._beat()

    async def give_up(self) -> None:
        self._contender = Contender(self._contender.name)
        with suppress(Crowded, Hung, *FAULTS):
            await self._worker.run(self._board.withdraw)

    async def _beat(self) -> None:
        contender, was_held = self._contender, self.is_held
        claim = contender.claim(*self._standing(), moment())
        others, granted = None, False
        try:
            exchange = partial(self._board.exchange, contender.name, claim)
            (others, granted), self._failures = await self._worker.run(exchange), 0
        except (Crowded, Hung, *FAULTS) as error:
            self._failures += 1
            if self._failures == 1:  # as after a freeze, when another may well be on duty
                return
            if self._failures == 2:
                cause = str(error) or "no answer"
                logger.error("cannot agree on duty, so an alert may be sent twice: %s", cause)
        was_held &= self.is_held
        contender.see(others, moment(), granted)
        if self.is_held != was_held:
            self.term += self.is_held
            self._on_change()
