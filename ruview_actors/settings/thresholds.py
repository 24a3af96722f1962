"""The `[primitives]` table of config.toml."""

from typing import Annotated

import attrs
from msgspec import Meta

from ruview_actors.model.hours import Hours, minute_of_day

Positive = Annotated[float, Meta(gt=0)]
Multiple = Annotated[float, Meta(gt=1)]


@attrs.frozen
class Thresholds:
    gap_reset_s: Positive = 30
    sleep_after_s: Positive = 300
    wake_after_s: Positive = 30
    sleep_breathing_min_bpm: Positive = 8
    sleep_breathing_max_bpm: Positive = 20
    distress_after_s: Positive = 60
    distress_calm_s: Positive = 30
    distress_multiple: Multiple = 1.5
    distress_warmup_s: Positive = 60
    room_idle_s: Positive = 600
    inactivity_multiple: Multiple = 2
    inactivity_baseline_s: Positive = 1800
    no_movement_after_s: Positive = 1800
    fall_hold_s: Positive = 600
    fall_risk_score: Annotated[float, Meta(gt=0, le=100)] = 70
    meeting_after_s: Positive = 600
    meeting_end_s: Positive = 120
    meeting_persons: Annotated[int, Meta(ge=2)] = 2
    bed_after_s: Positive = 300
    bed_exit_after_s: Positive = 3
    night_starts: str = "22:00"
    night_ends: str = "06:00"
    transition_within_s: Positive = 10
    event_hold_s: Positive = 30

    def __attrs_post_init__(self) -> None:
        self.is_night(0)
        if self.sleep_breathing_min_bpm >= self.sleep_breathing_max_bpm:
            raise ValueError("sleep_breathing_min_bpm must be below sleep_breathing_max_bpm")

    def is_night(self, minute: int) -> bool:
        return Hours(minute_of_day(self.night_starts), minute_of_day(self.night_ends)).holds(minute)
