"""What the state machines share: their input, and timers that count only observed time."""

from msgspec import Struct


class Facts(Struct, kw_only=True, gc=False):
    """A node's fresh readings at one moment. None means that it has none."""

    now: float
    timestamp_ms: int
    elapsed_s: float  # observed time since the previous facts: 0 after a gap
    present: bool
    moving: bool | None = None
    n_persons: int | None = None
    breathing_bpm: float | None = None
    heart_bpm: float | None = None


class Dwell:
    """How long a condition has held. A lapse shorter than `grace_s` only pauses it."""

    def __init__(self, grace_s: float = 0) -> None:
        self.seconds = 0.0
        self._grace_s = grace_s
        self._lapse_s = 0.0
        self._held = False

    def advance(self, holds: bool, elapsed_s: float) -> float:
        if holds:
            # The time before the first sighting belongs to what came before.
            self.seconds += elapsed_s if self._held else 0
            self._lapse_s = 0
        else:
            self._lapse_s += elapsed_s
            if self._lapse_s >= self._grace_s:
                self.seconds = 0
        self._held = holds
        return self.seconds


class Latch:
    """On once `rising` has held for a time, and off once `falling` has."""

    def __init__(self, on_after_s: float, off_after_s: float) -> None:
        self._on_after_s, self._off_after_s = on_after_s, off_after_s
        self.reset()

    def reset(self) -> None:
        self.on = False
        # Estimates are noisy, and one outlier should not restart minutes of evidence.
        self._rising, self._falling = Dwell(self._on_after_s / 10), Dwell()

    def advance(self, rising: bool, falling: bool, elapsed_s: float) -> bool:
        if not self.on:
            self.on = self._rising.advance(rising, elapsed_s) >= self._on_after_s and rising
        elif self._falling.advance(falling, elapsed_s) >= self._off_after_s:
            self.reset()
        return self.on
