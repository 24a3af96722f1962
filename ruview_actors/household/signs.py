"""What counts as a sign of life at one node.

| Node | A sign is |
|---|---|
| One that reports motion | someone sensed and moving, for as long as that lasts |
| One that reports only presence | someone arriving, as it would hold on to a body too |
| A door | its opening and its closing |
| A fall sensor | nothing |

A node that is never quiet for a whole day and night is restless, and its signs count for nothing.
"""

import math

from msgspec import Struct

from ruview_actors.household.reports import Report
from ruview_actors.settings.sensors import SensorKind

QUIET_S = 300
RESTLESS_AFTER_S = 86_400


def sensor_report(kind: SensorKind, on: bool | None, at: float, until_at: float) -> Report:
    """A sensor's state. None: it is unavailable."""
    until_at = 0 if on is None else until_at
    return Report(
        heard_at=at,
        heard_until_at=until_at,
        read_at=at,
        fresh_until_at=until_at,
        present=on is True,
        motion=True if kind is SensorKind.MOTION else None,  # which makes its "off" weak evidence
    )


class Signs(Struct, omit_defaults=True, gc=False):
    on: bool | None = None  # None while it is not watched
    lasting: bool = False  # a sign is going on
    began_at: float = 0  # the latest sign
    ended_at: float = 0
    lost_at: float = 0  # when it was last watched, if it is not now
    busy_at: float = 0  # it has not been quiet since, with unwatched time taken out
    quiet_at: float = 0  # it has given no sign since, likewise
    restless: bool = False

    def read(self, kind: SensorKind | None, report: Report | None, now: float) -> bool:
        """`report` is fresh, if there is one. Return whether a sign has begun."""
        was, lasted = self.on, self.lasting
        if report is None:
            self.on, self.lasting = None, False
        else:
            self.on = report.present
            self.lasting = report.present and report.motion is True
        if lasted:
            self.ended_at = self.quiet_at = now
        if self.on is None:
            self.lost_at = self.lost_at if was is None else now
            return False
        if was is None and self.busy_at:
            unwatched_s = max(0, now - self.lost_at)
            self.busy_at += unwatched_s
            self.quiet_at += unwatched_s
        if now - self.quiet_at >= QUIET_S:
            self.busy_at, self.restless = 0, False
        if self.lasting:
            began = not lasted
        elif kind is SensorKind.DOOR:
            began = was is (not self.on)
        else:
            began = was is False and self.on and kind is not SensorKind.FALL
        if began:
            self.began_at = self.ended_at = self.quiet_at = now
            self.busy_at = self.busy_at or now
        if self.busy_at and now - self.busy_at >= RESTLESS_AFTER_S:
            self.restless = True
        return began

    @property
    def due_at(self) -> float:
        """When `restless` may change with no report."""
        if self.restless:
            return self.quiet_at + QUIET_S if self.on is not None and not self.lasting else math.inf
        return self.busy_at + RESTLESS_AFTER_S if self.lasting else math.inf

    def last_at(self, now: float) -> float:
        return 0 if self.restless else now if self.lasting else self.ended_at
