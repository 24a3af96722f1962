"""No sign of life: learns each silence that ends well, and tells of one that is too long."""

import math
from collections.abc import Sequence
from datetime import datetime

from msgspec import structs

from ruview_actors.household.resident import Resident, is_broken_door
from ruview_actors.household.routine import (
    LEAST_LIMIT_S,
    SHORTEST_S,
    UNSEEN_OUTING_S,
    Limit,
    Routine,
    Silence,
)
from ruview_actors.household.timers import SLACK_S
from ruview_actors.model.events import EventKind
from ruview_actors.model.times import DAY_S, HOUR_S, to_ms

_DEAD_AFTER_S = 7 * DAY_S  # from then on, the routine is learnt without a silent node


class Inactivity:
    def __init__(self, resident: Resident) -> None:
        self._resident, self._config = resident, resident.config
        self.routine, self.routine_changed = Routine(), False

    def judge(self, now: float) -> float:
        """Return when to look again."""
        state, settings = self._resident.state, self._config.inactivity
        sight = state.sight
        if state.incident or state.away or sight.blind_at or not settings.enabled:
            return math.inf
        if all(node.signs.restless for node in self._resident.inside()):
            return math.inf
        began_at = self._resident.moved_at(now) or max(state.began_at, state.sign_at)
        if (soonest_at := began_at + LEAST_LIMIT_S * settings.patience) > now:
            return soonest_at
        last = self._resident.nodes.get(state.whereabouts.node_id)
        limit = self._limit(began_at, last[1].room.nodes if last else None)
        if last and any(is_broken_door(node, now) for node in last[1].nodes):
            seconds = max(limit.seconds, UNSEEN_OUTING_S * settings.patience)
            limit = Limit(seconds, limit.usual_s)
        unwatched_s = sight.unwatched_s(began_at, now)
        due_at = began_at + unwatched_s + limit.seconds
        if (back_at := max(sight.back_at, state.back_at)) > began_at + 60:
            # She could be anywhere by now, doing what she does at this time of day.
            due_at = max(due_at, back_at + self._limit(back_at, None).seconds)
        if due_at > now + SLACK_S:
            return due_at
        message = self._resident.circumstances(now).inactivity(
            began_at, unwatched_s, limit, self.routine.days
        )
        state.incident = self._resident.open(
            EventKind.INACTIVITY, "", began_at, now, message=message
        )
        return math.inf

    def end_silence(self, began_at: float, now: float) -> None:
        state, where = self._resident.state, self._resident.state.whereabouts
        if incident := state.incident:
            state.incident = None
            resumed = structs.replace(
                incident, movement_resumed=True, movement_resumed_ms=to_ms(now)
            )
            self._resident.tell(incident, resumed)
            self._learn(Silence(incident.timestamp_ms // 1000, 0, 0, "", False, alerted=True))
        elif state.spoilt_at < began_at <= now - SHORTEST_S and not (
            state.away
            or any(now - n.signs.lost_at < _DEAD_AFTER_S for n in self._resident.silent())
        ):
            length_s, clock_s = round(now - began_at), self._clock_s(began_at)
            self._learn(Silence(round(began_at), length_s, clock_s, where.node_id, where.out))

    def expire(self, proved_at: float) -> None:
        oldest_at = proved_at - self._config.history.retention_days * DAY_S
        self.routine_changed |= self.routine.forget(lambda silence: silence.began_at < oldest_at)

    def _learn(self, silence: Silence) -> None:
        self.routine.learn(silence, self._config.history.retention_days)
        self.routine_changed = True

    def _limit(self, at: float, room: Sequence[str] | None) -> Limit:
        clock_s, is_night = self._clock_s(at), self._config.primitives.is_night
        night = is_night(clock_s // 60) or is_night((clock_s + HOUR_S) % DAY_S // 60)
        limit = self.routine.limit(
            clock_s, room, night=night, out=self._resident.state.whereabouts.out
        )
        return Limit(
            limit.seconds * self._config.inactivity.patience * self.routine.leniency, limit.usual_s
        )

    def _clock_s(self, at: float) -> int:
        local = datetime.fromtimestamp(at, self._resident.zone)
        return local.hour * HOUR_S + local.minute * 60 + local.second
