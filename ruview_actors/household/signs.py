"""What counts as a sign of life at one node.

| Node | A sign is |
|---|---|
| One that reports motion | someone sensed and moving, for as long as that lasts |
| A motion sensor | the same, but for no more than 10 minutes: its "off" may have been lost |
| One that reports only presence | someone arriving after 30 s or more of nobody |
| A door | its opening and its closing |
| A fall sensor | nothing |

A node that is never quiet for a whole day and night is restless, and its signs count for nothing.
"""

import math

from msgspec import Struct

from ruview_actors.household.presence import HOLD_S
from ruview_actors.household.reports import Report
from ruview_actors.settings.sensors import SILENT_ON_PRESENCE, SensorKind

QUIET_S = 300
RESTLESS_AFTER_S = 86_400
LONGEST_ON_S = 600
_MOTION, _DOOR = SensorKind.MOTION, SensorKind.DOOR


def sensor_report(kind: SensorKind, on: bool | None, at: float, until_at: float) -> Report:
    """A sensor's state. None: it is unavailable."""
    until_at = 0 if on is None else until_at
    return Report(
        heard_at=at,
        heard_until_at=until_at,
        read_at=at,
        fresh_until_at=until_at,
        present=on is True,
        motion=True if kind is _MOTION else None,  # which makes its "off" weak evidence
    )


class Signs(Struct, omit_defaults=True, gc=False):
    on: bool | None = None  # None while it is not watched
    settled: bool | None = None  # the last value that was known
    on_at: float = 0  # when it was seen to come on
    arrived_at: float = 0  # likewise, but not in a flicker
    off_at: float = 0  # when it was last on, if it is not now
    lost_at: float = 0  # when it was last watched, if it is not now
    lasting: bool = False  # a sign is going on
    capped: bool = False
    began_at: float = 0  # the latest sign
    ended_at: float = 0
    busy: bool = False  # it is not quiet
    busy_at: float = 0  # it has not been quiet for long since, with unwatched time taken out
    quiet_at: float = 0  # it has been quiet since, likewise
    restless: bool = False

    def read(self, kind: SensorKind | None, report: Report | None, now: float) -> bool:
        """`report` is fresh, if there is one. Return whether a sign has begun."""
        was, lasted = self.on, self.lasting
        if lasted:
            self.ended_at = min(now, self.began_at + LONGEST_ON_S) if self.capped else now
        if was:
            self.off_at = now
        if self.busy:
            self.quiet_at = now
        if report is None:
            self.on, self.lasting, self.busy = None, False, False
            self.lost_at = self.lost_at if was is None else now
            return False
        if was is None and self.busy_at:
            unwatched_s = max(0, now - self.lost_at)
            self.busy_at += unwatched_s
            self.quiet_at += unwatched_s
        if now - self.quiet_at >= QUIET_S:
            if self.restless:
                self.ended_at = self.off_at = 0  # they were the fan's
            self.busy_at, self.restless = 0, False
        before = self.settled
        on = self.on = self.settled = report.present
        if not on:
            self.lasting = self.busy = False
            began = kind is _DOOR and before is True
        else:
            self.lasting = report.motion is True
            self.busy = report.motion is not False and kind not in SILENT_ON_PRESENCE
            self.capped = kind is _MOTION
            if before is False:
                self.on_at = now
            if not before and now - self.off_at >= HOLD_S and kind not in SILENT_ON_PRESENCE:
                self.arrived_at = now
            if self.lasting:
                began = not (before if self.capped else lasted)
            elif kind is _DOOR:
                began = before is False
            else:
                began = not before and self.arrived_at == now and report.motion is None
        if began:
            self.began_at = self.ended_at = now
        if self.busy:
            self.busy_at = self.busy_at or now
            self.restless = now - self.busy_at >= RESTLESS_AFTER_S
        return began

    @property
    def due_at(self) -> float:
        """When `restless` may change with no report."""
        if self.restless:
            return math.inf if self.busy or self.on is None else self.quiet_at + QUIET_S
        return self.busy_at + RESTLESS_AFTER_S if self.busy else math.inf

    def moved_at(self, now: float) -> float:
        """Its last sign."""
        if self.restless:
            return 0
        if self.lasting:
            return min(now, self.began_at + LONGEST_ON_S) if self.capped else now
        return self.ended_at

    def sensed_at(self, now: float) -> float:
        """When it last sensed someone, moving or not."""
        if self.capped or self.restless:
            return self.moved_at(now)
        return now if self.on else self.off_at
