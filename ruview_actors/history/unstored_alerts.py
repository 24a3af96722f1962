"""Who alerts an incident that cannot be stored, and so cannot be handed over in the file.

The process on duty lists in its claim the incidents that it has had in hand. Another process that
has one which nobody lists asks for duty, to send it.
"""

import zlib
from collections.abc import Iterable, Sequence

from ruview_actors.household.falls import BURST_GAP_S
from ruview_actors.model.events import Event

Mark = tuple[int, int]  # a hash of the place, and the time

_LISTED = 16
_PATIENCE_S = 2.0  # for the process on duty to list it
_SENDING_S = 5.0


class UnstoredAlerts:
    def __init__(self) -> None:
        self._handled: dict[Mark, float] = {}  # and since when
        self._waiting: dict[Mark, float] = {}

    @property
    def handled(self) -> tuple[Mark, ...]:
        return tuple(self._handled)

    def note(self, incidents: Iterable[Event], now: float, *, on_duty: bool) -> None:
        """`incidents` are all that are unstored and that no other process lists."""
        marks = list(map(_mark, incidents))[-_LISTED:]
        self._waiting = {m: self._waiting.get(m, now) for m in marks if m not in self._handled}
        if on_duty:
            handled = self._handled | dict.fromkeys(self._waiting, now)
            self._handled, self._waiting = dict(list(handled.items())[-_LISTED:]), {}

    def needs_duty(self, now: float) -> bool:
        return any(now - at > _PATIENCE_S for at in self._waiting.values()) or any(
            now - at < _SENDING_S for at in self._handled.values()
        )


def is_among(incident: Event, marks: Sequence[Mark]) -> bool:
    place, at_ms = _mark(incident)
    return any(place == other and abs(at_ms - ms) <= BURST_GAP_S * 1000 for other, ms in marks)


def _mark(incident: Event) -> Mark:
    return zlib.crc32(f"{incident.topic} {incident.room}".encode()), incident.timestamp_ms
