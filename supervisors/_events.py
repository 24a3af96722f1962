"""Notices of what happened to a run."""

from typing import Literal

import attrs
import trio


@attrs.frozen
class Event:
    """One step in the life of the child at `path`; the root's path is `"."`."""

    kind: Literal["started", "exited", "crashed", "gave_up"]
    path: str
    error: Exception | None = None


class Monitor:
    """Watches one run. A restart is a new run and needs a new monitor."""

    __slots__ = ("_ended", "_event")

    def __init__(self) -> None:
        self._event: Event | None = None
        self._ended: trio.Event | None = None  # most runs are never waited for

    async def wait(self) -> Event:
        """Return the run's `exited` or `crashed` event, even if it ended before this call."""
        await trio.lowlevel.checkpoint()
        while self._event is None:
            if self._ended is None:
                self._ended = trio.Event()
            await self._ended.wait()
        return self._event

    def _notify(self, event: Event) -> None:
        self._event = event
        if self._ended is not None:
            self._ended.set()
