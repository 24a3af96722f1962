"""What an incident says to a person."""

from collections.abc import Sequence
from datetime import tzinfo

import attrs

from ruview_actors.household.routine import DAYS_TO_LEARN, Limit
from ruview_actors.model.text import first_of
from ruview_actors.model.times import spoken_duration, spoken_time, to_ms
from ruview_actors.settings.care import Rule, When


@attrs.frozen(kw_only=True)
class Circumstances:
    """What is known of the resident as an incident opens."""

    now: float
    zone: tzinfo
    moved_at: float
    last: str  # such as ", last in Kitchen"; empty if nobody has been sensed
    door_at: float  # 0 if anyone has been sensed inside since
    has_door: bool  # that works
    silent: Sequence[str]  # nodes

    def inactivity(self, began_at: float, unwatched_s: float, limit: Limit, days: int) -> str:
        if not self.moved_at:
            said = f"No movement since watching began at {self._time(began_at)}."
        elif self.door_at:
            said = f"No sign of life since the door moved at {self._time(self.door_at)}{self.last}."
        else:
            said = f"No movement since {self._time(self.moved_at)}{self.last}."
        said += f" That is {spoken_duration(self.now - began_at)}"
        if limit.usual_s is None:
            said += (
                f". The routine here is still being learnt ({days} of {DAYS_TO_LEARN} days), "
                f"so the limit is a fixed {spoken_duration(limit.seconds)}."
            )
        elif not limit.usual_s:
            said += ", and no such silence has been seen before."
        else:
            usual = "outings last" if self.door_at else "quiet there at this time of day lasts"
            said += f"; {usual} up to {spoken_duration(limit.usual_s)} as a rule."
        if self.door_at:
            said += " They may still be out."
        elif not self.has_door:
            said += " No door is being watched, so they may be out."
        return said + self._doubts(unwatched_s)

    def rule(self, rule: Rule, room: str | None, from_at: float, unwatched_s: float) -> str:
        since = f"since {self._time(from_at)} ({spoken_duration(self.now - from_at)})"
        place = f"in {room}" if room else "anywhere"
        match rule.when:
            case When.STAYS:
                said = f"in {room} {since}, and sensed nowhere else.{self._last_movement()}"
            case When.STILL:
                said = f"no movement {since}{self.last}."
            case When.UNSEEN:
                said = f"nobody sensed {place} {since}.{self._last_movement()}"
            case When.OPENS if rule.for_s:
                said = f"{rule.sensor} has been open {since}."
            case When.OPENS:
                said = f"{rule.sensor} opened at {self._time(from_at)}."
        return f"{rule.name}: {said}{self._doubts(unwatched_s)}"

    def _last_movement(self) -> str:
        if self.door_at:
            return f" The door moved at {self._time(self.door_at)}, so they may be out."
        return (
            f" No movement since {self._time(self.moved_at)}{self.last}." if self.moved_at else ""
        )

    def _doubts(self, unwatched_s: float) -> str:
        said = ""
        if unwatched_s >= 60:
            said += f" Nothing was watching for {spoken_duration(unwatched_s)} of that time."
        if self.silent:
            said += f" Silent sensors could have missed them: {first_of(self.silent, 5)}."
        return said

    def _time(self, at: float) -> str:
        return spoken_time(to_ms(at), self.zone, to_ms(self.now))
