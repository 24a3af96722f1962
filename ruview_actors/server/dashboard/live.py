"""All that the page shows of the present, in one call.

Each part needs the grants of the tool that gives the same facts, and is withheld as that tool is.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal

import attrs
from msgspec import Struct, structs

from ruview_actors.access.scopes import Scope
from ruview_actors.bridge import Bridge
from ruview_actors.household.snapshot import OCCUPANCY, NodeView, Occupancy, RoomStatus, Snapshot
from ruview_actors.model.errors import Code
from ruview_actors.model.events import Event
from ruview_actors.model.nodes import NO_NODES, NodeFilter
from ruview_actors.model.readings import Node
from ruview_actors.model.times import DAY_MS, local_time, now_ms
from ruview_actors.server.dashboard import wording
from ruview_actors.server.dashboard.health import Check, checks, notices
from ruview_actors.server.dashboard.wording import Chip, Headline
from ruview_actors.settings.layout import Room, visible_rooms
from ruview_actors.tools import events, home, nodes, pose, presence, primitives, vitals
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Tool, panel
from ruview_actors.tools.nodes import NodeSummary
from ruview_actors.tools.reading import NoArguments

MAX_INCIDENTS = 500


@attrs.define
class LiveArguments:
    with_bodies: bool = True  # rates and skeletons, which a hidden tab does not need


class Withheld(Struct):
    """In the form of a refusal, so that the page reads it as it does any other."""

    error: str
    message: str


NOT_OFFERED = Withheld("NOT_OFFERED", "This was turned off with the --tools option.")


class RoomCard(Struct, kw_only=True):
    name: str
    status: RoomStatus
    device: str | None  # how a door or fall sensor stands, where no sensor tells of presence
    chips: list[Chip]
    sensors: list[NodeSummary]


class RatesShown(Struct):
    node_id: str
    label: str
    breathing: object | None  # None: not granted for this node
    heart: object | None


class UnlistedFall(Struct):
    """A fall of the last day, for a sign-in that is not told whether it is still open."""

    room: str
    time: str
    is_recent: bool


class SwitchShown(Struct):
    until: str | None
    keep_falls: bool = False


class Live(Struct, kw_only=True):
    agent: str
    grants: int  # changes with them, so that the page drops what it may no longer see
    now: str  # by the home's clock
    mode: Literal["live", "paused", "blocked"]
    simulated: bool
    headline: Headline
    may_acknowledge: list[str] = []  # event ids
    may_switch: bool
    pause: SwitchShown | None = None
    away: SwitchShown | None = None
    incidents: list[Event] = []  # open, oldest first
    more_incidents: int = 0
    unlisted_falls: list[UnlistedFall] = []
    rooms: list[RoomCard] = []
    notices: list[str] = []
    checks: list[Check] = []
    rates: list[RatesShown] = []
    no_rates: str = "No sensor that you may see has given a rate."  # why, if there are none
    poses: list[object] = []
    withheld: dict[str, Withheld] = {}  # by part


class _Parts:
    """Reads on behalf of one call, and keeps what the audit trail is to be told."""

    def __init__(self, call: Call, bridge: Bridge) -> None:
        self._call, self._offered = call, bridge.catalogue.tools
        self.withheld: dict[str, Withheld] = {}
        self.used: dict[Scope, None] = {}

    def granted(self, part: str, source: Tool) -> NodeFilter:
        """The nodes of which `source` would speak. If none, `withheld` says why."""
        if source not in self._offered:
            self.withheld[part] = NOT_OFFERED
        elif denial := self.call_of(source).denial(None):
            self.withheld[part] = Withheld(Code.POLICY_DENIED, denial.message)
        else:
            self.used |= dict.fromkeys(source.needs)
            return self._call.granted(*source.needs)
        return NO_NODES

    def call_of(self, source: Tool) -> Call:
        return structs.replace(self._call, operation=source, rehearsal=True)

    def read(self, source: Tool, node: Node) -> Any:
        return source.handler(self.call_of(source), node, source.arguments())


@panel("dashboard.live", "The dashboard")
def live(call: Call, arguments: LiveArguments, *, bridge: Bridge) -> Live:
    """The home as the page shows it now."""
    parts = _Parts(call, bridge)
    answer = _look(call, bridge, parts)
    if answer.mode == "live" and arguments.with_bodies:
        _add_bodies(answer, call, call.snapshot(), parts)
    call.record(None, None, granted=f"granted: {' '.join(parts.used) or 'no reading'}")
    return answer


def _look(call: Call, bridge: Bridge, parts: _Parts) -> Live:
    rules, zone = call.authority.policy.rules, call.settings.time_zone
    answer = Live(
        agent=call.who.agent,
        grants=hash(tuple(map(call.granted, (Scope.HISTORY, Scope.EVENTS, Scope.AUDIT)))),
        now=local_time(now_ms(), zone, "milliseconds"),
        mode="live",
        simulated=call.settings.demo,
        headline=wording.PAUSED,
        may_switch=rules.problem is None and call.granted(Scope.PAUSE).is_all,
    )
    if rules.problem is not None:
        answer.mode, answer.headline = "blocked", wording.blocked(rules.problem)
        return answer
    if rules.pause:
        answer.mode = "paused"
        answer.pause = SwitchShown(_time(call, rules.pause.until_ms), rules.keep_falls)
        return answer
    _fill(answer, call, bridge, parts)
    return answer


def _fill(answer: Live, call: Call, bridge: Bridge, parts: _Parts) -> None:
    snapshot, away = call.snapshot(), call.authority.policy.rules.away
    sensed = parts.granted("rooms", presence.presence_now)
    listed = parts.granted("sensors", nodes.node_list)
    doings = parts.granted("doings", primitives.list_active)
    fleet = parts.granted("health", home.home_status)
    told = parts.granted("incidents", events.events_list) | (fleet & sensed)

    incidents, count = bridge.history.open_incidents(told) if told != NO_NODES else (iter(()), 0)
    answer.incidents = list(islice(incidents, MAX_INCIDENTS))[::-1]
    answer.more_incidents = count - len(answer.incidents)
    closable = parts.granted("acknowledge", events.events_acknowledge)
    answer.may_acknowledge = [
        event.event_id
        for event in answer.incidents
        if closable != NO_NODES and event.subject.is_visible(closable)
    ]
    real = [view for view in snapshot.nodes.values() if not view.simulator]
    untold = [view for view in real if view.node_id not in told]
    if told != NO_NODES:
        parts.withheld.pop("incidents", None)
    answer.unlisted_falls = _unlisted_falls(call, [v for v in untold if v.node_id in doings])

    statuses = [snapshot.room(room, sensed) for room in visible_rooms(snapshot.rooms, sensed, None)]
    simulators = [v for v in snapshot.nodes.values() if v.simulator and v.node_id in sensed]
    if not real:
        statuses += map(_simulated_room, simulators)
        answer.simulated |= bool(simulators)
    answer.rooms = [_card(call, parts, status, listed, doings) for status in statuses]
    whole = snapshot.home(sensed)
    answer.headline = wording.headline(
        incidents=answer.incidents,
        unlisted=[fall.is_recent for fall in answer.unlisted_falls],
        rooms=[
            (card.name, card.status.state, card.chips) for card in answer.rooms if not card.device
        ],
        home=whole,
        only_simulator=not real and bool(simulators),
        away=snapshot.care.away,
        zone=call.settings.time_zone,
    )
    if away and snapshot.care.away and sensed != NO_NODES:
        answer.away = SwitchShown(_time(call, away.until_ms))
    answer.notices = notices(
        bridge,
        links=nodes.node_list.handler(parts.call_of(nodes.node_list), NoArguments()).upstreams
        if listed != NO_NODES
        else [],
        partial=whole.partial and sensed != NO_NODES,
        deaf=told == NO_NODES or any(view.node_id in sensed for view in untold),
        simulating=bool(real) and any(view.heard for view in simulators),
        with_recording=told != NO_NODES,
    )
    answer.checks = (
        checks(bridge, snapshot.care if fleet.is_all else None) if fleet != NO_NODES else []
    )
    if any(check.name == "Alerts" and check.works is False for check in answer.checks):
        answer.notices.append("Alerts are failing, so nobody may be told of an alarm.")
    answer.withheld = parts.withheld


def _time(call: Call, unix_ms: int | None) -> str | None:
    return None if unix_ms is None else local_time(unix_ms, call.settings.time_zone)


def _unlisted_falls(call: Call, views: Iterable[NodeView]) -> list[UnlistedFall]:
    now, latest = now_ms(), dict[Room, int]()
    for view in views:
        if view.last_fall_ms and now - view.last_fall_ms < DAY_MS:
            latest[view.room] = max(view.last_fall_ms, latest.get(view.room, 0))
    hold_ms = call.settings.config.primitives.fall_hold_s * 1000
    return [
        UnlistedFall(
            wording.place(room.name, room.nodes),
            local_time(at, call.settings.time_zone),
            now - at < hold_ms,
        )
        for room, at in latest.items()
    ]


def _simulated_room(view: NodeView) -> RoomStatus:
    return RoomStatus(
        room=view.node_id,
        state=OCCUPANCY[view.present],
        partial=False,
        since_ms=None,
        since=None,
        since_exact=False,
        n_persons=view.n_persons,
        node_ids=[view.node_id],
        rests_on=[],
        can_tell=[],
        silent_node_ids=[],
        faults={},
    )


def _card(
    call: Call, parts: _Parts, status: RoomStatus, listed: NodeFilter, doings: NodeFilter
) -> RoomCard:
    own = [call.cache.nodes.get(node_id) or Node.unheard(node_id) for node_id in status.node_ids]
    active = [
        state
        for node in own
        if node.node_id in doings
        for state in parts.read(primitives.list_active, node).primitives
    ]
    return RoomCard(
        name=wording.place(status.room, status.node_ids),
        status=status,
        device=wording.device([call.view_of(node_id) for node_id in status.node_ids]),
        chips=wording.chips(status, active, simulated=any(node.simulator for node in own)),
        sensors=[nodes.summary(call, node) for node in own if node.node_id in listed],
    )


def _add_bodies(answer: Live, call: Call, snapshot: Snapshot, parts: _Parts) -> None:
    """Rates and skeletons. These are biometric, so each node's has a row in the audit trail."""
    breathing = parts.granted("breathing", vitals.get_breathing)
    heart = parts.granted("heart", vitals.get_heart_rate)
    posed, servers = parts.granted("poses", pose.pose_latest), set()
    rooms = {node_id: card for card in answer.rooms for node_id in card.status.node_ids}
    for node_id in call.cache.ordered_ids:
        node, card, view = (
            call.cache.nodes[node_id],
            rooms.get(node_id),
            snapshot.nodes.get(node_id),
        )
        if view is None or (view.simulator and card is None):
            continue
        shown: list[Scope] = []
        is_idle = card is not None and card.status.state is Occupancy.EMPTY
        has_rates = (node.breathing or node.heart_rate) and node_id in breathing | heart
        if has_rates and is_idle:
            answer.no_rates = "No one is sensed where a rate could be read."
        elif has_rates:
            sources = ((vitals.get_breathing, breathing), (vitals.get_heart_rate, heart))
            label = wording.place(view.room.name, view.room.nodes)
            if len(view.room.nodes) > 1:
                label += f", {call.settings.layout.names.get(node_id, f'sensor {node_id}')}"
            rates = [parts.read(source, node) if node_id in on else None for source, on in sources]
            answer.rates.append(RatesShown(node_id, label, *rates))
            shown += [source.needs[0] for source, on in sources if node_id in on]
        is_new = node.server not in servers and view.heard and call.cache.poses_of(node)
        if is_new and node_id in posed and parts.call_of(pose.pose_latest).covers(node_id):
            servers.add(node.server)
            answer.poses.append(parts.read(pose.pose_latest, node))
            shown.append(Scope.POSE)
        if shown:
            call.record(node_id, None, granted=f"granted: {' '.join(shown)}")
