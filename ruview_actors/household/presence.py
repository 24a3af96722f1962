"""One node's presence, held through flicker: the value that every answer, timer and event uses.

| Its latest fresh packet says | Presence is |
|---|---|
| someone | True |
| nobody, after someone | True for the hold, and then False |
| nobody, with nothing before | False, or unknown for the hold if the evidence is weak |
| (there is none) | unknown |

"Nobody, but there is motion" is weak evidence, with a longer hold: real firmware sends it between
movements. A hold that was not watched throughout ends in unknown until it has been.
"""

from msgspec import Struct

from ruview_actors.household.reports import Report
from ruview_actors.household.timers import Stopwatch, Timer
from ruview_actors.model.readings import Source

HOLD_S = 30.0
WEAK_HOLD_S = 300.0
_LONG_AGO_S = -1e9


class HeldPresence(Struct, omit_defaults=True, gc=False):
    present: bool | None = None  # now
    when_last_fresh: bool | None = None
    settled: bool | None = None  # the last value that was not unknown
    since_at: float = 0  # of `settled`
    since_exact: bool = False  # False: it was already so then
    sensed_at: float = 0
    n_persons: int | None = None  # when someone was last sensed
    tells_stillness: bool = False  # a source that it still has reported someone present and still
    still_by: tuple[Source, ...] = ()  # those that ever have
    quiet: Timer | None = None  # it has said nobody
    clear: Timer | None = None  # it has said nobody, on strong evidence
    quiet_at: float = 0
    saw_departure: bool = False  # `quiet` followed straight on someone
    held_from_at: float = 0  # since when it has been True by the hold alone

    def read(self, report: Report) -> None:
        """Take in a packet, even one that is no longer fresh."""
        if report.present:
            if not self.settled:
                self.since_at, self.since_exact = report.read_at, self.present is False
            self.settled, self.sensed_at, self.n_persons = True, report.read_at, report.n_persons
            self.quiet = self.clear = None
            if report.motion is False:
                self.tells_stillness = True
                self.still_by = tuple(dict.fromkeys(self.still_by + report.sources[:1]))
        if self.still_by and report.sources:
            self.tells_stillness = any(source in report.sources for source in self.still_by)

    def interrupt(self, report: Report) -> None:
        """`report` is the first after a gap so long that anything may have happened in it."""
        self.quiet = self.clear = None
        self.settled = self.settled or None
        self.since_at, self.since_exact = report.read_at, False

    def judge(self, watch: Stopwatch, report: Report, hold_s: float | None) -> None:
        """`report` is fresh. `hold_s` is the owner's, which replaces both of ours."""
        present = report.present or self._without_anyone(watch, report, hold_s)
        if present is False and self.settled is not False:
            self.settled = False
            self.since_at, self.since_exact = self.quiet_at, self.saw_departure
        by_hold = present and not report.present
        self.held_from_at = (self.held_from_at or watch.now_at) if by_hold else 0
        self.present = self.when_last_fresh = present

    def lose(self) -> None:
        """The node has no fresh reading."""
        self.present, self.held_from_at = None, 0

    def _without_anyone(
        self, watch: Stopwatch, report: Report, hold_s: float | None
    ) -> bool | None:
        if self.quiet is None:
            self.quiet, self.quiet_at = watch.start(), report.read_at
            self.saw_departure = self.present is True
            if not self.settled:
                self.clear = Timer(watched_s=_LONG_AGO_S)  # there is nobody to hold on to
        self.clear = watch.keep(self.clear, not report.motion)
        quiet = watch.has_lasted(self.quiet, hold_s or WEAK_HOLD_S)
        clear = watch.has_lasted(self.clear, hold_s or HOLD_S)
        if quiet or clear:
            return False
        return True if self.settled and quiet is False and clear is False else None
