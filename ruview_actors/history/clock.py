"""Calendar time for readings that are aged on the monotonic clock."""

import logging
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from ruview_actors.settings.resolved import Settings

logger = logging.getLogger(__name__)

MINUTE_MS = 60_000
DAY_MS = 86_400_000
_JUMP_S = 1.0


class Clock:
    """One offset serves until the wall clock jumps, so that seconds tile with no overlap."""

    def __init__(self) -> None:
        self.offset_s = 0.0

    def has_jumped(self, now: float, unix_ms: int) -> bool:
        return abs(unix_ms / 1000 - now - self.offset_s) > _JUMP_S

    def set(self, now: float, unix_ms: int) -> None:
        self.offset_s = unix_ms / 1000 - now

    def ms(self, at: float) -> int:
        return round((at + self.offset_s) * 1000)

    def second(self, at: float) -> int:
        return round((at + self.offset_s) * 1000) // 1000


def home_zone(settings: Settings) -> tzinfo:
    """Blocks on first use. A machine whose zone is broken must still record falls."""
    try:
        return settings.time_zone
    except (KeyError, ValueError) as error:
        logger.warning("showing times in UTC; set time_zone in config.toml (%s)", error)
        return UTC


@lru_cache(maxsize=256)
def local_time(unix_ms: int, zone: tzinfo, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(unix_ms / 1000, zone).isoformat(timespec=timespec)
