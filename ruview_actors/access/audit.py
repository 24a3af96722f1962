"""The audit actor: gathers decisions in memory and writes them within a second."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import attrs
import trio

from ruview_actors.access.trail import AuditEntry, Key, Trail
from ruview_actors.duty.clock import Clock
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.times import DAY_MS, now_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import Database, Unavailable
from supervisors import Child, Context, Ref, Reply

logger = logging.getLogger(__name__)
T = TypeVar("T")

FLUSH_INTERVAL_S = 0.7
SEAL_INTERVAL_S = 600
PRUNE_INTERVAL_S = 60
DEADLINE_S = 3.0
MAX_PENDING = 50_000


@attrs.frozen
class _Query:
    read: Callable[[Trail], list[AuditEntry]]
    reply: Reply[list[AuditEntry]]


class Audit:
    """Pending entries outlive the actor, so its crash loses none."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._limits, self._clock = settings.config.audit, clock
        self._max_bytes = int(self._limits.max_mb * 1e6)
        self._ref: Ref[_Query] = Ref()
        self._pending: dict[Key, AuditEntry] = {}
        self._unwritten: list[AuditEntry] = []
        place = settings.home.audit
        self._trail = Database(place, partial(Trail, place), deadline_s=DEADLINE_S)
        self.failure: str | None = "it is not open yet"

    def child(self) -> Child:
        return Child("audit", self._run, ref=self._ref, start_timeout=30, shutdown_timeout=15)

    def record(self, agent: str, tool: str, node: str | None, allowed: bool, reason: str) -> None:
        key = (agent, tool, node, reason)
        if entry := self._pending.get(key):
            entry.count += 1
        elif len(self._pending) < MAX_PENDING or node is None:
            self._pending[key] = AuditEntry(now_ms(), agent, tool, node, allowed, reason)
        else:
            self.record(agent, tool, None, allowed, reason)

    async def newest(
        self, *, agent: str | None, since_ms: int, before_id: int | None, limit: int
    ) -> list[AuditEntry]:
        read = partial(
            Trail.newest, agent=agent, since_ms=since_ms, before_id=before_id, limit=limit
        )
        return await self._ref.call(partial(_Query, read))

    async def _run(self, context: Context[_Query]) -> None:
        try:
            await self._flush()
            context.started()
            seal_at = prune_at = trio.current_time() + FLUSH_INTERVAL_S
            while (
                queries := await context.receive_batch(trio.current_time() + FLUSH_INTERVAL_S)
            ) is not None:
                await self._flush()
                for query in queries:
                    await self._answer(query)
                if trio.current_time() >= seal_at:
                    await self._use(Trail.seal)
                    seal_at = trio.current_time() + SEAL_INTERVAL_S
                if trio.current_time() >= prune_at and not await self._prune():
                    prune_at = trio.current_time() + PRUNE_INTERVAL_S
        finally:
            with trio.CancelScope(shield=True):
                await self._flush()
                await self._use(Trail.seal)
                await self._trail.aclose()
            self.failure = "it is being reopened"

    async def _answer(self, query: _Query) -> None:
        if (entries := await self._use(query.read)) is None:
            message = f"The audit trail cannot be read: {self.failure}."
            query.reply.fail(Refusal(Code.STORAGE_UNAVAILABLE, message))
        else:
            query.reply.set(entries)

    async def _flush(self) -> None:
        # While the disk fails, later decisions keep adding up in `_pending`, which is bounded.
        if not self._unwritten:
            self._unwritten, self._pending = list(self._pending.values()), {}
        is_due = bool(self._unwritten or self.failure)
        if is_due and await self._use(self._append):
            self.failure = None

    def _append(self, trail: Trail) -> bool:
        trail.count(self._unwritten, self._max_bytes)
        self._unwritten = []
        return True

    async def _prune(self) -> bool:
        before_ms = self._clock.proved_ms() - int(self._limits.retention_days * DAY_MS)

        def prune(trail: Trail) -> bool:
            end = time.monotonic() + FLUSH_INTERVAL_S / 2
            while more := trail.prune(before_ms, self._max_bytes):
                if time.monotonic() > end:
                    break
            return more

        return bool(await self._use(prune, vital=True))

    async def _use(self, work: Callable[[Trail], T], *, vital: bool = False) -> T | None:
        """Run `work` in a thread. A storage fault gives None, and is kept in `failure`."""
        try:
            return await self._trail.use(work, vital=vital)
        except Unavailable as error:
            if error.reason != self.failure:
                logger.error("the audit trail cannot be written: %s", error.__cause__ or error)
            self.failure = error.reason
            return None
