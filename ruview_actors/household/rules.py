"""When each of the owner's rules fires.

A rule's condition begins at some time, and the rule fires once for each beginning, or once in each
`between` if the condition outlasts several. Time counts only inside `between`, and afresh after a
long outage.
"""

import math
from collections.abc import Sequence

from ruview_actors.household.resident import Resident, RuleState
from ruview_actors.household.sight import LONG_GAP_S, Sight
from ruview_actors.household.timers import SLACK_S
from ruview_actors.model.events import EventKind, Fault
from ruview_actors.model.times import DAY_S
from ruview_actors.settings.care import Rule, When

_ONE_OPENING_S = 60
_LATEST_S = 3600  # after `between`, to judge it if nothing was running as it closed


class WatchedRule:
    def __init__(self, rule: Rule, node_ids: Sequence[str], resident: Resident) -> None:
        """`node_ids` are those of its room or its sensor, and none for the whole home."""
        self.rule, self.node_ids, self._zone = rule, node_ids, resident.zone
        self._resident = resident
        self.for_s, self.hours = rule.for_s, rule.hours
        resident.state.rules[rule.name] = RuleState(Sight(blind_at=resident.started_at))

    @property
    def state(self) -> RuleState:
        return self._resident.state.rules[self.rule.name]

    @property
    def soonest_s(self) -> float:
        """How soon after a sign of life it could fire."""
        return self.for_s or math.inf

    def judge(self, now: float) -> float:
        """Return when to look again."""
        state, due_at = self.state, math.inf
        blind = bool(state.sight.blind_at)
        if blind:
            grace_s = max(
                min(LONG_GAP_S, self.soonest_s), self._resident.config.history.silent_after_s
            )
            due_at = max(state.sight.blind_at, self._resident.started_at) + grace_s
        if not blind or due_at <= now:
            self._tell_blind(blind, now)
            due_at = math.inf
        if self.for_s is None and self.rule.when is When.UNSEEN:
            return min(due_at, self._judge_window(now))
        # A stay outlasts its room's sensors, as long as others could see it end.
        if self._resident.state.sight.blind_at if self.rule.when is When.STAYS else blind:
            return due_at
        if (began_at := self._condition(now)) is None:
            return due_at
        if self.for_s is None:
            if now - began_at < 60 and self._opened(began_at):
                self._fire(began_at, now)
            return due_at
        from_at, fires_at = self._timed(began_at, now)
        if fires_at <= now + SLACK_S and not self._has_moved_on(now):
            self._fire(from_at, now)
            fires_at = self._timed(began_at, now)[1]
        return min(due_at, fires_at)

    def _judge_window(self, now: float) -> float:
        state = self.state
        opens_at, closes_at = self._window(now)
        if closes_at > now:
            state.judged_until_at = state.judged_until_at or now
            return closes_at
        state.judged_until_at = closes_at
        seen_at = self._condition(now)
        if seen_at is not None and seen_at < opens_at:
            if state.sight.unwatched_s(opens_at, closes_at) <= (closes_at - opens_at) / 2:
                self._fire(opens_at, now)
            elif state.sight.first_at < opens_at:
                self._tell_blind(True, now)
                return now + 60
        return self._window(now)[1]

    def _condition(self, now: float) -> float | None:
        """Since when it has held, if it does."""
        state, where, when = self._resident.state, self._resident.state.whereabouts, self.rule.when
        nodes = [self._resident.nodes[each][0] for each in self.node_ids]
        if when is When.OPENS:
            signs = nodes[0].signs
            return signs.on_at if signs.on_at and (signs.on or not self.for_s) else None
        if state.away:
            return None
        if when is When.UNSEEN:
            seen_at = max(
                (n.signs.sensed_at(now) for n in nodes or self._resident.inside()), default=0
            )
            return max(seen_at, state.back_at, 0 if nodes else where.door_at)
        if where.out or not where.node_id or (nodes and where.node_id not in self.node_ids):
            return None
        return max(
            where.entered_at,
            state.back_at,
            0 if when is When.STAYS else self._resident.moved_at(now),
        )

    def _has_moved_on(self, now: float) -> bool:
        """A sensor that holds on to someone gives no sign when they come straight back to it."""
        if self.rule.when is not When.STAYS:
            return False
        holding = [
            node
            for node in self._resident.inside()
            if node.signs.sensed_at(now) == now and now - node.signs.arrived_at < DAY_S
        ]
        if not holding or any(node.node_id in self.node_ids for node in holding):
            return False
        self._resident.note_inside(holding[0], now)
        return True

    def _fire(self, from_at: float, now: float) -> None:
        rule, state = self.rule, self.state
        state.fired_at = now
        room = self._resident.nodes[self.node_ids[0]][1].room.name if self.node_ids else None
        message = self._resident.circumstances(now).rule(
            rule, room, from_at, state.sight.unwatched_s(from_at, now)
        )
        place = {"room": room, "node_id": self.node_ids[0]} if room else {}
        self._resident.open(
            EventKind.RULE, rule.name, from_at, now, rule=rule.name, message=message, **place
        )

    def _tell_blind(self, blind: bool, now: float) -> None:
        if blind is self.state.told_blind:
            return
        self.state.told_blind, name = blind, self.rule.name
        said = "cannot be judged, as its sensors are silent" if blind else "is being judged again"
        ids = tuple(self.node_ids) or tuple(node.node_id for node in self._resident.inside())
        self._resident.emit(
            EventKind.SENSOR_FAULT,
            f"{name} {now}",
            now,
            node_id=ids[0] if ids else None,
            node_ids=ids,
            room=self._resident.nodes[ids[0]][1].room.name if self.node_ids else None,
            fault=Fault.RULE_BLIND,
            rule=name,
            active=blind,
            message=f'The rule "{name}" {said}.',
        )

    def _timed(self, began_at: float, now: float) -> tuple[float, float]:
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

    def _opened(self, at: float) -> bool:
        """Whether an opening at this time fires it."""
        if at <= self.state.fired_at + _ONE_OPENING_S:
            return False
        return self.hours is None or self.hours.around(at, self._zone)[0] <= at

    def _window(self, now: float) -> tuple[float, float]:
        """The `between` that is next to be judged as a whole."""
        assert self.hours
        first_at = self.state.judged_until_at or now
        return self.hours.around(min(now, max(first_at, now - _LATEST_S)), self._zone)
