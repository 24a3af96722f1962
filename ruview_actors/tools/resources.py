"""The `ruview://` resources. Those that mirror a tool give its answer."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.household.descriptions import DESCRIPTIONS
from ruview_actors.household.snapshot import NodeView
from ruview_actors.model.readings import PRIMITIVE_SPELLINGS, Node, Poses, Primitive, Upstream
from ruview_actors.settings.thresholds import Thresholds
from ruview_actors.tools import bfld, nodes, pose, vitals
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Changed, Reach, resource
from ruview_actors.tools.gate.results import fitting
from ruview_actors.tools.nodes import NodeArguments, NodeList
from ruview_actors.tools.reading import NoArguments, ReadArguments, Unknown


class NodeConfig(Struct, kw_only=True):
    node_id: str
    name: str | None
    room: str | None
    room_kind: str | None
    server: str | None  # null for the unnamed one
    simulated: bool
    # No route of upstream's gives these.
    channel: None = None
    ip: None = None
    firmware: None = None


class PrimitiveSchema(Struct):
    primitive: Primitive
    aliases: list[str]
    rule: str
    needs: tuple[str, ...]
    home_assistant_component: str


class PrimitiveSchemas(Struct):
    primitives: list[PrimitiveSchema]


def _replaced(*fields: str) -> Changed:
    def changed(old: object, new: object) -> bool:
        return isinstance(new, Node) and any(
            getattr(new, field) is not getattr(old, field, None) for field in fields
        )

    return changed


def _fleet_changed(old: object, new: object) -> bool:
    """A node or link appeared or changed its standing. Ages alone do not count."""
    if isinstance(new, Node) and isinstance(old, Node):
        return _standing(old) != _standing(new)
    if isinstance(new, NodeView):
        return isinstance(old, NodeView) and old.heard is not new.heard
    return isinstance(new, Node | Upstream)


def _standing(node: Node) -> tuple[object, ...]:
    return (node.sources, node.device and node.device.available)


@resource("ruview://nodes", "Nodes", Scope.NODES, reach=Reach.GRANTED, changed=_fleet_changed)
def all_nodes(call: Call, arguments: NoArguments) -> NodeList:
    """The sensing nodes and the links to RuView."""
    answer: NodeList = nodes.node_list.handler(call, arguments)
    return answer


@resource("ruview://nodes/{node_id}/config", "Node configuration", Scope.NODES, reach=Reach.NODE)
def node_config(call: Call, node: Node, _: NodeArguments) -> NodeConfig:
    """A node's name, room and server. RuView does not expose its channel, address or firmware."""
    about = nodes.summary(call, node)
    return NodeConfig(
        node_id=node.node_id,
        name=about.name,
        room=about.room,
        room_kind=call.settings.layout.rooms[about.room].kind if about.room else None,
        server=node.server or None,
        simulated=about.simulated,
    )


@resource(
    "ruview://nodes/{node_id}/vitals/latest",
    "Latest vitals",
    Scope.VITALS,
    reach=Reach.NODE,
    changed=_replaced("presence", "breathing", "heart_rate", "last_fall"),
)
def latest_vitals(call: Call, node: Node, _: NodeArguments) -> vitals.AllVitals | Unknown:
    """A node's breathing and heart rate, with presence, motion and falls."""
    answer: vitals.AllVitals | Unknown = vitals.get_all.handler(call, node, ReadArguments())
    return answer


@resource(
    "ruview://nodes/{node_id}/pose/latest",
    "Latest poses",
    Scope.POSE,
    reach=Reach.SERVER,
    changed=lambda _, new: isinstance(new, Poses),
)
def latest_poses(call: Call, node: Node, _: NodeArguments) -> pose.PoseAnswer | Unknown:
    """The latest skeletons of the whole server that a node is on."""
    answer: pose.PoseAnswer | Unknown = pose.pose_latest.handler(call, node, ReadArguments())
    return answer


@resource(
    "ruview://nodes/{node_id}/bfld/latest",
    "Latest BFLD scan",
    Scope.BFLD,
    reach=Reach.NODE,
    changed=_replaced("bfld"),
)
def latest_scan(call: Call, node: Node, _: NodeArguments) -> bfld.ScanAnswer | Unknown:
    """A node's latest beamforming scan and its identity risk."""
    answer: bfld.ScanAnswer | Unknown = bfld.last_scan.handler(call, node, ReadArguments())
    return answer


@resource("ruview://primitives/schema", "Primitives", Scope.PRIMITIVES, reach=Reach.GRANTED)
def primitives_schema(call: Call, _: NoArguments) -> PrimitiveSchemas:
    """The ten primitives: the rule for each in this home, and the inputs that it needs."""
    return _schemas(call.settings.config.primitives)


@lru_cache(maxsize=1)
def _schemas(thresholds: Thresholds) -> PrimitiveSchemas:
    return PrimitiveSchemas(
        [
            PrimitiveSchema(
                name,
                [word for word, meant in PRIMITIVE_SPELLINGS.items() if meant is name != word],
                description.rule(thresholds),
                description.needs,
                description.component,
            )
            for name, description in DESCRIPTIONS.items()
        ]
    )


@resource(
    "ruview://fleet/topology",
    "Fleet topology",
    Scope.NODES,
    reach=Reach.GRANTED,
    mime_type="text/markdown",
    changed=_fleet_changed,
)
def fleet_topology(call: Call, arguments: NoArguments) -> str:
    """The servers, brokers, rooms and nodes, as Markdown."""
    fleet: NodeList = nodes.node_list.handler(call, arguments)
    layout, cache = call.settings.layout, call.cache
    lines = ["# RuView fleet"]
    for kind in ("server", "broker"):
        links = [(u.name, u.address, u.state) for u in fleet.upstreams if u.kind == kind]
        lines += _table(f"{kind.title()}s", ("Name", "Address", "State"), links)
    rooms: dict[str, list[str]] = {}
    for node in fleet.nodes:
        if node.room:
            rooms.setdefault(node.room, []).append(node.node_id)
    in_rooms = [(room, layout.rooms[room].kind, ", ".join(ids)) for room, ids in rooms.items()]
    lines += _table("Rooms", ("Room", "Kind", "Nodes"), in_rooms)
    rows = [
        (n.node_id, n.name, cache.nodes[n.node_id].server, n.status + ", simulated" * n.simulated)
        for n in fleet.nodes
    ]
    lines += _table("Nodes", ("Node", "Name", "Server", "Status"), rows)
    shown = fitting(lines)
    if fleet.omitted or len(shown) < len(lines):
        shown += ["", "More nodes did not fit."]
    return "\n".join(shown) + "\n"


def _table(
    title: str, headings: tuple[str, ...], rows: Sequence[tuple[str | None, ...]]
) -> list[str]:
    table = [f"| {' | '.join(map(_escaped, row))} |" for row in (headings, *rows)]
    table.insert(1, "|---" * len(headings) + "|")
    return ["", f"## {title}", "", *(table if rows else ["None."])]


@lru_cache(maxsize=1024)
def _escaped(text: str | None) -> str:
    return re.sub(r"[\\`*|<>\[\]&]", r"\\\g<0>", " ".join((text or "").split()))
