"""Times of day, and stretches that come round each day, on the home's clock."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from ruview_actors.model.text import quoted

MINUTES_A_DAY = 1440


def minute_of_day(text: str) -> int:
    if match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::00)?", text.strip()):
        return int(match[1]) * 60 + int(match[2])
    raise ValueError(f'{quoted(text)} is not a time of day; use the 24-hour clock, like "22:00"')


def minute_at(unix_s: float, zone: tzinfo) -> int:
    moment = datetime.fromtimestamp(unix_s, zone)
    return moment.hour * 60 + moment.minute


class Hours(NamedTuple):
    """From one minute of the day up to another, across midnight if need be."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> "Hours":
        ends = re.split(r"[-\u2010-\u2015]|\bto\b", text.lower())
        if len(ends) != 2:
            raise ValueError(
                f'{quoted(text)} is not a span of the day; write it like "22:00-07:00"'
            )
        hours = cls(minute_of_day(ends[0]), minute_of_day(ends[1].replace("24:00", "0:00")))
        if hours.start == hours.end:
            raise ValueError(f"{quoted(text)} ends when it starts")
        return hours

    @property
    def minutes(self) -> int:
        """Equal ends mean the whole day."""
        return (self.end - self.start - 1) % MINUTES_A_DAY + 1

    def holds(self, minute: int) -> bool:
        return (minute - self.start) % MINUTES_A_DAY < self.minutes

    def around(self, at: float, zone: tzinfo) -> tuple[float, float]:
        """When they open and close, in Unix seconds: the time that holds `at`, or else the next."""
        day = datetime.fromtimestamp(at, zone).date() - timedelta(days=1)
        opens = datetime(day.year, day.month, day.day, *divmod(self.start, 60), tzinfo=zone)
        while (closes_at := (opens + timedelta(minutes=self.minutes)).timestamp()) <= at:
            opens += timedelta(days=1)
        return min(opens.timestamp(), closes_at), closes_at
