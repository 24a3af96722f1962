"""Which days are unlike the four weeks before them.

One day must be far out, by the median and the spread of those weeks. A smaller change counts once
it has lasted three days.
"""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ruview_actors.model.times import spoken_duration

BASELINE_DAYS = 28
LEAST_DAYS = 7
_RUN = 3
_ONE_DAY_SPREADS, _RUN_SPREADS = 5.0, 1.4
_BUT_FOR_ONE = 1.1  # how much larger it must be if one of the days does not show it
_FOR_THE_BETTER = 1.6  # a change in the harmless direction must be this much larger
_MAD_TO_DEVIATION = 1.4826

Series = Sequence[float | None]  # by day, oldest first


class Habit(NamedTuple):
    more: str  # a sentence, given {value} and {usual}
    less: str | None  # None: less of it is no news
    spell: Callable[[float], str]
    one_day: float  # the least change that counts for one day
    run: float | None  # and for several
    worse: int = 1  # the direction that more often means trouble


def clock(minute: float) -> str:
    return "{:02}:{:02}".format(*divmod(round(minute) % 1440, 60))


def _minutes(count: float) -> str:
    return spoken_duration(count * 60) if count else "0 min"


RISING = Habit(
    "Up at {value}, later than the usual {usual}",
    "Up at {value}, earlier than the usual {usual}",
    clock,
    one_day=150,
    run=45,
)
BEDTIME = Habit(
    "To bed at {value}, later than the usual {usual}",
    "To bed at {value}, earlier than the usual {usual}",
    clock,
    one_day=210,
    run=120,
)
VISITS = Habit(
    "{value} visits to the bathroom in the night, more than the usual {usual}",
    None,
    "{:.0f}".format,
    one_day=4,
    run=2,
)
ACTIVITY = Habit(
    "Active for {value}, more than the usual {usual}",
    "Active for {value}, less than the usual {usual}",
    _minutes,
    one_day=60,
    run=None,
    worse=-1,
)


def usual(series: Series) -> float | None:
    known = [value for value in series[-BASELINE_DAYS:] if value is not None]
    return statistics.median(known) if len(known) >= LEAST_DAYS else None


def remarks(habit: Habit, series: Series) -> Iterator[str]:
    """What is unusual about the last of `series`."""
    if (value := series[-1]) is None:
        return
    for days, least, spreads in (
        (_RUN, habit.run, _RUN_SPREADS),
        (1, habit.one_day, _ONE_DAY_SPREADS),
    ):
        before, run = series[:-days][-BASELINE_DAYS:], series[-days:]
        if least is None or (middle := usual(before)) is None or None in run:
            continue
        spread = statistics.median(abs(each - middle) for each in before if each is not None)
        limit = max(least, spreads * spread * _MAD_TO_DEVIATION)
        sign = 1 if value > middle else -1
        limit *= 1 if sign == habit.worse else _FOR_THE_BETTER
        changes = [(each - middle) * sign for each in run if each is not None]
        sentence = habit.more if sign > 0 else habit.less
        on_the_whole = statistics.fmean(changes) >= limit and min(changes) >= limit / 3
        mostly = min(statistics.median(changes), changes[-1]) >= limit * _BUT_FOR_ONE
        if sentence and (on_the_whole or mostly):
            said = sentence.format(value=habit.spell(value), usual=habit.spell(middle))
            yield said + (", and a change over the last three days." if days > 1 else ".")
            return
