"""The resident's switches, a pause and being away, as policy.json keeps them."""

import math
from datetime import tzinfo

import attrs

from ruview_actors.model.times import iso_utc, now_ms, parse_instant, spoken_time, to_ms

_CLOCK_SLACK_S = 60


@attrs.frozen
class Switch:
    since: str | None = None
    until: str | None = None  # None: until it is turned off
    keep_falls: bool | None = None  # of a pause

    def __attrs_post_init__(self) -> None:
        if self.until_at < self.since_at:
            raise ValueError("until is before since")

    @classmethod
    def from_now(cls, lasting_s: float | None, *, keep_falls: bool = False) -> "Switch":
        now = now_ms()
        until = None if lasting_s is None else iso_utc(now + to_ms(lasting_s))
        return cls(iso_utc(now), until, keep_falls or None)

    @property
    def since_at(self) -> float:
        """Unix seconds; 0 if it was written by hand with none."""
        return 0 if self.since is None else parse_instant("since", self.since)

    @property
    def until_at(self) -> float:
        return math.inf if self.until is None else parse_instant("until", self.until)

    @property
    def until_ms(self) -> int | None:
        return None if self.until is None else to_ms(self.until_at)

    def ending(self, zone: tzinfo, otherwise: str) -> str:
        """Such as `until 14:30`."""
        return f"until {spoken_time(self.until_ms, zone) if self.until_ms else otherwise}"


def pause_in_force(paused: bool, terms: Switch | None, now: float) -> Switch | None:
    """`paused` alone is a pause with no end, so that setting it by hand always pauses."""
    if terms is None or terms.until is None:
        return (terms or Switch()) if paused else None
    return Switch() if paused else running(terms, now)


def running(switch: Switch | None, now: float) -> Switch | None:
    """A clock that is behind the start of a timed switch cannot tell its end, so it is off."""
    if switch is None or switch.until is None:
        return switch
    return switch if switch.since_at - _CLOCK_SLACK_S <= now < switch.until_at else None
