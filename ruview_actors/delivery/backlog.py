"""A bounded list of events that readers page through by cursor, consuming nothing."""

from collections.abc import Hashable

from ruview_actors.delivery.fan_out import Event

CAPACITY = 256


class Backlog:
    """Cursors count from 1 with no gaps, so a reader can tell how much it missed."""

    def __init__(self) -> None:
        self._events: dict[Hashable, tuple[int, Event]] = {}
        self.last_cursor = 0
        self.last_change = 0  # the cursor of the newest event that is not a frame

    def append(self, event: Event) -> None:
        self.last_cursor += 1
        key: Hashable = self.last_cursor
        if event.is_frame:
            key = event.node_id
            self._events.pop(key, None)
        else:
            self.last_change = self.last_cursor
        self._events[key] = (self.last_cursor, event)
        if len(self._events) > CAPACITY:
            del self._events[next(iter(self._events))]

    def after(self, cursor: int) -> list[tuple[int, Event]]:
        newer = []
        for entry in reversed(self._events.values()):
            if entry[0] <= cursor:
                break
            newer.append(entry)
        return newer[::-1]
