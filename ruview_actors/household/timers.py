"""Timers that answer yes, no or unknown, because they know how much of the time was observed.

A condition has lasted a time only if it was watched for that long. It has not, only if it is known
to have begun more recently than that. Anything in between is unknown.

Here and in the whole household, a field named `…_at` holds Unix seconds, and 0 means never.
"""

import math

from msgspec import Struct

SLACK_S = 0.001  # covers the rounding of Unix seconds


class Timer(Struct, omit_defaults=True, gc=False):
    """The start of a condition that still holds."""

    earliest_at: float = 0  # it began no earlier than this
    watched_s: float = 0  # the reading of its `Stopwatch` when it was first seen


class Stopwatch(Struct, omit_defaults=True, gc=False):
    """A node's stopwatch, which runs only while its readings are fresh."""

    seconds: float = 0
    running: bool = False
    now_at: float = 0  # how far it has been advanced
    ran_until_at: float = 0
    due_in_s: float = 0  # until the first answer of `has_lasted` changes; `begin` resets it

    def advance(self, now: float, fresh_until: float) -> None:
        if self.running:
            self.ran_until_at = max(self.now_at, min(now, fresh_until))
            self.seconds += self.ran_until_at - self.now_at
        self.now_at = now

    def begin(self) -> None:
        self.due_in_s = math.inf

    def start(self) -> Timer:
        """For a condition that is seen now, and was not when the node was last observed."""
        return Timer(self.ran_until_at, self.seconds)

    def keep(self, timer: Timer | None, holds: bool) -> Timer | None:
        """`timer`, or a new one, for as long as its condition holds."""
        return (timer or self.start()) if holds else None

    def discount(self, *timers: Timer | None) -> None:
        """Count these afresh, as their conditions may have lapsed unseen."""
        for timer in filter(None, timers):
            timer.watched_s = self.seconds

    def has_lasted(self, timer: Timer | None, seconds: float) -> bool | None:
        if timer is None:
            return False
        to_watch_s = timer.watched_s + seconds - self.seconds
        if to_watch_s < SLACK_S:
            return True
        to_pass_s = timer.earliest_at + seconds - self.now_at
        too_recent = SLACK_S / 2 < to_pass_s < seconds + SLACK_S
        self.due_in_s = min(self.due_in_s, to_watch_s, to_pass_s if too_recent else to_watch_s)
        return False if too_recent else None


class Latch(Struct, omit_defaults=True, gc=False):
    """On once `rising` has held for a time, and off once `falling` has."""

    on: bool = False
    rising: Timer | None = None
    falling: Timer | None = None  # while it is off, how long `rising` has lapsed

    def step(
        self, watch: Stopwatch, rising: bool, falling: bool, on_s: float, off_s: float, sensed: bool
    ) -> bool | None:
        """It turns on only at a packet that `sensed` someone."""
        self.falling = watch.keep(self.falling, falling if self.on else not rising)
        if self.on:
            if not (ended := watch.has_lasted(self.falling, off_s)):
                return None if ended is None else True
            self.on, self.rising, self.falling = False, None, None
        elif not rising:
            # Estimates are noisy, and one outlier should not restart minutes of evidence.
            if self.rising and watch.has_lasted(self.falling, on_s / 10):
                self.rising = None
        else:
            self.rising = self.rising or watch.start()
            lasted = watch.has_lasted(self.rising, on_s)
            self.on = bool(lasted and sensed)
            return None if lasted and not sensed else lasted
        return False


def is_within(seconds: float, then: float, now: float) -> bool:
    """A time in the future, left by a wrong clock, is not recent."""
    return -SLACK_S < now - then < seconds
