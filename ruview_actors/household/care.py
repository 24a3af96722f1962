"""The watch over the whole home: no sign of life, the owner's rules, and `away`.

A sign of life only notes a time, and brings the next look no nearer than anything could then
fire. So the cost of judging does not grow with the number of reports.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, Struct, field, structs

from ruview_actors.access.switches import Switch
from ruview_actors.household.falls import event_id
from ruview_actors.household.node import NodeState
from ruview_actors.household.rooms import Place
from ruview_actors.household.routine import (
    DAY_S,
    DAYS_TO_LEARN,
    HOUR_S,
    LEAST_LIMIT_S,
    SHORTEST_S,
    UNSEEN_OUTING_S,
    Limit,
    Routine,
    Silence,
)
from ruview_actors.household.rules import RuleState, WatchedRule
from ruview_actors.household.sentences import Scene
from ruview_actors.household.sight import Sight
from ruview_actors.household.snapshot import CareStatus
from ruview_actors.household.timers import SLACK_S
from ruview_actors.household.whereabouts import Whereabouts
from ruview_actors.model.events import Event, EventKind, Fault, LastSeen
from ruview_actors.model.times import to_ms
from ruview_actors.settings.care import When
from ruview_actors.settings.resolved import Settings
from ruview_actors.settings.sensors import SensorKind

if TYPE_CHECKING:
    from ruview_actors.household.memory import Erasure

_GONE_S = 1800.0  # `away` is set before leaving, so a sign ends it only after this much quiet
_GONE_BY_DOOR_S = 120.0
_DEAD_AFTER_S = 7 * DAY_S  # from then on, the routine is learnt without a silent node
_DOOR = SensorKind.DOOR


class CareState(Struct, omit_defaults=True):
    whereabouts: Whereabouts = field(default_factory=Whereabouts)
    sight: Sight = field(default_factory=Sight)
    rules: dict[str, RuleState] = {}  # by name
    began_at: float = 0  # the watch
    saved_at: float = 0
    sign_at: float = 0  # the last
    spoilt_at: float = 0  # a silence that holds this time is not learnt from
    incident: Event | None = None  # of the present silence
    away: bool = False
    away_ended: str = ""  # the switch that her return has overruled
    back_at: float = 0  # when `away` last ended

    def erase(self, node_id: str | None, before_at: float) -> None:
        if self.sign_at < before_at and node_id in (None, self.whereabouts.node_id):
            self.whereabouts, self.incident = Whereabouts(), None
            self.sign_at, self.began_at = 0, before_at
            for sight in (self.sight, *(rule.sight for rule in self.rules.values())):
                sight.back_at = sight.back_at and max(sight.back_at, before_at)


class Care:
    def __init__(
        self,
        settings: Settings,
        nodes: Mapping[str, tuple[NodeState, Place]],
        tell: Callable[[Event | None, Event], None],
        now: float,
    ) -> None:
        self._config, self._zone, self._demo = settings.config, settings.time_zone, settings.demo
        self._nodes, self._tell = nodes, tell
        self._rules = [
            WatchedRule(rule, settings.layout.nodes_of_rule(rule), self._zone, now)
            for rule in self._config.rules
        ]
        self._soonest_s = min(
            [LEAST_LIMIT_S * self._config.inactivity.patience, *(r.soonest_s for r in self._rules)]
        )
        self._live: set[str] = set()
        self._switch: Switch | None = None
        self._started_at = self.due_at = now
        self.state, self.routine = CareState(sight=Sight(blind_at=now), began_at=now), Routine()
        self.state.rules = {each.rule.name: each.state for each in self._rules}
        self.routine_changed = False

    def observe(self, node: NodeState, now: float) -> bool:
        """Take in what a node now says. Return whether a sign has begun. Runs at every report."""
        signs, state = node.signs, self.state
        lasted, was_restless = signs.lasting, signs.restless
        began = signs.read(node.kind, node.latest if node.watch.running else None, now)
        if (node.node_id in self._live) is (signs.on is None):
            self._note_sight(node, now)
        if signs.restless is not was_restless:
            state.spoilt_at = self.due_at = now
            state.sign_at = self._moved_at(now)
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
            self._note_inside(node, now)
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
        due_at = min([self._judge_silence(now), *(self._judge_rule(r, now) for r in self._rules)])
        self.due_at = max(min(due_at, now + DAY_S), now + SLACK_S)

    def expire(self, proved_at: float) -> None:
        oldest_at = proved_at - self._config.history.retention_days * DAY_S
        self.routine_changed |= self.routine.forget(lambda silence: silence.began_at < oldest_at)

    def unwound(self, saved: CareState) -> CareState:
        """What is left of a state whose times are yet to come."""
        for name, rule in self.state.rules.items():
            rule.told_blind = name in saved.rules and saved.rules[name].told_blind
        return structs.replace(self.state, away=saved.away, away_ended=saved.away_ended)

    def recall(self, saved: CareState | None, routine: Routine | None, now: float) -> None:
        """Carry on from what was saved, unless this run has seen a later sign for itself."""
        if routine:
            self.routine.merge(routine)
            self.routine_changed = True
        self.due_at, own = now, self.state
        if saved is None:
            return
        saved.rules = {name: saved.rules.get(name, rule) for name, rule in own.rules.items()}
        if own.sign_at > saved.saved_at:
            own.away, own.away_ended = saved.away, saved.away_ended
            for name, rule in own.rules.items():
                rule.fired_at = max(rule.fired_at, saved.rules[name].fired_at)
                rule.told_blind = saved.rules[name].told_blind
            return
        self.state, unseen_at = saved, min(saved.saved_at, now)
        for each in self._rules:
            each.state = saved.rules[each.rule.name]
        for sight in self._sights():
            sight.note(False, unseen_at)
        if self._started_at - unseen_at > 60:
            saved.spoilt_at = now
        self._update_sights(max(unseen_at, self._started_at))

    def restart(self, now: float) -> None:
        """After a pause, or once the clock has been set."""
        self._started_at = self.due_at = now

    def erase(self, erasure: "Erasure", now: float) -> None:
        erasure.apply_to_home(self.state, self.routine)
        self.routine_changed, self.due_at = True, now

    def status(self) -> CareStatus:
        days, away = self.routine.days, self.state.away and self._switch
        enabled = self._config.inactivity.enabled
        return CareStatus(
            routine="off" if not enabled else "learnt" if days >= DAYS_TO_LEARN else "learning",
            days_learnt=days,
            away=bool(away),
            away_until_ms=to_ms(away.until_at) if away and away.until else None,
            unjudged_rules=[name for name, rule in self.state.rules.items() if rule.told_blind],
        )

    def _note_sign(self, node: NodeState, now: float) -> None:
        state, where = self.state, self.state.whereabouts
        if now - state.sign_at >= SHORTEST_S or state.incident or state.away:
            self._end_silence(node, now)
        if node.kind is _DOOR:
            inside_at = max((each.signs.moved_at(now) for each in self._inside()), default=0)
            where.note_door(now - inside_at, now)
            self.due_at = now if self._rules else self.due_at
        else:
            self._note_inside(node, now)
        state.sign_at = now
        if now + self._soonest_s < self.due_at:
            self.due_at = now + self._soonest_s

    def _note_inside(self, node: NodeState, now: float) -> None:
        where = self.state.whereabouts
        last = self._nodes.get(where.node_id)
        same_room = last is not None and last[1] is self._nodes[node.node_id][1]
        where.note_inside(node.node_id, same_room, now)

    def _note_return(self, quiet_at: float, now: float) -> None:
        if self.state.away and self._switch:
            gone_s = _GONE_BY_DOOR_S if self.state.whereabouts.out else _GONE_S
            gone_s = min(gone_s, self._config.history.departure_hold_s or gone_s)
            if now - max(quiet_at, self._switch.since_at) >= gone_s:
                self.state.away_ended = self._switch.since or "always"
                self._judge_away(now)

    def _end_silence(self, node: NodeState, now: float) -> None:
        state, where = self.state, self.state.whereabouts
        others = [each.signs.moved_at(now) for each, _ in self._nodes.values() if each is not node]
        began_at = max([state.sign_at, *others])  # some signs last
        self._note_return(began_at, now)
        if incident := state.incident:
            state.incident = None
            resumed = structs.replace(
                incident, movement_resumed=True, movement_resumed_ms=to_ms(now)
            )
            self._tell(incident, resumed)
        elif state.spoilt_at < began_at <= now - SHORTEST_S and not (
            state.away or any(now - n.signs.lost_at < _DEAD_AFTER_S for n in self._silent())
        ):
            length_s, clock_s = round(now - began_at), self._clock_s(began_at)
            silence = Silence(round(began_at), length_s, clock_s, where.node_id, where.out)
            self.routine.learn(silence, self._config.history.retention_days)
            self.routine_changed = True

    def _note_sight(self, node: NodeState, now: float) -> None:
        if node.signs.on is None:
            self._live.discard(node.node_id)
        else:
            self._live.add(node.node_id)
            # A WiFi node misses a packet now and then, which hides no movement to speak of.
            if node.senses_presence and node.signs.lost_at and now - node.signs.lost_at > 60:
                self.state.spoilt_at = now
        self._update_sights(now)
        self.due_at = min(self.due_at, now + 1)

    def _update_sights(self, now: float) -> None:
        inside = any(self._nodes[each][0].senses_presence for each in self._live)
        self.state.sight.note(inside, now)
        for each in self._rules:
            watching = not self._live.isdisjoint(each.node_ids) if each.node_ids else inside
            each.state.sight.note(watching, now)

    def _judge_away(self, now: float) -> None:
        state, switch = self.state, self._switch
        away = switch is not None and (switch.since or "always") != state.away_ended
        if away is state.away:
            return
        state.away, state.spoilt_at, self.due_at = away, now, now
        if switch and away:
            until_ms = to_ms(switch.until_at) if switch.until else UNSET
            self._emit(EventKind.AWAY, str(switch.since), now, until_ms=until_ms)
        else:
            state.back_at = now
            self._emit(EventKind.AWAY_ENDED, str(round(now)), now)

    def _judge_silence(self, now: float) -> float:
        """Return when to look again."""
        state, sight, settings = self.state, self.state.sight, self._config.inactivity
        if state.incident or state.away or sight.blind_at or not settings.enabled:
            return math.inf
        if all(node.signs.restless for node in self._inside()):
            return math.inf
        began_at = self._moved_at(now) or max(state.began_at, state.sign_at)
        if (soonest_at := began_at + LEAST_LIMIT_S * settings.patience) > now:
            return soonest_at
        last = self._nodes.get(state.whereabouts.node_id)
        limit = self._limit(began_at, last[1].room.nodes if last else None)
        if last and any(_is_broken_door(node, now) for node in last[1].nodes):
            seconds = max(limit.seconds, UNSEEN_OUTING_S * settings.patience)
            limit = Limit(seconds, limit.usual_s)
        unwatched_s = sight.unwatched_s(began_at, now)
        due_at = began_at + unwatched_s + limit.seconds
        if (back_at := max(sight.back_at, state.back_at)) > began_at + 60:
            # She could be anywhere by now, doing what she does at this time of day.
            due_at = max(due_at, back_at + self._limit(back_at, None).seconds)
        if due_at > now + SLACK_S:
            return due_at
        message = self._scene(now).inactivity(began_at, unwatched_s, limit, self.routine.days)
        state.incident = self._open(EventKind.INACTIVITY, "", began_at, now, message=message)
        return math.inf

    def _limit(self, at: float, room: Sequence[str] | None) -> Limit:
        clock_s, is_night = self._clock_s(at), self._config.primitives.is_night
        night = is_night(clock_s // 60) or is_night((clock_s + HOUR_S) % DAY_S // 60)
        limit = self.routine.limit(clock_s, room, night=night, out=self.state.whereabouts.out)
        return Limit(limit.seconds * self._config.inactivity.patience, limit.usual_s)

    def _judge_rule(self, watched: WatchedRule, now: float) -> float:
        """Return when to look again."""
        state, due_at = watched.state, math.inf
        blind = bool(state.sight.blind_at)
        if blind:
            grace_s = max(watched.blind_after_s, self._config.history.silent_after_s)
            due_at = max(state.sight.blind_at, self._started_at) + grace_s
        if not blind or due_at <= now:
            self._tell_blind(watched, blind, now)
            due_at = math.inf
        if watched.is_whole_window:
            return min(due_at, self._judge_window(watched, now))
        # A stay outlasts its room's sensors, as long as others could see it end.
        if self.state.sight.blind_at if watched.rule.when is When.STAYS else blind:
            return due_at
        if (began_at := self._condition(watched, now)) is None:
            return due_at
        if watched.for_s is None:
            if now - began_at < 60 and watched.opened(began_at):
                self._fire(watched, began_at, now)
            return due_at
        from_at, fires_at = watched.timed(began_at, now)
        if fires_at <= now + SLACK_S and not self._has_moved_on(watched, now):
            self._fire(watched, from_at, now)
            fires_at = watched.timed(began_at, now)[1]
        return min(due_at, fires_at)

    def _judge_window(self, watched: WatchedRule, now: float) -> float:
        state = watched.state
        opens_at, closes_at = watched.window(now)
        if closes_at > now:
            state.judged_until_at = state.judged_until_at or now
            return closes_at
        state.judged_until_at = closes_at
        seen_at = self._condition(watched, now)
        if seen_at is not None and seen_at < opens_at:
            if state.sight.unwatched_s(opens_at, closes_at) <= (closes_at - opens_at) / 2:
                self._fire(watched, opens_at, now)
            elif state.sight.first_at < opens_at:
                self._tell_blind(watched, True, now)
                return now + 60
        return watched.window(now)[1]

    def _condition(self, watched: WatchedRule, now: float) -> float | None:
        """Since when it has held, if it does."""
        state, where, when = self.state, self.state.whereabouts, watched.rule.when
        nodes = [self._nodes[each][0] for each in watched.node_ids]
        if when is When.OPENS:
            signs = nodes[0].signs
            return signs.on_at if signs.on_at and (signs.on or not watched.for_s) else None
        if state.away:
            return None
        if when is When.UNSEEN:
            seen_at = max((n.signs.sensed_at(now) for n in nodes or self._inside()), default=0)
            return max(seen_at, state.back_at, 0 if nodes else where.door_at)
        if where.out or not where.node_id or (nodes and where.node_id not in watched.node_ids):
            return None
        return max(
            where.entered_at, state.back_at, 0 if when is When.STAYS else self._moved_at(now)
        )

    def _has_moved_on(self, watched: WatchedRule, now: float) -> bool:
        """A sensor that holds on to someone gives no sign when they come straight back to it."""
        if watched.rule.when is not When.STAYS:
            return False
        holding = [
            node
            for node in self._inside()
            if node.signs.sensed_at(now) == now and now - node.signs.on_at < DAY_S
        ]
        if not holding or any(node.node_id in watched.node_ids for node in holding):
            return False
        self.state.whereabouts.note_inside(holding[0].node_id, False, now)
        return True

    def _fire(self, watched: WatchedRule, from_at: float, now: float) -> None:
        rule, state = watched.rule, watched.state
        state.fired_at = now
        room = self._nodes[watched.node_ids[0]][1].room.name if watched.node_ids else None
        message = self._scene(now).rule(rule, room, from_at, state.sight.unwatched_s(from_at, now))
        place = {"room": room, "node_id": watched.node_ids[0]} if room else {}
        self._open(
            EventKind.RULE, rule.name, from_at, now, rule=rule.name, message=message, **place
        )

    def _tell_blind(self, watched: WatchedRule, blind: bool, now: float) -> None:
        if blind is watched.state.told_blind:
            return
        watched.state.told_blind, name = blind, watched.rule.name
        said = "cannot be judged, as its sensors are silent" if blind else "is being judged again"
        ids = tuple(watched.node_ids) or tuple(node.node_id for node in self._inside())
        self._emit(
            EventKind.SENSOR_FAULT,
            f"{name} {now}",
            now,
            node_id=ids[0] if ids else None,
            node_ids=ids,
            room=self._nodes[ids[0]][1].room.name if watched.node_ids else None,
            fault=Fault.RULE_BLIND,
            rule=name,
            active=blind,
            message=f'The rule "{name}" {said}.',
        )

    def _open(self, kind: EventKind, name: str, began_at: float, now: float, **more: Any) -> Event:
        """It says where she was last sensed, so it is of the whole home."""
        if last := self._nodes.get(self.state.whereabouts.node_id):
            node, room = last[0], last[1].room.name
            more = {"room": room, "node_id": node.node_id} | more
            if moved_at := node.signs.moved_at(now):
                more["last_seen"] = LastSeen(room, to_ms(moved_at))
        return self._emit(kind, f"{name} {round(began_at)}", now, **more)

    def _emit(self, kind: EventKind, name: str, now: float, **more: Any) -> Event:
        details: dict[str, Any] = {"node_id": None, "room": None} | more
        event = Event(
            event_id=event_id(f"{kind} {name}"),
            kind=kind,
            timestamp_ms=to_ms(now),
            simulated=self._demo,
            **details,
        )
        self._tell(None, event)
        return event

    def _scene(self, now: float) -> Scene:
        where = self.state.whereabouts
        last = self._nodes.get(where.node_id)
        return Scene(
            now=now,
            zone=self._zone,
            moved_at=self._moved_at(now),
            room=last[1].room.name if last else None,
            door_at=where.door_at if where.out else 0,
            has_door=any(
                n.kind is _DOOR and not _is_broken_door(n, now) for n, _ in self._nodes.values()
            ),
            silent=[node.node_id for node in self._silent()],
        )

    def _is_moving_in_place(self) -> bool:
        last = self._nodes.get(self.state.whereabouts.node_id)
        return last is not None and any(
            node.signs.lasting and not node.signs.restless for node in last[1].nodes
        )

    def _moved_at(self, now: float) -> float:
        return max([node.signs.moved_at(now) for node, _ in self._nodes.values()], default=0)

    def _inside(self) -> list[NodeState]:
        return [n for n, place in self._nodes.values() if n.senses_presence and not place.simulator]

    def _silent(self) -> list[NodeState]:
        return [node for node in self._inside() if node.signs.on is None]

    def _sights(self) -> list[Sight]:
        return [self.state.sight, *(each.state.sight for each in self._rules)]

    def _clock_s(self, at: float) -> int:
        local = datetime.fromtimestamp(at, self._zone)
        return local.hour * HOUR_S + local.minute * 60 + local.second


def _is_broken_door(node: NodeState, now: float) -> bool:
    """It is silent, or has read as open for a day."""
    on = node.signs.on
    return node.kind is _DOOR and (on is None or (on and now - node.signs.on_at > DAY_S))
