"""Turns a node's flagged packets into one fall for each burst, and watches for movement."""

from msgspec import UNSET, structs

from ruview_actors.model.events import BURST_GAP_MS, MAX_BURST_MS, Event
from ruview_actors.model.readings import Presence

# The fall itself is motion, so what comes this soon after the last flag does not count.
SETTLE_MS = 3_000


class Fall:
    def __init__(self, event: Event) -> None:
        self.event = event
        self._flagged_ms = event.timestamp_ms
        self.flag(event.timestamp_ms)

    def includes(self, unix_ms: int) -> bool:
        return (
            abs(unix_ms - self._flagged_ms) <= BURST_GAP_MS
            and unix_ms - self.event.timestamp_ms < MAX_BURST_MS
        )

    def flag(self, unix_ms: int) -> None:
        unix_ms = self._flagged_ms = max(unix_ms, self._flagged_ms)
        self.event = structs.replace(
            self.event, flagged_until_ms=unix_ms, movement_resumed=None, movement_resumed_ms=UNSET
        )

    def watch(self, presence: Presence, unix_ms: int) -> bool:
        """Return whether the event changed."""
        if presence.motion is None or unix_ms - self._flagged_ms < SETTLE_MS:
            return False
        # Real nodes report motion in rooms that they call empty.
        moved = presence.motion and presence.present
        if self.event.movement_resumed in (True, moved):
            return False
        self.event = structs.replace(
            self.event, movement_resumed=moved, movement_resumed_ms=unix_ms if moved else UNSET
        )
        return True
