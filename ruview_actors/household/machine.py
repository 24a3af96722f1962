"""The household's state machine. It is handed the time, as Unix seconds, and does no I/O.

- The room is the unit of work: a report, or a deadline, has that one room judged again.
- Deadlines are met at their own time, however late `advance` is called, so a replay that jumps
  from one report to the next gives what a live run would.
"""

import heapq
import itertools
import math
from bisect import insort

from ruview_actors.access.switches import Switch
from ruview_actors.household.care import Care
from ruview_actors.household.event_maker import EventMaker
from ruview_actors.household.falls import fall_risk, flag_fall, follow_falls
from ruview_actors.household.links import LinkStates
from ruview_actors.household.memory import (
    CARE_KEY,
    IMPORTED_KEY,
    LINKS_KEY,
    ROUTINE_KEY,
    Erasure,
    Recollection,
    Saved,
    encode,
    load,
    load_node,
    node_key,
    room_key,
    saved_node_ids,
    shift_times,
)
from ruview_actors.household.moves import Moves
from ruview_actors.household.node import NodeState
from ruview_actors.household.reports import Checkpoint, Output, Report, Stretch
from ruview_actors.household.resident import CareState
from ruview_actors.household.rooms import Place, RoomState
from ruview_actors.household.routine import Routine
from ruview_actors.household.snapshot import (
    ROOM_PRIMITIVES,
    NodeView,
    Snapshot,
    States,
)
from ruview_actors.household.timers import SLACK_S
from ruview_actors.household.views import add_published, node_view
from ruview_actors.model.events import STAY, Event
from ruview_actors.model.nodes import NodeId, natural_order
from ruview_actors.model.readings import MAX_FRESH_S, Primitive, Upstream
from ruview_actors.settings.layout import Room
from ruview_actors.settings.resolved import Settings

CHECKPOINT_S = 15.0
_REJUDGE_S = 1.0  # while nothing else changes, rates are looked at this often


