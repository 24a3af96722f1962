"""The stretch of time that a summary covers, and its division by the home's clock."""

import math
from datetime import datetime, timedelta, tzinfo

from msgspec import Struct

from ruview_actors.model.hours import MINUTES_A_DAY
from ruview_actors.model.times import MINUTE_MS, local_time

_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)  # minutes; each divides a day


class Period(Struct, frozen=True):
    """From the start of a Unix minute to a Unix second. Series begin at the minute `kept`."""

    first: int
    kept: int  # the minutes before it have no data, and take no memory
    end_s: int
    zone: tzinfo

    @property
    def end(self) -> int:
        """The minute after the last one, which may be unfinished."""
        return -(-self.end_s // 60)

    def seconds(self, first: int, end: int) -> int:
        return min(end * 60, self.end_s) - first * 60

    def cut(self, series: bytes, first: int, end: int) -> bytes:
        return series[max(0, first - self.kept) : max(0, end - self.kept)]

    def unix_ms(self, minute: int) -> int:
        return min(minute * MINUTE_MS, self.end_s * 1000)

    def time(self, minute: int) -> str:
        unix_ms = self.unix_ms(minute)
        return local_time(unix_ms, self.zone, "seconds" if unix_ms % MINUTE_MS else "minutes")

    def edges(self, most: int) -> list[int]:
        """The minutes that divide it into about `most` parts or fewer, at round local times."""
        least = (self.end - self.first) / most
        step = next(
            (step for step in _STEPS if step >= least),
            math.ceil(least / MINUTES_A_DAY) * MINUTES_A_DAY,
        )
        start = datetime.fromtimestamp(self.first * 60, self.zone)
        midnight = start.replace(hour=0, minute=0, fold=0)
        count = (self.end - self.first + 2 * MINUTES_A_DAY) // step + 1
        if step <= 60:
            # By elapsed time, so that an hour that the clocks repeat is shown twice.
            origin = int(midnight.timestamp()) // 60
            marks = {origin + i * step for i in range(count)}
        else:
            # By the wall clock, so that days stay days when one has 23 or 25 hours.
            moments = (midnight + timedelta(minutes=i * step) for i in range(count))
            marks = {int(moment.timestamp()) // 60 for moment in moments}
        return sorted({self.first, self.end} | {m for m in marks if self.first < m < self.end})
