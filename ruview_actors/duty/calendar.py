"""How far the wall clock is believed. It is handed the time, as Unix seconds, and does no I/O."""

from msgspec import Struct, structs

from ruview_actors.model.events import Event

_EARLIEST = 1_735_689_600  # 2025; a machine with no clock battery starts long before it
_SLACK_S = 2.0
_BELIEVED_GAP_S = 3600.0
_PROOF_S = 86_400.0


class Calendar(Struct):
    """A time over an hour past the proved one is proved once the clock has gone on from it for a
    day. Until then it is used for dates, which can be corrected, and not for erasing.
    """

    version: int = 1
    proved_at: float = 0
    latest_at: float = 0  # the furthest that the clock has been
    doubted_at: float = 0  # where an unproved stretch began, or 0

    def note(self, now: float) -> None:
        if now < _EARLIEST:
            return
        if self.doubted_at and now < self.doubted_at - _BELIEVED_GAP_S:
            self.take_back()
        if self.doubted_at and now - self.doubted_at >= _PROOF_S:
            self.doubted_at, self.proved_at = 0, min(now, self.latest_at)
        if now - self.proved_at > _BELIEVED_GAP_S:
            self.doubt(now)
        elif not self.doubted_at:
            self.proved_at = max(now, self.proved_at)
        self.latest_at = max(now, self.latest_at)

    def doubt(self, now: float) -> None:
        """The clock was set ahead, which needs proof however short the step."""
        self.doubted_at = self.doubted_at or now

    def take_back(self) -> None:
        """The unproved time was wrong."""
        self.doubted_at, self.latest_at = 0, self.proved_at

    def behind_s(self, now: float) -> float:
        """By how much the clock is known to be slow, or to have been fast."""
        behind_s = max(self.latest_at, _EARLIEST) - now
        return behind_s if behind_s > _SLACK_S else 0

    def may_have_reached(self, now: float) -> float:
        """A clock that is wrong by so much may be wrong by as much again."""
        return max(now, self.latest_at) + self.behind_s(now)


class Correction(Struct, frozen=True):
    """What a wrong clock dated from `first_ms` to `last_ms` happened `by_ms` later."""

    first_ms: int
    last_ms: int
    by_ms: int

    def moved(self, at_ms: int, now_ms: int) -> int:
        # A clock that was set back comes by the same times again, and then they are right.
        first_ms = self.first_ms if self.by_ms > 0 else max(self.first_ms, now_ms + 1)
        return at_ms + self.by_ms if first_ms <= at_ms <= self.last_ms else at_ms

    def applied(self, event: Event, now_ms: int) -> Event:
        times = {
            name: self.moved(value, now_ms)
            for name in event.__struct_fields__
            if name.endswith("_ms") and isinstance(value := getattr(event, name), int)
        }
        return structs.replace(event, **times)