class Machine:
    def __init__(
        self, settings: Settings, now: float, saved: Saved | None = None, *, views: bool = True
    ) -> None:
        """Without `views` it judges only incidents, which is all that a backtest asks."""
        self._settings, self._config, self._layout = settings, settings.config, settings.layout
        self._has_views = views
        self._limits = settings.config.primitives
        self.snapshot = Snapshot(settings.time_zone)
        self.paused = False
        self.now = self._clock_set_at = self.since_at = self._checkpoint_at = now
        self._expected_at = now  # no node has been silent for longer than since then
        self._output = Output()
        self._nodes: dict[str, tuple[NodeState, Place]] = {}
        self._places: dict[Room, Place] = {}
        self._unsaved: set[Place] = set()
        self._deadlines: list[tuple[float, int, Place]] = []  # a heap; some are superseded
        self._serial = itertools.count()
        self._links, self._links_due_at = LinkStates(), math.inf
        self._moves = Moves(settings)
        self._care = Care(settings, self._nodes, self._tell, now)
        self._is_care_unsaved = self._has_import = False
        for node_id in settings.layout.node_ids:
            self._find(node_id)
        self.recall(Recollection(saved or {}, []))
        self._care.due_at = math.inf  # it must first hear of `away`, and of what is stored
        self.checkpoint(now)
        self._care.due_at = now

    @property
    def due_at(self) -> float:
        """When `advance` next has something to do."""
        rooms_at = self._deadlines[0][0] if self._deadlines else math.inf
        return min(rooms_at, self._links_due_at, math.inf if self.paused else self._care.due_at)

    @property
    def checkpoint_due_at(self) -> float:
        return self._checkpoint_at + CHECKPOINT_S

    def advance(self, now: float) -> None:
        deadlines, care = self._deadlines, self._care
        while True:
            care_at = math.inf if self.paused else care.due_at
            if deadlines and deadlines[0][0] <= min(now, care_at):
                at, _, place = heapq.heappop(deadlines)
                if at == place.due_at:
                    self.now, place.due_at = max(self.now, at), math.inf
                    self._judge(place)
            elif care_at <= now:
                self.now = max(self.now, care_at)
                self._judge_care()
            else:
                break
        if now > self.now:
            self.now = now
        if now >= self._links_due_at:
            self._judge_links()

    def report(self, node_id: str, report: Report, now: float) -> None:
        """Runs at every frame."""
        self.advance(now)
        node, place = self._find(node_id)
        latest = node.latest
        flagged = report.flag_stamp not in (0, node.flag and node.flag.stamp)
        if self.paused:  # only a fall can come through a pause
            report = Report(flagged_at=report.flagged_at, flag_stamp=report.flag_stamp)
        elif not (self._has_views or flagged):
            node.latest, node.watch.running = report, now < report.fresh_until_at
            self._care.observe(node, self.now)
            return
        if (
            not (flagged or node.kind)
            and node.watch.running
            and now - node.watch.now_at < _REJUDGE_S
            and report.present is latest.present
            and report.motion is latest.motion
            and report.n_persons == latest.n_persons
            and report.published == latest.published
            and report.fresh_until_at >= place.due_at - SLACK_S
        ):
            node.read(report)
            return
        self._pass_time(place)
        node.read(report)
        if flagged and not place.simulator:
            name, demo = place.room.name, self._settings.demo
            if change := flag_fall(node, place.nodes, name, simulated=demo):
                self._output.events.append(change)
        self._judge(place, time_has_passed=True)

    def report_link(self, link: Upstream, now: float) -> None:
        self.advance(now)
        self._links.note(link, now)
        self._judge_links()

    def set_away(self, switch: Switch | None, now: float) -> None:
        self._care.set_away(switch, max(self.now, now))
        if self.paused:  # nothing is judged, but the switch is no sensor's word
            self.snapshot.care = self._care.status()

    def checkpoint(self, now: float) -> None:
        """Give out the history gathered so far."""
        self.advance(now)
        previous_at, self._checkpoint_at = self._checkpoint_at, self.now
        if self.paused:
            return
        self._care.resident.state.saved_at = self.now
        self.snapshot.care, self._is_care_unsaved = self._care.status(), True
        for place in self._places.values():
            self._pass_time(place)
            if any(node.kind and node.latest.present for node in place.nodes):
                self._judge(place, time_has_passed=True)  # so that `last_sensed_ms` keeps up
        nodes = [node for node, _ in self._nodes.values()]
        heard_at = max([self.since_at, *(node.latest.heard_at for node in nodes if not node.kind)])
        hearing = self.now - heard_at < self._config.history.silent_after_s
        hearing = hearing or any(node.kind and node.is_heard(now) for node in nodes)
        self._output.spans.append(Checkpoint(self.since_at, previous_at, self.now, hearing))

    def pause(self, now: float) -> None:
        """Stop watching: until `resume`, nothing is known and no silence is an event."""
        self.checkpoint(now)
        self.paused = True
        for place in self._places.values():
            for node in place.nodes:
                node.stop()
            self._judge(place)

    def resume(self, now: float) -> None:
        self.advance(now)
        self.paused = False
        self.since_at = self._expected_at = self._checkpoint_at = self.now
        self._links.restart(now)
        self._care.restart(self.now)
        self._judge_all()
        self.checkpoint(now)

    def set_clock(self, seconds: float) -> None:
        """The wall clock has jumped. What was dated by it since it was last set moves with it."""
        self.checkpoint(self.now)
        for place in self._places.values():
            for record in (place.state, *place.nodes):
                shift_times(record, seconds, self._clock_set_at, self.now + MAX_FRESH_S)
            for node in place.nodes:
                node.latest = node.latest.shifted(seconds)
            place.due_at = math.inf
        of_home = [self._care.resident.state, self._care.inactivity.routine]
        shift_times(of_home, seconds, self._clock_set_at, self.now)
        self._deadlines.clear()
        self._clock_set_at += seconds
        self.now = self.since_at = self._expected_at = self._checkpoint_at = self.now + seconds
        self._links.restart(self.now)
        self._care.restart(self.now)
        self._judge_all()
        self.checkpoint(self.now)

    def carry_on(self, old: "Machine") -> None:
        """Take over with no gap from one that had other rooms or rules. Both are at one time."""
        self.since_at, self._links, self._clock_set_at = old.since_at, old._links, old._clock_set_at
        self._output.spans.clear()
        for node_id, (node, _) in old._nodes.items():
            if not (node_id in self._nodes or node.heard_at) or self._is_removed(node):
                continue
            known, place = self._find(node_id)
            if node.kind is known.kind:
                place.nodes[place.nodes.index(known)] = node
                self._nodes[node_id] = node, place
            if place.room in old._places:
                place.state = old._places[place.room].state
        self.paused = old.paused
        self._output.views.clear()
        self.snapshot.nodes |= {
            i: view for i, view in old.snapshot.nodes.items() if i in self._nodes
        }
        self._judge_all()

    def recall(self, recollection: Recollection) -> None:
        """Restore the rooms that have said nothing since the start, and adopt what was told."""
        saved = recollection.saved
        known = [
            each
            for each in (load_node(saved, i) for i in saved_node_ids(saved))
            if not self._is_removed(each)
        ]
        for place in dict.fromkeys(self._find(each.node_id)[1] for each in known):
            nodes = [load_node(saved, node.node_id).become(node.kind) for node in place.nodes]
            if recollection.clock_is_behind:
                for node in nodes:
                    node.cut_off()
            if any(node.latest.heard_at for node in place.nodes):
                for node, earlier in zip(place.nodes, nodes, strict=True):
                    node.learn_from(earlier)
                continue
            place.state = load(saved, room_key(place.room), RoomState) or RoomState()
            place.nodes = nodes
            self._nodes |= {node.node_id: (node, place) for node in nodes}
        care, routine = load(saved, CARE_KEY, CareState), load(saved, ROUTINE_KEY, Routine)
        if care and recollection.clock_is_behind:
            care = self._care.unwound(care)
        self._care.recall(care, routine, self.now)
        if saved.get(IMPORTED_KEY):
            self._care.recall(None, load(saved, IMPORTED_KEY, Routine), self.now)
            self._has_import = True
        self._links.told_lost |= (load(saved, LINKS_KEY, LinkStates) or LinkStates()).told_lost
        for subject, topic in recollection.topics_on:
            if not subject.nodes:
                self._links.told_lost.add(topic)
            elif subject.nodes[0] in self._nodes:
                place = self._nodes[subject.nodes[0]][1]
                of_room = topic == STAY or topic in ROOM_PRIMITIVES
                if subject.nodes == (place.room.nodes if of_room else subject.nodes[:1]):
                    place.state.told.add((topic, "" if of_room else subject.nodes[0]))
        self._judge_all()

    def erase(self, erasure: Erasure) -> None:
        for place in tuple(self._places.values()):
            if erasure.forget and place.room.nodes == (erasure.node_id,):
                if erasure.node_id not in self._layout.node_ids:
                    self._drop(place)
            else:
                erasure.apply(place.state, place.nodes, self.now)
        self._care.erase(erasure, self.now)
        self._is_care_unsaved = True
        self._judge_all()

    def expire(self, proved_at: float) -> None:
        self._care.inactivity.expire(proved_at)
        self.snapshot.care = self._care.status()

    def take_output(self) -> Output:
        output, self._output = self._output, Output()
        return output

    def take_saved(self) -> Saved:
        """The records that have changed since the last call."""
        saved, with_rates = {}, self._config.history.record_vitals
        for place in self._unsaved:
            saved[room_key(place.room)] = encode(place.state)
            for node in place.nodes:
                saved[node_key(node.node_id)] = encode(node.saved(with_rates=with_rates))
        self._unsaved.clear()
        care, inactivity = self._care.resident.state, self._care.inactivity
        if self._is_care_unsaved:
            care.saved_at = care.saved_at if self.paused else self.now
            saved[CARE_KEY], self._is_care_unsaved = encode(care), False
        if self._has_import:  # it is part of the routine now
            saved[IMPORTED_KEY], self._has_import = b"", False
        if inactivity.routine_changed:
            saved[ROUTINE_KEY], inactivity.routine_changed = encode(inactivity.routine), False
        return saved | {LINKS_KEY: encode(LinkStates(self._links.told_lost))}

    def _find(self, node_id: str) -> tuple[NodeState, Place]:
        if node_id not in self._nodes:
            layout = self._layout
            room, simulator = layout.room_of(node_id), NodeId.parse(node_id).is_simulator
            nodes = [NodeState(each).become(layout.kinds.get(each)) for each in room.nodes]
            entry = layout.rooms[room.name] if node_id in layout.room_names else None
            place = self._places[room] = Place(room, entry, simulator, RoomState(), nodes)
            self._nodes |= {node.node_id: (node, place) for node in nodes}
            if not simulator:
                insort(self.snapshot.rooms, room, key=self._room_order)
            self._judge(place)
        return self._nodes[node_id]

    def _is_removed(self, node: NodeState) -> bool:
        """A sensor exists only while config.toml has it."""
        return node.kind is not None and node.node_id not in self._layout.kinds

    def _room_order(self, room: Room) -> tuple[int, tuple[str, int, str]]:
        names = list(self._layout.rooms)
        rank = names.index(room.name) if self._places[room].entry else len(names)
        return rank, natural_order(room.nodes[0])

    def _drop(self, place: Place) -> None:
        (node_id,) = place.room.nodes
        place.due_at = math.inf
        self._unsaved.discard(place)
        self._care.forget(node_id, self.now)
        del self._places[place.room], self._nodes[node_id], self.snapshot.nodes[node_id]
        if not place.simulator:
            self.snapshot.rooms.remove(place.room)
            del self.snapshot.room_views[place.room]
            self.snapshot.whole_rooms.pop(place.room, None)

    def _event_maker(self) -> EventMaker:
        return EventMaker(self._settings, self.now, self._output, self._serial)

    def _pass_time(self, place: Place) -> None:
        spans = [] if place.simulator else self._output.spans
        for node in place.nodes:
            node.pass_time(self.now, spans)

    def _judge_all(self) -> None:
        for place in tuple(self._places.values()):
            place.told_states = []
            self._judge(place)
        self._judge_links()

    def _judge_links(self) -> None:
        if not self.paused:
            for kind, name, link, at in self._links.changes(self.now):
                self._event_maker().emit(
                    kind, None, None, (), at, upstream=name, server=link.server
                )
        self.snapshot.unreached = self._links.unreached(self.now)
        self._links_due_at = self._links.due_at(self.now)

    def _judge(self, place: Place, *, time_has_passed: bool = False) -> None:
        now, state, nodes = self.now, place.state, place.nodes
        if not time_has_passed:
            self._pass_time(place)
        spans = [] if place.simulator else self._output.spans
        own = [node.judge(now, self._config, spans) for node in nodes]
        if not place.simulator:
            for node in nodes:
                self._observe(node)
        was, arrived_at = state.settled, state.since_at
        cause = state.judge(nodes, now)
        others = self._moves.note(place, was, arrived_at, now) if place.entry else ()
        self._output.events += follow_falls(nodes, now)
        shared = self._room_primitives(place)
        views = [
            self._publish(place, node, each, shared) for node, each in zip(nodes, own, strict=True)
        ]
        due_at = min(state.due_at(now, self._limits.event_hold_s), *[n.due_at(now) for n in nodes])
        if not place.simulator:
            self.snapshot.room_views[place.room] = state.view()
            self.snapshot.whole_rooms.pop(place.room, None)
            self._unsaved.add(place)
            if not self.paused:
                maker = self._event_maker()
                maker.tell_stay(place, cause)
                maker.tell_primitives(place, views, shared)
                due_at = min(due_at, maker.tell_health(place, views, self._expected_at))
        if due_at < place.due_at and self._has_views:
            place.due_at = due_at
            heapq.heappush(self._deadlines, (due_at, next(self._serial), place))
        for other in others:
            self._judge(other)

    def _observe(self, node: NodeState) -> None:
        now = self.now
        if self._care.observe(node, now) and not node.signs.lasting:
            self._output.spans.append(Stretch(node.node_id, now, now + SLACK_S, True, True))
        self.snapshot.door_was_last = self._care.resident.state.whereabouts.out

    def _judge_care(self) -> None:
        self._care.judge(self.now)
        self.snapshot.care = self._care.status()

    def _tell(self, before: Event | None, event: Event) -> None:
        self._output.events.append((before, event))
        self.snapshot.care, self._is_care_unsaved = self._care.status(), True

    def _room_primitives(self, place: Place) -> States:
        others_report = self._moves.has_known_neighbour(place)
        states = place.state.primitives(
            place.entry, others_report, self.now, self._limits.event_hold_s
        )
        states[Primitive.FALL_RISK_ELEVATED] = fall_risk(
            place.nodes, place.nodes, self.now, self._limits
        )
        for node in place.nodes:
            add_published(states, node, self.now)
        return states

    def _publish(self, place: Place, node: NodeState, own: States, shared: States) -> NodeView:
        view = node_view(place, node, own, shared, self.now, self._limits)
        before = self.snapshot.nodes.get(node.node_id)
        self.snapshot.nodes[node.node_id] = view
        if (
            before is None
            or (before.present, before.primitives, before.own_primitives)
            != (view.present, view.primitives, view.own_primitives)
            or (node.kind and before.is_on is not view.is_on)
        ):
            self._output.views.append((before, view))
        return view
