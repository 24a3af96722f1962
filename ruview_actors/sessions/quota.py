"""Caps on what agents keep open, and the handles by which they find it again."""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ruview_actors.model.errors import Code, Refusal

T = TypeVar("T")


class Quota:
    def __init__(self, things: str, *, total: int, per_agent: int) -> None:
        self._things = things
        self._total = total
        self._per_agent = per_agent
        self._by_agent: Counter[str] = Counter()
        self.used = 0

    @contextmanager
    def taken(self, agent: str) -> Iterator[None]:
        if self._by_agent[agent] >= self._per_agent:
            raise self._refusal(f"{self._per_agent} for one agent")
        if self.used >= self._total:
            raise self._refusal(f"{self._total} in all")
        self._by_agent[agent] += 1
        self.used += 1
        try:
            yield
        finally:
            self.used -= 1
            self._by_agent[agent] -= 1
            if not self._by_agent[agent]:
                del self._by_agent[agent]

    def _refusal(self, limit: str) -> Refusal:
        message = f"Too many {self._things}: the limit is {limit}. End one, or wait for one to end."
        return Refusal(Code.LIMIT_EXCEEDED, message, retry_after_ms=1000)


class Handles(Generic[T]):
    """Random ids, stored under their agent, so that a foreign id looks like an unknown one."""

    def __init__(self, prefix: str, quota: Quota) -> None:
        self._prefix = prefix
        self.quota = quota
        self._held: dict[tuple[str, str], T] = {}

    @contextmanager
    def issued(self, agent: str, value: T) -> Iterator[str]:
        handle = f"{self._prefix}_{secrets.token_hex(16)}"
        with self.quota.taken(agent):
            self._held[agent, handle] = value
            try:
                yield handle
            finally:
                del self._held[agent, handle]

    def find(self, agent: str, handle: str) -> T | None:
        return self._held.get((agent, handle))
