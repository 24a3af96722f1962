"""The six primitives that follow from one node's presence, motion and rates.

Every explanation is a constant, so none can hold a biometric figure.
"""

import statistics

from msgspec import Struct, field

from ruview_actors.household.presence import HeldPresence
from ruview_actors.household.reports import Report
from ruview_actors.household.snapshot import ROOM_PRIMITIVES, States
from ruview_actors.household.timers import Latch, Stopwatch, Timer
from ruview_actors.model.readings import Primitive, PrimitiveState
from ruview_actors.model.times import DAY_S
from ruview_actors.settings.sensors import SensorKind
from ruview_actors.settings.thresholds import Thresholds

_Answers = dict[bool | None, PrimitiveState]

_BASELINE_S = 600
_BASELINE_DAYS = 14
_TOO_SOON = PrimitiveState(None, "This has not been watched for long enough to tell.")
NOBODY = PrimitiveState(False, "Nobody is sensed.")


def _answers(yes: str, no: str) -> _Answers:
    return {True: PrimitiveState(True, yes), False: PrimitiveState(False, no), None: _TOO_SOON}


def _all(state: PrimitiveState) -> States:
    return {name: state for name in Primitive if name not in ROOM_PRIMITIVES}


_SLEEPING = _answers(
    "Someone has been still, and breathing as if at rest.",
    "Someone is present, without lasting signs of sleep.",
)
_DISTRESS = _answers(
    "Lasting agitation, with a heart rate well above usual.", "No lasting signs of distress."
)
_ACTIVE = _answers(
    "Someone is present and has moved lately.", "Someone is present, with no movement seen lately."
)
_INACTIVE = _answers(
    "Someone has been still for much longer than usual.",
    "No unusually long stillness has been seen.",
)
_MOTIONLESS = _answers(
    "Someone is present and has not moved for a long time.", "No long stillness has been seen."
)
_MEETING = _answers(
    "Several people have been sitting together.", "No lasting gathering has been seen."
)
_NO_BREATHING = PrimitiveState(None, "This node gives no breathing rate.")
_NO_HEART_RATE = PrimitiveState(None, "This node gives no heart rate.")
_LEARNING = PrimitiveState(None, "The usual heart rate is still being learnt.")
_NO_HEAD_COUNT = PrimitiveState(None, "This node gives no head count of its own.")
_EMPTY = _all(NOBODY)
_UNDECIDED = _all(PrimitiveState(None, "It is not known whether anyone is there."))
_NO_MOTION = _all(PrimitiveState(None, "This node does not report motion."))
_NO_STILLNESS = _all(
    PrimitiveState(
        None, "This node has never reported someone still, so it may not tell that from movement."
    )
)

_NOT_OF_SENSOR = _all(PrimitiveState(None, "A sensor of this kind cannot tell this."))
_OF_MOTION = {
    present: _NOT_OF_SENSOR | {Primitive.ROOM_ACTIVE: state}
    for present, state in {True: _ACTIVE[True], False: NOBODY, None: _TOO_SOON}.items()
}


def sensor_states(kind: SensorKind, present: bool | None) -> States:
    return _OF_MOTION[present] if kind is SensorKind.MOTION else _NOT_OF_SENSOR


