"""Watches the time: a wall clock that is wrong or jumps, and a process that was frozen."""

import logging
import math
import time
from collections import deque
from contextlib import suppress
from functools import partial

import msgspec
import trio

from ruview_actors.duty.calendar import Calendar, Correction
from ruview_actors.duty.handover import Moment
from ruview_actors.duty.lease import moment
from ruview_actors.model.times import iso_utc, to_ms
from ruview_actors.settings.home import Home
from ruview_actors.storage.files import replace_file
from ruview_actors.storage.sql import StorageError
from ruview_actors.storage.worker import Crowded, Hung, Worker
from supervisors import Child, Context

logger = logging.getLogger(__name__)

MAX_CORRECTIONS = 8
_TICK_S = 0.5
_SAVE_EVERY_S = 60.0
_JUMP_S = 2.0
_STALL_S = 2.0
_DRAIN_S = 0.5  # for reading what piled up in a stall
_WORTH_CORRECTING_S = 60.0
# A machine with no clock battery starts at the time when it stopped, until the network is up.
_BOOT_S = 3600.0
_LONGEST_OUTAGE_S = 30 * 86_400.0


class Clock:
    def __init__(self, home: Home) -> None:
        self._home, self._worker = home, Worker(2.0)
        self.calendar = Calendar()
        self.corrections: deque[Correction] = deque(maxlen=MAX_CORRECTIONS)
        self.jumps = 0
        self.stall_ms = (0, 0)  # from when to when the process last stood still
        self._ticked = Moment(math.inf, math.inf)
        self._stalled_at = self._drained_at = -math.inf
        self._save_now = trio.Event()
        self._offset_s = self._proved_loop_s = 0.0
        self._set_at = 0.0  # since when all dates are by the clock as it is set now

    def child(self) -> Child:
        return Child("clock", self._run)

    def proved_ms(self) -> int:
        """The time by which to do what cannot be undone."""
        self.check()
        return to_ms(min(self.calendar.proved_at, time.time()))

    @property
    def is_behind(self) -> bool:
        """Then the times that it gives may have been given before."""
        return bool(self.calendar.behind_s(time.time()))

    def arrival(self, read_at: float) -> float:
        """The earliest that a message can have come which was read then, on Trio's clock."""
        if read_at - self._ticked.loop_s > _STALL_S:
            self.check()
        return self._stalled_at if self._stalled_at < read_at < self._drained_at else read_at

    def save_soon(self) -> None:
        self._save_now.set()

    def check(self) -> None:
        now, wall = moment(), time.time()
        if now.since(self._ticked) > _STALL_S:
            self._stalled_at = self._ticked.loop_s + _TICK_S
            self._drained_at = now.loop_s + _DRAIN_S
            self.stall_ms = to_ms(wall - now.loop_s + self._stalled_at), to_ms(wall + _DRAIN_S)
        self._ticked = now
        jump_s = wall - now.loop_s - self._offset_s
        self._offset_s += jump_s
        proved_at = self.calendar.proved_at
        if abs(jump_s) > _JUMP_S:
            self._note_jump(wall, jump_s, proved_at + now.loop_s - self._proved_loop_s)
        self.calendar.note(wall)
        if self.calendar.proved_at != proved_at:
            self._proved_loop_s = now.loop_s

    def _note_jump(self, wall: float, jump_s: float, least: float) -> None:
        """`least` is the proved time and what has passed since, which no right clock is behind."""
        calendar, before = self.calendar, wall - jump_s
        logger.warning("the clock was set from %s to %s", *map(iso_utc, map(to_ms, (before, wall))))
        if jump_s > 0:
            is_boot = not self.jumps and before - self._set_at < _BOOT_S
            was_wrong = bool(calendar.behind_s(before)) or (is_boot and jump_s < _LONGEST_OUTAGE_S)
            if wall > least + _WORTH_CORRECTING_S:
                calendar.doubt(wall)
        elif was_wrong := bool(calendar.doubted_at) and wall > least - _WORTH_CORRECTING_S:
            calendar.take_back()
        calendar.note(wall)
        if was_wrong and not calendar.behind_s(wall) and abs(jump_s) > _WORTH_CORRECTING_S:
            first_ms, last_ms = to_ms(self._set_at - _TICK_S), to_ms(before + _TICK_S)
            self.corrections.append(Correction(first_ms, last_ms, to_ms(jump_s)))
            self._set_at += jump_s  # so that if this setting is wrong too, it all moves again
        else:
            self._set_at = wall
        self.jumps += 1
        self.save_soon()

    async def _run(self, context: Context[None]) -> None:
        if self._ticked.loop_s == math.inf:
            with suppress(Crowded, Hung):
                self.calendar = await self._worker.run(partial(read_calendar, self._home))
            self._set_at, self._proved_loop_s = time.time(), trio.current_time()
            self._offset_s = self._set_at - self._proved_loop_s
            if self.is_behind:
                logger.warning("the clock says %s, which has passed", iso_utc(to_ms(self._set_at)))
        self.check()
        context.started()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_saved)  # a slow disk must not look like a stall
                while True:
                    self.check()
                    await trio.sleep(_TICK_S)
        finally:
            with trio.CancelScope(shield=True):
                await self._save()

    async def _keep_saved(self) -> None:
        while True:
            self._save_now = trio.Event()
            await self._save()
            with trio.move_on_after(_SAVE_EVERY_S):
                await self._save_now.wait()

    async def _save(self) -> None:
        self.check()
        path, content = self._home.clock_file, msgspec.json.encode(self.calendar)

        with suppress(Crowded, Hung, OSError):  # history and audit report a bad disk
            await self._worker.run(partial(replace_file, path, content))


def read_calendar(home: Home) -> Calendar:
    """Blocks. A home with none is proved up to when it was last written."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(home.clock_file.read_bytes(), type=Calendar)
    written_at = time.time()
    if home.data_url:  # a new machine with a wrong clock must not expire the others' history
        from ruview_actors.storage.postgres import connect, reporting

        with suppress(StorageError), reporting(home.data_url), connect(home.data_url) as link:
            ((server_at,),) = link.execute("SELECT date_part('epoch', now())")
            written_at = min(written_at, server_at)
    for path in (home.history_file, home.audit_file):
        with suppress(OSError):
            written_at = min(written_at, path.stat().st_mtime)
    return Calendar(proved_at=written_at, latest_at=written_at)
