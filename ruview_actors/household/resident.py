"""What is known of whoever lives here, over the whole home, and the events that say so."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct, field

from ruview_actors.household.falls import event_id
from ruview_actors.household.node import NodeState
from ruview_actors.household.rooms import Place
from ruview_actors.household.sentences import Circumstances
from ruview_actors.household.sight import Sight
from ruview_actors.household.whereabouts import Whereabouts
from ruview_actors.model.events import Event, EventKind, LastSeen
from ruview_actors.model.times import DAY_S, to_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.settings.sensors import SensorKind

_DOOR = SensorKind.DOOR


class RuleState(Struct, omit_defaults=True):
    sight: Sight = field(default_factory=Sight)
    fired_at: float = 0
    judged_until_at: float = 0  # the end of the last `between` that was judged as a whole
    told_blind: bool = False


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


class Resident:
    def __init__(
        self,
        settings: Settings,
        nodes: Mapping[str, tuple[NodeState, Place]],
        tell: Callable[[Event | None, Event], None],
        now: float,
    ) -> None:
        self.config, self.zone, self._demo = settings.config, settings.time_zone, settings.demo
        self.nodes, self.tell = nodes, tell
        self.state = CareState(sight=Sight(blind_at=now), began_at=now)
        self.started_at = now  # of this run, or since it last resumed

    def moved_at(self, now: float) -> float:
        return max([node.signs.moved_at(now) for node, _ in self.nodes.values()], default=0)

    def inside(self) -> list[NodeState]:
        return [n for n, place in self.nodes.values() if n.senses_presence and not place.simulator]

    def silent(self) -> list[NodeState]:
        return [node for node in self.inside() if node.signs.on is None]

    def note_inside(self, node: NodeState, now: float) -> None:
        where = self.state.whereabouts
        last = self.nodes.get(where.node_id)
        place, far = self.nodes[node.node_id][1], False
        if where.out and (door := self.nodes.get(where.door_id)):
            far = door[1] is not place and any(each.senses_presence for each in door[1].nodes)
        where.note_inside(
            node.node_id, now, same_room=last is not None and last[1] is place, far=far
        )

    def circumstances(self, now: float) -> Circumstances:
        where = self.state.whereabouts
        last = self.nodes.get(where.node_id)
        said = f", last in {last[1].room.name}" if last else ""
        if last and last[1].room.name == where.node_id:
            said = f", last at sensor {where.node_id}"
        return Circumstances(
            now=now,
            zone=self.zone,
            moved_at=self.moved_at(now),
            last=said,
            door_at=where.door_at if where.out else 0,
            has_door=any(
                n.kind is _DOOR and not is_broken_door(n, now) for n, _ in self.nodes.values()
            ),
            silent=[node.node_id for node in self.silent()],
        )

    def open(self, kind: EventKind, name: str, began_at: float, now: float, **more: Any) -> Event:
        """It says where she was last sensed, so it is of the whole home."""
        if last := self.nodes.get(self.state.whereabouts.node_id):
            node, room = last[0], last[1].room.name
            more = {"room": room, "node_id": node.node_id} | more
            if moved_at := node.signs.moved_at(now):
                more["last_seen"] = LastSeen(room, to_ms(moved_at))
        return self.emit(kind, f"{name} {round(began_at)}", now, **more)

    def emit(self, kind: EventKind, name: str, now: float, **more: Any) -> Event:
        details: dict[str, Any] = {"node_id": None, "room": None} | more
        event = Event(
            event_id=event_id(f"{kind} {name}"),
            kind=kind,
            timestamp_ms=to_ms(now),
            simulated=self._demo,
            **details,
        )
        self.tell(None, event)
        return event


def is_broken_door(node: NodeState, now: float) -> bool:
    """It is silent, or has read as open for a day."""
    on = node.signs.on
    return node.kind is _DOOR and (on is None or (on and now - node.signs.on_at > DAY_S))
