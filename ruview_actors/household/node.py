"""All that the household knows of one node. It is saved as it stands, but for its reports."""

from msgspec import Struct, field, structs

from ruview_actors.household.activity import Activity, sensor_states
from ruview_actors.household.falls import Fall, FallFlag
from ruview_actors.household.presence import HeldPresence
from ruview_actors.household.reports import NO_REPORT, Report, Span, Stretch, Vacancy
from ruview_actors.household.signs import LONGEST_ON_S, Signs
from ruview_actors.household.snapshot import States
from ruview_actors.household.timers import SLACK_S, Stopwatch, Timer, is_within
from ruview_actors.settings.config import Config
from ruview_actors.settings.sensors import SILENT_ON_PRESENCE, SensorKind

_FORGETFUL_GAP_S = 3600  # after this long unobserved, not even what was on is taken to go on
_MOTION_S = 60


class NodeState(Struct, omit_defaults=True):
    node_id: str
    kind: SensorKind | None = None  # None for one of RuView's
    latest: Report = NO_REPORT
    sensing: Report = NO_REPORT  # the last that sensed someone
    heard_at: float = 0
    watch: Stopwatch = field(default_factory=Stopwatch)
    interrupted_at: float = 0  # when its last long gap ended
    unbroken: Timer | None = None  # since then
    presence: HeldPresence = field(default_factory=HeldPresence)
    activity: Activity = field(default_factory=Activity)
    signs: Signs = field(default_factory=Signs)
    gives_rates: bool = False
    moving_share: float = 0  # of about the last minute
    flag: FallFlag | None = None  # None: it has never flagged a fall
    falls: list[Fall] = []  # the last day's that it flagged first

    def become(self, kind: SensorKind | None) -> "NodeState":
        """What it learnt as another kind of sensor does not carry over."""
        node = self if kind is self.kind else NodeState(self.node_id, kind, falls=self.falls)
        if kind is SensorKind.FALL:
            node.flag = node.flag or FallFlag()
        return node

    @property
    def senses_presence(self) -> bool:
        return self.kind not in SILENT_ON_PRESENCE

    def is_heard(self, now: float) -> bool:
        return now < self.latest.heard_until_at + SLACK_S / 2

    def pass_time(self, now: float, spans: list[Span]) -> None:
        """Count the time since the last step, as things stood during it."""
        watch, latest, start = self.watch, self.latest, self.watch.now_at
        watch.advance(now, latest.fresh_until_at)
        end = watch.ran_until_at
        if (present := self.presence.present) is None:
            if watch.running and not self.senses_presence:
                spans.append(Stretch(self.node_id, start, end, False))
            return
        if self.kind and latest.present:  # a sensor does not repeat itself
            self.presence.sensed_at = end
        moving = latest.motion if latest.present or not latest.motion else None
        self.moving_share += (bool(moving) - self.moving_share) * min(1, (end - start) / _MOTION_S)
        if latest.present and self.kind is SensorKind.MOTION:
            if (moved_at := self.signs.began_at + LONGEST_ON_S) > start:
                spans.append(Stretch(self.node_id, start, min(moved_at, end), True, True))
            if moved_at < end:
                spans.append(Stretch(self.node_id, max(start, moved_at), end, True))
        elif latest.present:
            rates = latest.breathing_bpm, latest.heart_bpm
            spans.append(Stretch(self.node_id, start, end, True, moving, *rates))
        elif end > start:
            spans.append(Stretch(self.node_id, start, end, present, moving))

    def read(self, report: Report) -> None:
        if self.senses_presence if self.kind else report.read_at != self.latest.read_at:
            self.presence.read(report)
            self.sensing = report if report.present else self.sensing
        if not self.gives_rates and (report.breathing_bpm or report.heart_bpm):
            self.gives_rates = True
        self.latest, self.heard_at = report, report.heard_at or self.heard_at

    def judge(self, now: float, config: Config, spans: list[Span]) -> States:
        """Its presence, and then the primitives that are its alone."""
        watch, latest, presence = self.watch, self.latest, self.presence
        watch.begin()
        was_running, watch.running = watch.running, now < latest.fresh_until_at + SLACK_S / 2
        if not watch.running:
            presence.lose()
        else:
            if not (
                was_running or is_within(config.primitives.gap_reset_s, watch.ran_until_at, now)
            ):
                self._interrupt(now)
            held_from = presence.held_from_at
            if self.senses_presence:
                presence.judge(watch, latest, config.history.departure_hold_s)
            if held_from and presence.present is False:
                spans.append(Vacancy(self.node_id, held_from, now))
        if self.kind:
            return sensor_states(self.kind, presence.present)
        return self.activity.judge(watch, presence, latest, self.sensing, config.primitives)

    def due_at(self, now: float) -> float:
        """When it must next be judged if nothing more comes."""
        latest, due_at = self.latest, min(now + self.watch.due_in_s, self.signs.due_at + SLACK_S)
        if self.watch.running:
            due_at = min(due_at, latest.fresh_until_at + SLACK_S)
        if self.is_heard(now):
            due_at = min(due_at, latest.heard_until_at + SLACK_S)
        return due_at

    def stop(self) -> None:
        """From here on it is not observed, until it next reports."""
        self.latest = self.sensing = NO_REPORT
        self.watch.running = False
        self.signs.read(self.kind, None, self.watch.ran_until_at)
        self.presence.lose()

    def saved(self, *, with_rates: bool) -> "NodeState":
        activity = self.activity
        if activity.usual_heart_bpm and not with_rates:
            activity = structs.replace(activity, usual_heart_bpm=0, heart_learnt_s=0)
        watch = structs.replace(self.watch, due_in_s=0)
        return structs.replace(
            self, latest=NO_REPORT, sensing=NO_REPORT, watch=watch, activity=activity
        )

    def restored(self) -> None:
        self.stop()
        if self.presence.settled:  # it may have sensed someone again after this was saved
            self.watch.discount(self.presence.quiet, self.presence.clear)

    def learn_from(self, earlier: "NodeState") -> None:
        """It has reported since the start, so only what it can do, and did last, is taken over."""
        presence, signs = self.presence, self.signs
        presence.tells_stillness |= earlier.presence.tells_stillness
        presence.still_by = presence.still_by or earlier.presence.still_by
        self.gives_rates |= earlier.gives_rates
        signs.ended_at = max(signs.ended_at, earlier.signs.ended_at)
        signs.off_at = max(signs.off_at, earlier.signs.off_at)
        if not (self.flag and self.flag.stamp):
            self.flag = earlier.flag or self.flag

    def cut_off(self) -> None:
        """The clock has gone back, so nothing that comes can be a part of what was saved."""
        self.signs = Signs(settled=self.signs.settled)
        for fall in self.falls:
            fall.closed = True
        if self.flag:  # a sensor's stamps come from another clock
            self.flag = FallFlag(stamp=self.flag.stamp if self.kind else 0)

    def erase(self, before_at: float, now: float) -> None:
        """Forget what it sensed before a time, but not what it can do."""
        presence = self.presence
        if presence.sensed_at < before_at:
            presence.sensed_at = presence.quiet_at = 0
            presence.quiet = presence.clear = presence.settled = presence.n_persons = None
            self.activity = Activity(judged_s=self.watch.seconds)
        if presence.since_at < before_at:
            presence.since_at, presence.since_exact = min(before_at, now), False
        if self.signs.ended_at < before_at and not self.signs.lasting:
            self.signs = Signs(on=self.signs.on, settled=self.signs.settled)
        days = self.activity.longest_still_s
        self.activity.longest_still_s = {d: s for d, s in days.items() if d * 86_400 >= before_at}
        if self.flag and self.flag.last_at < before_at:
            self.flag = FallFlag(stamp=self.flag.stamp)

    def _interrupt(self, now: float) -> None:
        self.presence.interrupt(self.latest)
        self.interrupted_at, self.unbroken = now, Timer(watched_s=self.watch.seconds)
        if is_within(_FORGETFUL_GAP_S, self.watch.ran_until_at, now):
            self.activity.interrupt(self.watch)
        else:
            self.activity.still = None  # so that it is not learnt from
            self.activity.end_stay(self.watch)
