"""The owner's names for nodes, and the rooms they are in."""

from collections.abc import Mapping

import attrs

from ruview_actors.model.text import folded, quoted
from ruview_actors.settings.config import Config, RoomEntry


@attrs.frozen
class Layout:
    names: Mapping[str, str]  # node id -> name
    rooms: Mapping[str, RoomEntry]  # room name -> room, whose nodes are ids
    room_names: Mapping[str, str]  # node id -> room name
    _ids: Mapping[str, str]  # folded name -> node id

    @classmethod
    def of(cls, config: Config) -> "Layout":
        names = {node_id.strip(): node.name.strip() for node_id, node in config.nodes.items()}
        ids: dict[str, str] = {}
        for node_id, name in names.items():
            looks_like_an_id = name in names or name.rpartition(".")[2].isdecimal()
            if folded(name) in ids or (looks_like_an_id and name != node_id):
                raise ValueError(f"the node name {quoted(name)} could mean two nodes; change it")
            ids[folded(name)] = node_id

        rooms: dict[str, RoomEntry] = {}
        room_names: dict[str, str] = {}
        layout = cls(names, rooms, room_names, ids)
        for name, room in config.rooms.items():
            rooms[name] = attrs.evolve(
                room, nodes=tuple(dict.fromkeys(map(layout.node_id, room.nodes)))
            )
            for node_id in rooms[name].nodes:
                if room_names.setdefault(node_id, name) != name:
                    raise ValueError(f"node {quoted(node_id)} is in two rooms; keep it in one")
        return layout

    def node_id(self, id_or_name: str) -> str:
        spelled = id_or_name.strip()
        return self._ids.get(folded(spelled), spelled)

    def room_name(self, spelled: str) -> str | None:
        """The configured room that `spelled` means, whatever its letter case."""
        wanted = folded(spelled)
        return next((name for name in self.rooms if folded(name) == wanted), None)
