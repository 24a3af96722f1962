"""When each of the owner's rules fires.

A rule's condition begins at some time, and the rule fires once for each beginning, or once in each
`between` if the condition outlasts several. Time counts only inside `between`, and afresh after a
long outage.
"""

import math
from collections.abc import Sequence
from datetime import tzinfo

from msgspec import Struct, field

from ruview_actors.household.sight import LONG_GAP_S, Sight
from ruview_actors.settings.care import Rule, When

_ONE_OPENING_S = 60
_LATEST_S = 3600  # after `between`, to judge it if nothing was running as it closed


class RuleState(Struct, omit_defaults=True):
    sight: Sight = field(default_factory=Sight)
    fired_at: float = 0
    judged_until_at: float = 0  # the end of the last `between` that was judged as a whole
    told_blind: bool = False


class WatchedRule:
    def __init__(self, rule: Rule, node_ids: Sequence[str], zone: tzinfo, now: float) -> None:
        """`node_ids` are those of its room or its sensor, and none for the whole home."""
        self.rule, self.node_ids, self._zone = rule, node_ids, zone
        self.for_s, self.hours = rule.for_s, rule.hours
        self.state = RuleState(Sight(blind_at=now))

    @property
    def is_whole_window(self) -> bool:
        return self.for_s is None and self.rule.when is When.UNSEEN

    @property
    def soonest_s(self) -> float:
        """How soon after a sign of life it could fire."""
        return self.for_s or math.inf

    @property
    def blind_after_s(self) -> float:
        return min(LONG_GAP_S, self.soonest_s)

    def timed(self, began_at: float, now: float) -> tuple[float, float]:
        """For a condition that holds since `began_at`: from when it counts, and when it fires."""
        state, for_s = self.state, self.for_s or 0
        from_at = max(began_at, state.sight.back_at)
        if self.hours is None:
            due_at = from_at + for_s + state.sight.unwatched_s(from_at, now)
            return from_at, math.inf if state.fired_at > began_at else due_at
        opens_at, closes_at = self.hours.around(now - 1, self._zone)
        counted_at = max(from_at, opens_at)
        if state.fired_at > max(began_at, opens_at) or counted_at + for_s > closes_at:
            counted_at = max(from_at, self.hours.around(closes_at, self._zone)[0])
        return counted_at, counted_at + for_s

    def opened(self, at: float) -> bool:
        """Whether an opening at this time fires it."""
        if at <= self.state.fired_at + _ONE_OPENING_S:
            return False
        return self.hours is None or self.hours.around(at, self._zone)[0] <= at

    def window(self, now: float) -> tuple[float, float]:
        """The `between` that is next to be judged as a whole."""
        assert self.hours
        first_at = self.state.judged_until_at or now
        return self.hours.around(min(now, max(first_at, now - _LATEST_S)), self._zone)
