"""Fall risk, from 0 to 100."""

import math
from collections import deque

from ruview_actors.model.readings import PrimitiveState
from ruview_actors.settings.thresholds import Thresholds

_BURST_S = 10  # flagged packets this close together are one fall
_MEMORY_S = 86_400
_MOTION_S = 60


class FallRisk:
    """100 just after a fall. Otherwise upstream's formula: 10 for each fall in the last day,
    plus 50 times the variance of motion.
    """

    def __init__(self, thresholds: Thresholds) -> None:
        self._limits = thresholds
        self._falls: deque[float] = deque(maxlen=100)
        self._flagged_at = -math.inf
        self._moving_share = 0.0

    def flag(self, at: float) -> None:
        if at - self._flagged_at > _BURST_S:
            self._falls.append(at)
        self._flagged_at = at

    def just_fell(self, now: float) -> bool:
        return now - self._flagged_at < self._limits.fall_hold_s

    def step(self, now: float, moving: bool, elapsed_s: float) -> PrimitiveState:
        while self._falls and now - self._falls[0] > _MEMORY_S:
            self._falls.popleft()
        self._moving_share += (moving - self._moving_share) * min(1, elapsed_s / _MOTION_S)
        # The count makes a second fall a change of state, even while the first is held.
        tally = f"Falls in the last day: {len(self._falls)}."
        if self.just_fell(now):
            return PrimitiveState(True, f"A fall was detected. {tally}", score=100.0)
        variance = self._moving_share * (1 - self._moving_share)
        # In tens, so that the state does not change with every packet.
        score = min(100.0, 10.0 * (len(self._falls) + round(5 * variance)))
        return PrimitiveState(score >= self._limits.fall_risk_score, tally, score=score)
