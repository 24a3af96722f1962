"""The watch over the whole home: no sign of life, the owner's rules, and `away`.

A sign of life only notes a time, and brings the next look no nearer than anything could then
fire. So the cost of judging does not grow with the number of reports.
"""

from collections.abc import Callable, Mapping

from msgspec import UNSET, structs

from ruview_actors.access.switches import Switch
from ruview_actors.household.inactivity import Inactivity
from ruview_actors.household.memory import Erasure
from ruview_actors.household.node import NodeState
from ruview_actors.household.resident import CareState, Resident
from ruview_actors.household.rooms import Place
from ruview_actors.household.routine import DAYS_TO_LEARN, LEAST_LIMIT_S, SHORTEST_S, Routine
from ruview_actors.household.rules import WatchedRule
from ruview_actors.household.sight import Sight
from ruview_actors.household.snapshot import CareStatus
from ruview_actors.household.timers import SLACK_S
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.times import DAY_S, to_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.settings.sensors import SensorKind

_GONE_S = 1800.0  # `away` is set before leaving, so a sign ends it only after this much quiet
_GONE_BY_DOOR_S = 120.0
_DOOR = SensorKind.DOOR


class Care:
    def __init__(
        self,
        settings: Settings,
        nodes: Mapping[str, tuple[NodeState, Place]],
        tell: Callable[[Event | None, Event], None],
        now: float,
    ) -> None:
        self._config, self._nodes = settings.config, nodes
        resident = self.resident = Resident(settings, nodes, tell, now)
        self.inactivity = Inactivity(resident)
        self._rules = [
            WatchedRule(rule, settings.layout.nodes_of_rule(rule), resident)
            for rule in self._config.rules
        ]
        self._soonest_s = min(
            [LEAST_LIMIT_S * self._config.inactivity.patience, *(r.soonest_s for r in self._rules)]
        )
        self._live: set[str] = set()
        self._switch: Switch | None = None
        self.due_at = now

    def observe(self, node: NodeState, now: float) -> bool:
        """Take in what a node now says. Return whether a sign has begun. Runs at every report."""
        signs, state = node.signs, self.resident.state
        lasted, was_restless = signs.lasting, signs.restless
        began = signs.read(node.kind, node.latest if node.watch.running else None, now)
        if (node.node_id in self._live) is (signs.on is None):
            self._note_sight(node, now)
        if signs.restless is not was_restless:
            state.spoilt_at = self.due_at = now
            state.sign_at = self.resident.moved_at(now) or now  # no other may ever have moved
        if signs.restless:
            return began
        if began:
            self._note_sign(node, now)
        elif signs.lasting and not signs.capped:
            if state.whereabouts.out or not self._is_moving_in_place():
                self._note_sign(node, now)
            state.sign_at = now
        elif signs.arrived_at == now:  # someone is there, though not seen to move
            self._note_return(state.sign_at, now)
            self.resident.note_inside(node, now)
            self.due_at = min(self.due_at, now + self._soonest_s)
        elif lasted and signs.ended_at > state.sign_at:
            state.sign_at = signs.ended_at
        return began

    def forget(self, node_id: str, now: float) -> None:
        self._live.discard(node_id)
        self._update_sights(now)

    def set_away(self, switch: Switch | None, now: float) -> None:
        if switch is not self._switch:
            self._switch, self.due_at = switch, now

    def judge(self, now: float) -> None:
        self._judge_away(now)
        due_at = min([self.inactivity.judge(now), *(r.judge(now) for r in self._rules)])
        self.due_at = max(min(due_at, now + DAY_S), now + SLACK_S)

    def unwound(self, saved: CareState) -> CareState:
        """What is left of a state whose times are yet to come."""
        for name, rule in self.resident.state.rules.items():
            rule.told_blind = name in saved.rules and saved.rules[name].told_blind
        return structs.replace(self.resident.state, away=saved.away, away_ended=saved.away_ended)

    def recall(self, saved: CareState | None, routine: Routine | None, now: float) -> None:
        """Carry on from what was saved, unless this run has seen a later sign for itself."""
        if routine:
            self.inactivity.routine.merge(routine)
            self.inactivity.routine_changed = True
        self.due_at, own = now, self.resident.state
        if saved is None:
            return
        saved.rules = {name: saved.rules.get(name, rule) for name, rule in own.rules.items()}
        if own.sign_at > saved.saved_at:
            own.away, own.away_ended = saved.away, saved.away_ended
            for name, rule in own.rules.items():
                rule.fired_at = max(rule.fired_at, saved.rules[name].fired_at)
                rule.told_blind = saved.rules[name].told_blind
            return
        self.resident.state, unseen_at = saved, min(saved.saved_at, now)
        for sight in self._sights():
            sight.note(False, unseen_at)
        if self.resident.started_at - unseen_at > 60:
            saved.spoilt_at = now
        self._update_sights(max(unseen_at, self.resident.started_at))

    def restart(self, now: float) -> None:
        """After a pause, or once the clock has been set."""
        self.resident.started_at = self.due_at = now

    def erase(self, erasure: Erasure, now: float) -> None:
        erasure.apply_to_home(self.resident.state, self.inactivity.routine)
        self.inactivity.routine_changed, self.due_at = True, now

    def status(self) -> CareStatus:
        days, away = self.inactivity.routine.days, self._standing_away()
        enabled = self._config.inactivity.enabled
        return CareStatus(
            routine="off" if not enabled else "learnt" if days >= DAYS_TO_LEARN else "learning",
            days_learnt=days,
            away=bool(away),
            away_until_ms=to_ms(away.until_at) if away and away.until else None,
            unjudged_rules=[
                name for name, rule in self.resident.state.rules.items() if rule.told_blind
            ],
        )

    def _note_sign(self, node: NodeState, now: float) -> None:
        state, where = self.resident.state, self.resident.state.whereabouts
        if now - state.sign_at >= SHORTEST_S or state.incident or state.away:
            others = [n.signs.moved_at(now) for n, _ in self._nodes.values() if n is not node]
            began_at = max([state.sign_at, *others])  # some signs last
            self._note_return(began_at, now)
            self.inactivity.end_silence(began_at, now)
        if node.kind is _DOOR:
            inside_at = max(
                (each.signs.moved_at(now) for each in self.resident.inside()), default=0
            )
            where.note_door(node.node_id, now - inside_at, now)
            self.due_at = now if self._rules else self.due_at
        else:
            self.resident.note_inside(node, now)
        state.sign_at = now
        if now + self._soonest_s < self.due_at:
            self.due_at = now + self._soonest_s

    def _note_return(self, quiet_at: float, now: float) -> None:
        if self.resident.state.away and self._switch:
            gone_s = _GONE_BY_DOOR_S if self.resident.state.whereabouts.out else _GONE_S
            gone_s = min(gone_s, self._config.history.departure_hold_s or gone_s)
            if now - max(quiet_at, self._switch.since_at) >= gone_s:
                self.resident.state.away_ended = self._switch.since or "always"
                self._judge_away(now)

    def _note_sight(self, node: NodeState, now: float) -> None:
        if node.signs.on is None:
            self._live.discard(node.node_id)
        else:
            self._live.add(node.node_id)
            # A WiFi node misses a packet now and then, which hides no movement to speak of.
            if node.senses_presence and node.signs.lost_at and now - node.signs.lost_at > 60:
                self.resident.state.spoilt_at = now
        self._update_sights(now)
        self.due_at = min(self.due_at, now + 1)

    def _update_sights(self, now: float) -> None:
        inside = any(self._nodes[each][0].senses_presence for each in self._live)
        self.resident.state.sight.note(inside, now)
        for each in self._rules:
            watching = not self._live.isdisjoint(each.node_ids) if each.node_ids else inside
            each.state.sight.note(watching, now)

    def _standing_away(self) -> Switch | None:
        """The switch, unless her return has overruled it."""
        switch, ended = self._switch, self.resident.state.away_ended
        return switch if switch and (switch.since or "always") != ended else None

    def _judge_away(self, now: float) -> None:
        state, switch = self.resident.state, self._switch
        away = self._standing_away() is not None
        if away is state.away:
            return
        state.away, state.spoilt_at, self.due_at = away, now, now
        if switch and away:
            until_ms = to_ms(switch.until_at) if switch.until else UNSET
            self.resident.emit(EventKind.AWAY, str(switch.since), now, until_ms=until_ms)
        else:
            state.back_at = now
            self.resident.emit(EventKind.AWAY_ENDED, str(round(now)), now)

    def _is_moving_in_place(self) -> bool:
        last = self._nodes.get(self.resident.state.whereabouts.node_id)
        return last is not None and any(
            node.signs.lasting and not node.signs.restless for node in last[1].nodes
        )

    def _sights(self) -> list[Sight]:
        return [self.resident.state.sight, *(each.state.sight for each in self._rules)]
