"""The owner's names for nodes, and the rooms they are in."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs
from msgspec import Struct

from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.nodes import NodeFilter, NodeId, natural_order
from ruview_actors.model.text import first_of, folded, quoted
from ruview_actors.settings.care import Rule
from ruview_actors.settings.config import Config, RoomEntry
from ruview_actors.settings.sensors import SILENT_ON_PRESENCE, SensorKind


class Room(Struct, frozen=True, gc=False):
    """A configured room, or a node that is in none."""

    name: str
    nodes: tuple[str, ...]


@attrs.frozen
class Layout:
    names: Mapping[str, str]  # node id -> name
    rooms: Mapping[str, RoomEntry]  # room name -> room, whose nodes are ids
    room_names: Mapping[str, str]  # node id -> room name
    kinds: Mapping[str, SensorKind]  # node id -> kind, of those that are `[sensors]`
    _ids: Mapping[str, str]  # folded name -> node id

    @classmethod
    def of(cls, config: Config) -> "Layout":
        names = {
            _plain_id(node_id.strip()): node.name.strip() for node_id, node in config.nodes.items()
        }
        ids = {folded(name): name for name in config.sensors}
        if len(ids) < len(config.sensors):
            raise ValueError("two sensors' names differ only in letter case; change one")
        for node_id, name in names.items():
            looks_like_an_id = name in names or NodeId.parse(name).local.isdecimal()
            if ids.get(folded(name), node_id) != node_id or (looks_like_an_id and name != node_id):
                raise ValueError(f"the node name {quoted(name)} could mean two nodes; change it")
            ids[folded(name)] = node_id

        rooms: dict[str, RoomEntry] = {}
        room_names: dict[str, str] = {}
        kinds = {name: sensor.kind for name, sensor in config.sensors.items()}
        layout = cls(names, rooms, room_names, kinds, ids)
        for name, room in config.rooms.items():
            nodes = _real(dict.fromkeys(layout._listed(room.nodes)))
            rooms[name] = attrs.evolve(room, nodes=nodes)
            for node_id in rooms[name].nodes:
                if room_names.setdefault(node_id, name) != name:
                    raise ValueError(f"node {quoted(node_id)} is in two rooms; keep it in one")
        if len({folded(rule.name) for rule in config.rules}) < len(config.rules):
            raise ValueError("two rules have the same name; change one")
        for rule in config.rules:
            layout.nodes_of_rule(rule)
        return layout

    def _listed(self, spelled: Iterable[str]) -> Iterator[str]:
        """The ids in a room's list, where one text may hold several, as in "1, 2"."""
        for text in spelled:
            is_several = folded(text) not in self._ids and re.search(r"[,;]|^[\d\s]+$", text)
            parts = re.split(r"[,;]|(?<=\d)\s+(?=\d)", text) if is_several else [text]
            yield from (self.node_id(part) for part in parts if part.strip())

    def nodes_of_rule(self, rule: Rule) -> tuple[str, ...]:
        """Those that it is judged by, or none for the whole home. Raises ValueError."""
        if rule.sensor is not None:
            doors = [name for name, kind in self.kinds.items() if kind is SensorKind.DOOR]
            if (node_id := self.node_id(rule.sensor)) in doors:
                return (node_id,)
            problem = f"there is no door {quoted(rule.sensor)}. Doors: {first_of(doors) or 'none'}"
        elif rule.room is None:
            return ()
        else:
            rooms = [r for r in self.rooms_of(()) if any(map(self.senses_presence, r.nodes))]
            for room in rooms:
                if folded(room.name) == folded(rule.room):
                    return tuple(filter(self.senses_presence, room.nodes))
            known = first_of([room.name for room in rooms]) or "none"
            problem = f"no room {quoted(rule.room)} can sense anyone. Rooms that can: {known}"
        raise ValueError(f"rule {quoted(rule.name)}: {problem}")

    def node_id(self, id_or_name: str) -> str:
        spelled = id_or_name.strip()
        return self._ids.get(folded(spelled)) or _plain_id(spelled)

    def room_meant(self, spelled: str) -> str | None:
        """The room that is named where a node was expected. A node of that name comes first."""
        room = self.room_name(spelled)
        return None if room is None or self.node_id(spelled) in self.node_ids else room

    def nodes_meant(self, *spelled: str) -> tuple[str, ...]:
        """The ids that these ids, nodes' names and rooms' names stand for."""
        found: list[str] = []
        for each in spelled:
            room = self.room_meant(each)
            found += self.rooms[room].nodes if room else [self.node_id(each)]
        return tuple(dict.fromkeys(found))

    @property
    def node_ids(self) -> list[str]:
        """The nodes that config.toml speaks of."""
        return list({**self.room_names, **self.names, **self.kinds})

    def senses_presence(self, node_id: str) -> bool:
        """A door or a fall sensor neither fills a room nor keeps it from being empty."""
        return self.kinds.get(node_id) not in SILENT_ON_PRESENCE

    def room_of(self, node_id: str) -> Room:
        if (name := self.room_names.get(node_id)) is not None:
            return Room(name, tuple(sorted(self.rooms[name].nodes, key=natural_order)))
        name = self.names.get(node_id, node_id)
        return Room(f"{name} (node {node_id})" if self.room_name(name) else name, (node_id,))

    def rooms_of(self, node_ids: Iterable[str]) -> list[Room]:
        """The configured rooms in their order, then one for each other node."""
        leaders = [room.nodes[0] for room in self.rooms.values() if room.nodes]
        others = sorted({*node_ids, *self.node_ids} - self.room_names.keys(), key=natural_order)
        return [self.room_of(node_id) for node_id in (*leaders, *_real(others))]

    def room_name(self, spelled: str) -> str | None:
        """The configured room that `spelled` means, whatever its letter case."""
        wanted = folded(spelled)
        return next((name for name in self.rooms if folded(name) == wanted), None)


def _plain_id(node_id: str) -> str:
    """RuView numbers its nodes with no leading zero."""
    return re.sub(r"(^|\.)0+(?=[0-9]{1,3}$)", r"\1", node_id) if "0" in node_id else node_id


def _real(node_ids: Iterable[str]) -> tuple[str, ...]:
    """Upstream's simulator is in no room, whatever config.toml says."""
    return tuple(each for each in node_ids if not NodeId.parse(each).is_simulator)


def visible_rooms(rooms: Sequence[Room], granted: NodeFilter, named: str | None) -> Sequence[Room]:
    """Those with a granted node or, of those, the one that is named. Raises Refusal."""
    if not granted.is_all:
        rooms = [room for room in rooms if granted.among(room.nodes)]
    if named is None:
        return rooms
    wanted = folded(named)
    for room in rooms:
        if folded(room.name) == wanted:
            return [room]
    known = first_of([room.name for room in rooms]) or "none yet"
    raise Refusal(Code.INVALID_PARAMS, f"There is no room {quoted(named)}. Rooms: {known}.")


def check_node(rooms: Sequence[Room], granted: NodeFilter, node_id: str) -> None:
    """Raises Refusal unless it is a granted node of one of these rooms."""
    known = granted.among([each for room in rooms for each in room.nodes])
    if node_id not in known:
        nodes = first_of(known) or "none yet"
        message = f"There is no node {quoted(node_id)} to ask about. Nodes: {nodes}."
        raise Refusal(Code.UNKNOWN_NODE, message)
