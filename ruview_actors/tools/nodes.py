"""The nodes, and the health of the links that carry them."""

from typing import Literal

import attrs
from msgspec import Struct, structs

from ruview_actors.access.scopes import Scope
from ruview_actors.model.readings import MAX_FRESH_S, LinkState, Node, Source, Upstream
from ruview_actors.sensing.wire.values import SIGNAL_STRENGTH_ONLY
from ruview_actors.settings.sensors import SILENT_ON_PRESENCE, SensorKind
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.gate.results import fitting
from ruview_actors.tools.reading import NoArguments, NodeName, age_ms, is_simulated

Status = Literal["active", "stale", "offline", "no_data"]
_WITH_PRIMITIVES = (None, SensorKind.MOTION, SensorKind.FALL)


@attrs.define(kw_only=True)
class NodeArguments:
    node_id: NodeName


class LinkStatus(Struct, gc=False):
    kind: str
    name: str
    address: str
    state: LinkState
    last_error: str | None
    source: str | None


class NodeSummary(Struct, kw_only=True, gc=False):
    node_id: str
    name: str | None
    room: str | None
    status: Status
    last_seen_ms: int | None
    capabilities: list[str]
    simulated: bool


class NodeList(Struct, gc=False):
    nodes: list[NodeSummary]
    omitted: int  # nodes that did not fit
    partial: bool  # there are others, which are not granted
    upstreams: list[LinkStatus]


class SourceVerdict(Struct, gc=False):
    source: Source
    present: bool
    motion: bool | None
    age_ms: int
    fresh: bool


class NodeStatus(NodeSummary, kw_only=True):
    rssi: float | None
    data_rate_hz: float | None
    sources: tuple[Source, ...]
    verdicts: list[SourceVerdict] | None  # each source's last word; null without the presence scope
    abstention_reason: str | None  # why RuView withholds its rates
    listed_active: bool | None  # in its server's own list of nodes
    mqtt_available: bool | None
    link_state: LinkState | None  # of the best link that carries it
    last_error: str | None
    upstreams: list[LinkStatus]


@tool("node.list", "List nodes", Scope.NODES, reach=Reach.GRANTED)
def node_list(call: Call, _: NoArguments) -> NodeList:
    """The sensing nodes with their names, rooms and abilities, and the links that carry them.

    Only an `active` node has fresh readings; `last_seen_ms` is
    the age of its newest data. A node without `falls` will miss one. A `simulated` node senses
    nobody real.
    """
    nodes = call.nodes()
    servers = None if call.granted().is_all else {node.server for node in nodes}
    upstreams = fitting(links(call, servers), budget=8_000)
    summaries = fitting((summary(call, node) for node in nodes), budget=30_000)
    partial = len(nodes) < len(call.cache.nodes)
    return NodeList(summaries, len(nodes) - len(summaries), partial, upstreams)


@tool("node.status", "Node status", Scope.NODES, reach=Reach.NODE)
def node_status(call: Call, node: Node, _: NodeArguments) -> NodeStatus:
    """The health of one node: its signal, how often it reports, and the links that carry it.

    Use it to find out why readings are stale. `last_error` is a link's latest failure, which is
    over if the link is `connected`.
    """
    about, upstreams = summary(call, node), links(call, {node.server})
    states = {link.state for link in upstreams}
    best_first = (LinkState.CONNECTED, LinkState.RECONNECTING, LinkState.CONNECTING)
    listing = node.listing if _is_listed_lately(call, node) else None
    rssi = node.signal.rssi if node.signal and node.signal.is_fresh(call.now) else None
    active = about.status == "active"
    return NodeStatus(
        **structs.asdict(about),
        rssi=rssi or (listing.rssi if listing and listing.active else None),
        data_rate_hz=round(1 / node.interval_s, 2) if active and node.interval_s else None,
        sources=node.sources,
        verdicts=_verdicts(call, node),
        abstention_reason=_abstention(call, node),
        listed_active=listing.active if listing else None,
        mqtt_available=node.device.available if node.device and not _kind(call, node) else None,
        link_state=next((state for state in best_first if state in states), None),
        last_error=next((link.last_error for link in upstreams if link.last_error), None),
        upstreams=upstreams,
    )


def _verdicts(call: Call, node: Node) -> list[SourceVerdict] | None:
    if node.node_id not in call.granted(Scope.PRESENCE):
        return None
    return [
        SourceVerdict(
            each.sources[0], each.present, each.motion, age_ms(call, each), each.is_fresh(call.now)
        )
        for each in node.verdicts
    ]


def _abstention(call: Call, node: Node) -> str | None:
    """One of the reasons tells how many people are there."""
    rate = node.breathing
    told = rate and rate.is_fresh(call.now) and node.node_id in call.granted(Scope.PRESENCE)
    return rate.abstention if rate and told else None


def summary(call: Call, node: Node) -> NodeSummary:
    node_id, heard, layout = node.node_id, node.heard, call.settings.layout
    listed_at = node.listing.last_packet_at if node.listing else None
    seen_at = heard.at if heard else listed_at
    view, kind = call.view_of(node_id), layout.kinds.get(node_id)
    able = []
    if node.presence and kind not in SILENT_ON_PRESENCE:
        able.append("presence")
    if kind is SensorKind.DOOR:
        able.append("door")
    if node.breathing:
        able.append("breathing")
    if node.heart_rate and node.heart_rate.reason != SIGNAL_STRENGTH_ONLY.reason:
        able.append("heart_rate")
    if view and view.flags_falls:
        able.append("falls")
    if node.presence and kind in _WITH_PRIMITIVES:
        able.append("primitives")
    if heard and call.cache.poses_of(node):
        able.append("pose")
    if node.bfld:
        able.append("bfld")
    return NodeSummary(
        node_id=node_id,
        name=layout.names.get(node_id),
        room=layout.room_names.get(node_id),
        status=_status(call, node),
        last_seen_ms=None if seen_at is None else int((call.now - seen_at) * 1000),
        capabilities=able,
        simulated=is_simulated(call, node),
    )


def _kind(call: Call, node: Node) -> SensorKind | None:
    return call.settings.layout.kinds.get(node.node_id)


def links(call: Call, servers: set[str] | None) -> list[LinkStatus]:
    """The links that carry these servers' nodes; for None, all."""
    return [
        LinkStatus(up.kind, up.name, up.address, up.state, up.last_error, _source(up))
        for up in call.cache.upstreams.values()
        if (servers is None or up.server in servers)
        and not (up.optional and up.state is LinkState.CONNECTING)
    ]


def _source(upstream: Upstream) -> str | None:
    return upstream.source if upstream.state is LinkState.CONNECTED else None


def _status(call: Call, node: Node) -> Status:
    if node.heard and node.heard.is_fresh(call.now):
        return "active"
    if node.device and node.device.available is False:
        return "offline"
    if node.heard:
        return "stale"
    if node.listing is None or node.listing.last_packet_at is None:
        return "no_data"
    return "active" if node.listing.active and _is_listed_lately(call, node) else "stale"


def _is_listed_lately(call: Call, node: Node) -> bool:
    return node.listing is not None and call.now - node.listing.polled_at <= MAX_FRESH_S
