"""Times and durations as people write them."""

import re
import time
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from ruview_actors.model.day_words import said_moment
from ruview_actors.model.text import quoted

HOUR_S, DAY_S = 3600, 86_400
MINUTE_MS = 60_000
DAY_MS = 86_400_000
CLOCK_IS_SET_MS = 10**12  # a board with no battery boots in 1970, long before this

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION_PART = (
    r"(\d{1,9}(?:\.\d+)?)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)\s*"
)
# Unix milliseconds from 1973 on. A smaller number is almost surely seconds.
_PLAUSIBLE_MS = range(10**11, 10**14)


def now_ms() -> int:
    return int(time.time() * 1000)


def to_ms(unix_s: float) -> int:
    return round(unix_s * 1000)


def iso_utc(unix_ms: int) -> str:
    moment = datetime.fromtimestamp(unix_ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@lru_cache(maxsize=256)
def local_time(unix_ms: int, zone: tzinfo, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(unix_ms / 1000, zone).isoformat(timespec=timespec)


def spoken_time(unix_ms: int, zone: tzinfo, today_ms: int | None = None) -> str:
    """`08:12` today, and otherwise `08:12 on Sun 10 Jan`."""
    moment = datetime.fromtimestamp(unix_ms / 1000, zone)
    is_today = moment.date() == datetime.fromtimestamp((today_ms or now_ms()) / 1000, zone).date()
    return f"{moment:%H:%M}" + ("" if is_today else f" on {moment:%a} {moment.day} {moment:%b}")


def spoken_duration(seconds: float) -> str:
    """`40 s`, `45 min`, `2 h 10 min`, `12 h` or, from two days on, `3 d 4 h`."""
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    days, hours = divmod(hours, 24) if hours >= 48 else (0, hours)
    parts = (days, "d"), (hours, "h"), (minutes, "min")
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def parse_instant(name: str, text: str) -> float:
    """Unix seconds for the field `name` of a file, which must give its offset."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        if moment.tzinfo:
            return moment.timestamp()
    except ValueError:
        pass
    raise ValueError(
        f"{name} is {quoted(text)}; write an ISO time with its offset, like 2027-01-31T18:00Z"
    )


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `2h` or `1h 30m`."""
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART}){{1,5}}", spelled):
        raise ValueError(f"{quoted(text)} is not a duration; write it like 90s, 15m, 8h or 7d")
    parts = re.findall(_DURATION_PART, spelled)
    return sum(float(amount) * _UNIT_SECONDS[unit[0]] for amount, unit in parts)


def parse_time(text: str, *, now_ms: int, zone: tzinfo, after_ms: int | None = None) -> int:
    """Unix ms for an ISO time (in `zone` if it has no offset), Unix ms, `now`, `8h` ago, or day
    words such as `yesterday 22:00`. For the end of a range, `after_ms` is its start.
    """
    said = said_moment(text, now_ms / 1000, zone, None if after_ms is None else after_ms / 1000)
    if said is not None:
        return to_ms(said)
    spelled = text.strip().lower()
    if spelled == "now":
        return now_ms
    if spelled.isdecimal():
        if (unix_ms := int(spelled)) and unix_ms not in _PLAUSIBLE_MS:
            raise ValueError(f"{quoted(text)} is not Unix milliseconds, which have 13 digits")
        return unix_ms
    try:
        return max(0, now_ms - int(parse_duration(spelled.removesuffix("ago")) * 1000))
    except ValueError:
        return _parse_iso(text, zone)


def _parse_iso(text: str, zone: tzinfo) -> int:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(
            f"{quoted(text)} is not a time; write it like 22:00, yesterday, 8h or 2027-01-31T22:00"
        ) from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(f"{quoted(text)} falls in a clock change; add its offset, like +01:00")
    return int(moment.timestamp() * 1000)
