"""When some nodes could not see, so that an outage is never taken for stillness."""

from msgspec import Struct

LONG_GAP_S = 600  # after which nobody can be taken to be where they were
_SHORTEST_GAP_S = 5
_GAPS = 32


class BlindSpell(Struct, gc=False):
    from_at: float
    until_at: float


class Sight(Struct, omit_defaults=True):
    first_at: float = 0  # nothing was watched before
    blind_at: float = 0  # 0 while any of them is watching
    back_at: float = 0  # when the last long gap ended, or watching first began
    gaps: list[BlindSpell] = []

    def note(self, watching: bool, now: float) -> None:
        if not watching:
            self.blind_at = self.blind_at or now
        elif self.blind_at:
            if not self.first_at:
                self.first_at = self.back_at = now
            elif now - self.blind_at >= _SHORTEST_GAP_S:
                self.gaps = [*self.gaps[1 - _GAPS :], BlindSpell(self.blind_at, now)]
                self.back_at = now if now - self.blind_at > LONG_GAP_S else self.back_at
            self.blind_at = 0

    def unwatched_s(self, from_at: float, until_at: float) -> float:
        if not self.first_at:
            return until_at - from_at
        gaps = [
            BlindSpell(0, self.first_at),
            *self.gaps,
            BlindSpell(self.blind_at or until_at, until_at),
        ]
        return sum(max(0, min(gap.until_at, until_at) - max(gap.from_at, from_at)) for gap in gaps)
