"""One call that is passing the gate: who asks, and which nodes it may speak of."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from ruview_actors.access.authority import Authority, Denial
from ruview_actors.access.rules import Identity
from ruview_actors.access.scopes import Scope, expand
from ruview_actors.household.actor import Household
from ruview_actors.household.snapshot import NodeView, Snapshot
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.nodes import ALL_NODES, NodeFilter, NodeId
from ruview_actors.model.readings import HOME_ASSISTANT, LinkState, Node
from ruview_actors.model.text import first_of, quoted
from ruview_actors.sensing.cache import Cache
from ruview_actors.sessions.session import Session
from ruview_actors.settings.resolved import Settings
from ruview_actors.tools.gate.declarations import Operation


class Call(Struct, gc=False):
    settings: Settings
    cache: Cache
    household: Household
    authority: Authority
    operation: Operation
    who: Identity
    session: Session | None  # None for a client without one
    now: float  # trio.current_time()
    node_id: str | None  # the id that the `node_id` argument means; already checked
    arguments: Any = None
    within: NodeFilter = ALL_NODES  # the nodes of the room that `node_id` named instead
    rehearsal: bool = False  # only asks what the gate would say, so nothing is audited

    def granted(self, *scopes: Scope) -> NodeFilter:
        """The nodes that all these scopes are granted for; by default, this operation's."""
        return self.authority.granted(self.who.agent, scopes or self.operation.needs) & self.within

    def nodes_meant(self, names: Iterable[str]) -> tuple[str, ...]:
        """Ids for ids and names. One that the caller may not know all of stays as it was given."""
        visible = self.authority.visible(self.who.agent)
        found: list[str] = []
        for name in names:
            ids = self.settings.layout.nodes_meant(name)
            found += ids if ids and visible.covers(ids) else [name.strip()]
        return tuple(dict.fromkeys(found))

    def snapshot(self) -> Snapshot:
        """What the household knows now. Narrow it with `granted`."""
        return self.household.snapshot(self.now)

    def view_of(self, node_id: str) -> NodeView | None:
        """None for a node that is so new that the household has yet to see it."""
        return self.household.snapshot(self.now).nodes.get(node_id)

    def covers(self, node_id: str) -> bool:
        """Whether this operation's scopes are granted for the node."""
        return node_id in self.within and self.denial(node_id) is None

    def covers_server(self, node_id: str) -> bool:
        """Whether they are granted for every node of that node's server."""
        return not self.authority.deny_server(self.who, self.operation.needs, node_id)

    def may(self, scope: Scope, node_id: str | None) -> bool:
        """Whether a further scope is granted, for an optional part of the answer. Audited."""
        denial = self.authority.deny(self.who, expand([scope]), node_id)
        self.record(node_id, denial, granted=f"granted: {scope}")
        return denial is None

    def nodes(self) -> list[Node]:
        """The nodes that this operation's scopes are granted for, in natural order."""
        if self.denial(None):
            return []
        granted = self.granted()
        node_ids = granted.among(self.cache.ordered_ids)
        if self.operation.server_wide and not granted.is_all:
            node_ids = list(filter(self.covers, node_ids))
        return list(map(self.cache.nodes.__getitem__, node_ids))

    def node(self) -> Node:
        """The node that `node_id` names. Raises the Refusal that says why there is none."""
        if node := self.cache.nodes.get(self.node_id or ""):
            return node
        raise self._no_such_node()

    def admitted_node(self, node_id: str) -> Node:
        """Decide on and audit the named node."""
        operation = self.operation
        node = self.cache.nodes.get(node_id)
        # An unknown node has no server, and its refusal must look like a hidden node's.
        if node and operation.server_wide:
            denial = self.authority.deny_server(self.who, operation.needs, node_id)
        else:
            denial = self.authority.deny(self.who, operation.needs, node_id)
        self.enforce(node_id, denial)
        return node or self.node()

    def targets(self) -> list[Node]:
        """What an omitted `node_id` means: the only node or, with `fleet`, several."""
        nodes = self.nodes()
        if not nodes:
            for node in self._visible_nodes()[:1]:
                self.enforce(node.node_id, self.denial(node.node_id))
            raise self._no_such_node()
        if not self.within.is_all:
            return nodes
        if not all(node.simulator for node in self.cache.nodes.values()):
            real = [node for node in nodes if not node.simulator]
            if len(real) == 1:
                return real
        if len(nodes) > 1:
            if denial := self.authority.deny(self.who, (Scope.FLEET,), None):
                hint = f"Give node_id, one of: {listed(nodes)}. To ask about all at once: "
                self.enforce(None, Denial(denial.reason, hint + denial.message))
            if not (fleet := self.granted(Scope.FLEET)).is_all:
                nodes = [node for node in nodes if node.node_id in fleet]
        return nodes

    def denial(self, node_id: str | None) -> Denial | None:
        authority, operation = self.authority, self.operation
        if operation.server_wide and node_id is not None:
            return authority.deny_server(self.who, operation.needs, node_id)
        return authority.deny(self.who, operation.needs, node_id)

    def enforce(self, node_id: str | None, denial: Denial | None) -> None:
        """Audit a decision, and refuse the call if it is a denial."""
        self.record(node_id, denial)
        if denial:
            raise Refusal(Code.POLICY_DENIED, denial.message)

    def record(self, node_id: str | None, denial: Denial | None, granted: str = "granted") -> None:
        if self.rehearsal:
            return
        if node_id is not None and node_id not in self.cache.nodes:
            # The caller's own text stays out of the trail, unless it has the form of an id.
            server, number = NodeId.parse(node_id)
            known = not server or server in self.settings.config.servers
            node_id = node_id if known and len(number) <= 3 and number.isdecimal() else "(unknown)"
        reason = denial.reason if denial else granted
        self.authority.audit.record(
            self.who.agent, self.operation.name, node_id, not denial, reason
        )

    def unreachable(self, server: str | None) -> Refusal | None:
        """The error for having no data while every link to `server` (None: any) is down."""
        links = [
            link
            for link in self.cache.upstreams.values()
            if server is None or link.server == server
        ]
        states = {link.state for link in links}
        if LinkState.CONNECTED in states:
            return None
        remedy = "Try again shortly; the owner can run `ruview-actors doctor`."
        only_sensors = {link.server for link in links if not link.optional} == {HOME_ASSISTANT}
        peer = HOME_ASSISTANT if only_sensors else "RuView"
        if LinkState.RECONNECTING in states:
            return Refusal(Code.RECONNECTING, f"The link to {peer} was lost. {remedy}")
        cause = next((f" ({e})" for u in links if not u.optional and (e := u.last_error)), "")
        return Refusal(
            Code.SENSING_SERVER_UNAVAILABLE, f"{peer} has not been reached{cause}. {remedy}"
        )

    def _no_such_node(self) -> Refusal:
        visible = self._visible_nodes()
        prefix = NodeId.parse(self.node_id or "").server
        server = prefix if prefix in self.settings.config.servers else None
        if (server or not any(n.heard for n in visible)) and (down := self.unreachable(server)):
            return down
        asked = "" if self.node_id is None else f"There is no node {quoted(self.node_id)}. "
        known = (
            f"Nodes: {listed(visible)}."
            if visible
            else "No node that you may see has reported yet; try again shortly."
        )
        return Refusal(Code.UNKNOWN_NODE, asked + known)

    def _visible_nodes(self) -> list[Node]:
        visible = self.authority.visible(self.who.agent) & self.within
        return [self.cache.nodes[node_id] for node_id in visible.among(self.cache.ordered_ids)]


def listed(nodes: list[Node]) -> str:
    return first_of([node.node_id for node in nodes])