class Activity(Struct, omit_defaults=True, gc=False):
    """The timers of whoever is present, and what has been learnt of them."""

    moving: bool = False
    has_moved: bool = False  # during this stay
    still: Timer | None = None
    motionless: bool = False  # `no_movement` is on
    inactive: bool = False
    sleep: Latch = field(default_factory=Latch)
    distress: Latch = field(default_factory=Latch)
    meeting: Latch = field(default_factory=Latch)
    usual_heart_bpm: float = 0
    heart_learnt_s: float = 0
    judged_s: float = 0  # the watch's reading
    longest_still_s: dict[int, float] = {}  # by Unix day; only stillness that has ended

    def judge(
        self,
        watch: Stopwatch,
        presence: HeldPresence,
        latest: Report,
        sensing: Report,
        limits: Thresholds,
    ) -> States:
        """`sensing` is the last report of someone: its figures last through a flicker."""
        elapsed_s, self.judged_s = watch.seconds - self.judged_s, watch.seconds
        if not presence.tells_stillness:
            return _NO_MOTION if latest.motion is None else _NO_STILLNESS
        if presence.present is None:
            return _UNDECIDED
        if not presence.present:
            self.end_stay(watch)
            return _EMPTY
        if latest.motion is None:
            return _NO_MOTION
        sensed = latest.present
        if sensed or not latest.motion:  # motion with nobody sensed is evidence of neither
            self.moving = latest.motion
        elif self.still is None and not self.moving:
            return _UNDECIDED
        if self.moving:
            self.has_moved = True
            self._end_stillness(watch)
        self.still = watch.keep(self.still, not self.moving)
        idle = watch.has_lasted(self.still, limits.room_idle_s)
        motionless = self._stillness(watch, limits.no_movement_after_s, self.motionless, sensed)
        inactive = self._stillness(watch, self._unusual_s(limits), self.inactive, sensed)
        self.motionless, self.inactive = bool(motionless), bool(inactive)
        return {
            Primitive.SOMEONE_SLEEPING: self._sleeping(watch, sensing, sensed, limits),
            Primitive.POSSIBLE_DISTRESS: self._distressed(
                watch, sensing, sensed, elapsed_s, limits
            ),
            Primitive.ROOM_ACTIVE: _ACTIVE[None if idle is None else self.has_moved and not idle],
            Primitive.ELDERLY_INACTIVITY_ANOMALY: _INACTIVE[inactive],
            Primitive.NO_MOVEMENT: _MOTIONLESS[motionless],
            Primitive.MEETING_IN_PROGRESS: self._gathered(watch, presence, sensed, limits),
        }

    def interrupt(self, watch: Stopwatch) -> None:
        """After a long gap, timers count afresh. What is on stays so until its end is seen."""
        for latch in (self.sleep, self.distress, self.meeting):
            watch.discount(latch.rising, latch.falling)
        watch.discount(self.still)

    def end_stay(self, watch: Stopwatch) -> None:
        self._end_stillness(watch)
        self.moving = self.has_moved = False
        self.sleep, self.distress, self.meeting = Latch(), Latch(), Latch()

    def _end_stillness(self, watch: Stopwatch) -> None:
        if self.still:
            day, longest = int(watch.now_at // DAY_S), self.longest_still_s
            longest[day] = max(longest.get(day, 0), watch.seconds - self.still.watched_s)
            if len(longest) > _BASELINE_DAYS:
                del longest[next(iter(longest))]
        self.still, self.motionless, self.inactive = None, False, False

    def _unusual_s(self, limits: Thresholds) -> float:
        usual_s = statistics.median_high(self.longest_still_s.values() or [0])
        return max(usual_s, limits.inactivity_baseline_s) * limits.inactivity_multiple

    def _stillness(self, watch: Stopwatch, seconds: float, on: bool, sensed: bool) -> bool | None:
        lasted = on or watch.has_lasted(self.still, seconds)
        # The hold after a departure looks like stillness, so someone must be sensed to begin it.
        return None if lasted and not (on or sensed) else lasted

    def _sleeping(
        self, watch: Stopwatch, sensing: Report, sensed: bool, limits: Thresholds
    ) -> PrimitiveState:
        bpm, moving = sensing.breathing_bpm, self.moving
        if bpm is None and not moving:
            watch.discount(self.sleep.rising)
            return _NO_BREATHING
        resting = limits.sleep_breathing_min_bpm <= (bpm or 0) <= limits.sleep_breathing_max_bpm
        asleep = self.sleep.step(
            watch, resting and not moving, moving, limits.sleep_after_s, limits.wake_after_s, sensed
        )
        return _NO_BREATHING if bpm is None else _SLEEPING[asleep]

    def _distressed(
        self, watch: Stopwatch, sensing: Report, sensed: bool, elapsed_s: float, limits: Thresholds
    ) -> PrimitiveState:
        if (bpm := sensing.heart_bpm) is None:
            watch.discount(self.distress.rising, self.distress.falling)
            return _NO_HEART_RATE
        ready, on = self.heart_learnt_s >= limits.distress_warmup_s, self.distress.on
        raised = bpm > self.usual_heart_bpm * limits.distress_multiple if ready else on
        if not raised and elapsed_s:  # or an episode would become the norm
            self.heart_learnt_s += elapsed_s
            weight = min(1, elapsed_s / min(self.heart_learnt_s, _BASELINE_S))
            self.usual_heart_bpm += (bpm - self.usual_heart_bpm) * weight
        agitated = raised and self.moving
        distressed = self.distress.step(
            watch, agitated, not agitated, limits.distress_after_s, limits.distress_calm_s, sensed
        )
        return _DISTRESS[distressed] if ready or distressed else _LEARNING

    def _gathered(
        self, watch: Stopwatch, presence: HeldPresence, sensed: bool, limits: Thresholds
    ) -> PrimitiveState:
        if presence.n_persons is None:
            watch.discount(self.meeting.rising, self.meeting.falling)
            return _NO_HEAD_COUNT
        several = presence.n_persons >= limits.meeting_persons
        sitting = several and not self.moving
        return _MEETING[
            self.meeting.step(
                watch, sitting, not several, limits.meeting_after_s, limits.meeting_end_s, sensed
            )
        ]
