"""Moments as people say them: `22:00`, `yesterday`, `tuesday 14:00`."""

import re
from datetime import date, datetime, time, timedelta, tzinfo

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_SAID = re.compile(
    r"(?:(?:on )?(?P<last>last )?(?P<day>[a-z]{3,9}))?,? ?(?:at )?"
    r"(?:(?P<hour>[0-9]{1,2})(?=:| ?[ap]m)(?::(?P<minute>[0-5][0-9]))?(?::(?P<second>[0-5][0-9]))?"
    r" ?(?P<half>[ap]m)?)?"
)
_DAY = timedelta(days=1)


def said_moment(text: str, now_s: float, zone: tzinfo, after_s: float | None) -> float | None:
    """Unix seconds of the latest such moment, or None if the text is of another kind.

    A day is its midnight. The end of a range comes `after_s` its start, so `22:00` to `07:00` is
    one night, and `tuesday` to `tuesday` is that whole day.
    """
    said = _SAID.fullmatch(" ".join(text.lower().split()))
    if not said or not (said["day"] or said["hour"]) or (clock := _clock(said)) is None:
        return None
    today = datetime.fromtimestamp(now_s, zone).date()

    def on(day: date) -> float:
        return datetime.combine(day, clock, zone).timestamp()

    if said["day"] is None:
        if after_s is not None:
            first = datetime.fromtimestamp(after_s, zone).date()
            return on(first if on(first) > after_s else first + _DAY)
        return on(today if on(today) <= now_s else today - _DAY)
    if (days_ago := _days_ago(said["day"], today, is_last=bool(said["last"]))) is None:
        return None
    day = today - days_ago * _DAY
    if after_s is not None and on(day) <= after_s:
        is_same_day = day == datetime.fromtimestamp(after_s, zone).date()
        if is_same_day and not said["hour"]:
            return on(day + _DAY)
        if not is_same_day and said["day"] not in _DAYS_AGO:
            return on(day + 7 * _DAY)
    return on(day)


def _clock(said: re.Match[str]) -> time | None:
    hour, minute, second = (int(said[part] or 0) for part in ("hour", "minute", "second"))
    if said["half"]:
        hour = hour % 12 + 12 * (said["half"] == "pm") if 1 <= hour <= 12 else 24
    return time(hour, minute, second) if hour < 24 else None


def _days_ago(word: str, today: date, *, is_last: bool) -> int | None:
    for number, name in enumerate(_WEEKDAYS):
        if name.startswith(word):
            return (today.weekday() - number) % 7 or 7 * is_last
    return None if is_last else _DAYS_AGO.get(word)
