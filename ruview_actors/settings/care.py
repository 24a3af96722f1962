"""The `[inactivity]` and `[[rules]]` tables of config.toml."""

from enum import StrEnum
from typing import Annotated

import attrs
from msgspec import Meta

from ruview_actors.model.hours import Hours
from ruview_actors.model.text import quoted
from ruview_actors.model.times import parse_duration

MAX_RULES = 100
_LONGEST_S = 30 * 86_400


@attrs.frozen
class InactivitySettings:
    enabled: bool = True
    patience: Annotated[float, Meta(ge=0.25, le=4)] = 1  # multiplies every limit


class When(StrEnum):
    STAYS = "stays"
    UNSEEN = "unseen"
    STILL = "still"
    OPENS = "opens"


@attrs.frozen
class Rule:
    name: Annotated[str, Meta(min_length=1, max_length=80)]
    when: When
    room: str | None = None
    sensor: str | None = None
    for_: str | None = None
    between: str | None = None

    @staticmethod
    def reshape(table: object) -> object:
        """`for` is a word of Python's."""
        if not isinstance(table, dict):
            return table
        return {"for_" if key.strip().lower() == "for" else key: v for key, v in table.items()}

    def __attrs_post_init__(self) -> None:
        try:
            self._check()
        except ValueError as error:
            raise ValueError(f"rule {quoted(self.name)}: {error}") from None

    @property
    def for_s(self) -> float | None:
        return None if self.for_ is None else parse_duration(self.for_)

    @property
    def hours(self) -> Hours | None:
        return None if self.between is None else Hours.parse(self.between)

    def _check(self) -> None:
        for_s, hours, when = self.for_s, self.hours, self.when
        if (when is When.OPENS) is (self.sensor is None) or (self.sensor and self.room):
            raise ValueError('when = "opens" takes a sensor and no room, and the others no sensor')
        if when is When.STAYS and self.room is None:
            raise ValueError('when = "stays" needs a room')
        if for_s is None:
            if when in (When.STAYS, When.STILL):
                raise ValueError(f'when = "{when}" needs a time, such as for = "45m"')
            if when is When.UNSEEN and hours is None:
                raise ValueError('when = "unseen" needs for, between or both')
        elif not 0 < for_s <= _LONGEST_S:
            raise ValueError("for must be more than 0 s, and at most 30 days")
        elif hours and for_s > hours.minutes * 60:
            raise ValueError("for is longer than between, so it could never fire")
