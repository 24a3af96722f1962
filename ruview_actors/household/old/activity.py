"""The primitives that follow from one node's presence, motion and rates.

Every explanation is a constant, so none can hold a biometric figure.
"""

import abc
import statistics
from collections import deque

from ruview_actors.household.old.timers import Dwell, Facts, Latch
from ruview_actors.model.readings import PrimitiveState
from ruview_actors.settings.thresholds import Thresholds

NOBODY = PrimitiveState(False, "Nobody is present.")
_NO_MOTION_DATA = PrimitiveState(None, "This node does not report motion.")
_DAY_S = 86_400


class Machine(abc.ABC):
    """Speaks of someone who is present. An empty room or a long gap starts it afresh."""

    def __init__(self, thresholds: Thresholds) -> None:
        self.limits = thresholds
        self.reset()

    def step(self, facts: Facts) -> PrimitiveState:
        if not facts.present:
            self.reset()
            return NOBODY
        if facts.moving is None:
            return _NO_MOTION_DATA
        return self.judge(facts, facts.moving)

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget running timers, but not what was learnt."""

    @abc.abstractmethod
    def judge(self, facts: Facts, moving: bool) -> PrimitiveState: ...


class Sleeping(Machine):
    def reset(self) -> None:
        self._latch = Latch(self.limits.sleep_after_s, self.limits.wake_after_s)

    def judge(self, facts: Facts, moving: bool) -> PrimitiveState:
        bpm, limits = facts.breathing_bpm, self.limits
        resting = limits.sleep_breathing_min_bpm <= (bpm or 0) <= limits.sleep_breathing_max_bpm
        asleep = self._latch.advance(resting and not moving, moving, facts.elapsed_s)
        if bpm is None:
            return PrimitiveState(None, "This node gives no breathing rate.")
        if asleep:
            return PrimitiveState(True, "Someone has been still, and breathing as if at rest.")
        return PrimitiveState(False, "Someone is present, without lasting signs of sleep.")


class Distress(Machine):
    _BASELINE_S = 600

    def __init__(self, thresholds: Thresholds) -> None:
        super().__init__(thresholds)
        self._baseline = 0.0
        self._learnt_s = 0.0

    def reset(self) -> None:
        self._latch = Latch(self.limits.distress_after_s, self.limits.distress_calm_s)

    def judge(self, facts: Facts, moving: bool) -> PrimitiveState:
        bpm = facts.heart_bpm
        ready = self._learnt_s >= self.limits.distress_warmup_s
        raised = ready and (bpm or 0) > self._baseline * self.limits.distress_multiple
        agitated = raised and moving
        distressed = self._latch.advance(agitated, not agitated, facts.elapsed_s)
        if bpm is None:
            return PrimitiveState(None, "This node gives no heart rate.")
        if not raised and facts.elapsed_s:  # or an episode would become the norm
            self._learnt_s += facts.elapsed_s
            weight = facts.elapsed_s / min(self._learnt_s, self._BASELINE_S)
            self._baseline += (bpm - self._baseline) * weight
        if not ready:
            return PrimitiveState(None, "The usual heart rate is still being learnt.")
        if distressed:
            return PrimitiveState(True, "Lasting agitation, with a heart rate well above usual.")
        return PrimitiveState(False, "No lasting signs of distress.")


class RoomActive(Machine):
    def reset(self) -> None:
        self._latch = Latch(0, self.limits.room_idle_s)

    def judge(self, facts: Facts, moving: bool) -> PrimitiveState:
        if self._latch.advance(moving, not moving, facts.elapsed_s):
            return PrimitiveState(True, "Someone is present and has moved lately.")
        return PrimitiveState(False, "Someone is present, with no movement seen lately.")


class NoMovement(Machine):
    def reset(self) -> None:
        self._still = Dwell()

    def judge(self, facts: Facts, moving: bool) -> PrimitiveState:
        if self._still.advance(not moving, facts.elapsed_s) >= self.limits.no_movement_after_s:
            return PrimitiveState(True, "Someone is present and has not moved for a long time.")
        return PrimitiveState(False, "No long stillness has been seen.")


class Inactivity(Machine):
    """The baseline is the median, over two weeks, of each day's longest finished stillness."""

    def __init__(self, thresholds: Thresholds) -> None:
        self._longest: deque[float] = deque(maxlen=14)
        self._day = self._today = -1
        self._still = Dwell()
        self._baseline_s = thresholds.inactivity_baseline_s
        super().__init__(thresholds)

    def reset(self) -> None:
        if seconds := self._still.seconds:
            if self._day != self._today:
                self._day = self._today
                self._longest.append(0)
            self._longest[-1] = max(self._longest[-1], seconds)
            usual_s = statistics.median_high(self._longest)
            self._baseline_s = max(usual_s, self.limits.inactivity_baseline_s)
        self._still = Dwell()

    def judge(self, facts: Facts, moving: bool) -> PrimitiveState:
        self._today = int(facts.now // _DAY_S)
        if moving:
            self.reset()
        still_s = self._still.advance(not moving, facts.elapsed_s)
        if still_s > self._baseline_s * self.limits.inactivity_multiple:
            return PrimitiveState(True, "Someone has been still for much longer than usual.")
        return PrimitiveState(False, "No unusually long stillness has been seen.")


class Meeting(Machine):
    def reset(self) -> None:
        self._latch = Latch(self.limits.meeting_after_s, self.limits.meeting_end_s)

    def judge(self, facts: Facts, moving: bool) -> PrimitiveState:
        several = (facts.n_persons or 0) >= self.limits.meeting_persons
        meeting = self._latch.advance(several and not moving, not several, facts.elapsed_s)
        if facts.n_persons is None:
            return PrimitiveState(None, "This node gives no head count of its own.")
        if meeting:
            return PrimitiveState(True, "Several people have been sitting together.")
        return PrimitiveState(False, "No lasting gathering has been seen.")
