"""Finds, or starts, the ingest actor that an observation is for.

It is also where a pause takes effect: what is sensed during one goes no further, so it can show in
no later window, count or time. A pause that keeps falls lets the bare flag through.
"""

from collections import defaultdict

import trio
from msgspec import structs

from ruview_actors.access.policy import Policy
from ruview_actors.duty.clock import Clock
from ruview_actors.model.nodes import NodeId
from ruview_actors.model.readings import Node
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.actor import Ingest
from ruview_actors.sensing.ingest.poses import ServerPoses
from ruview_actors.sensing.ingest.pseudonyms import Pseudonyms
from ruview_actors.sensing.observations import Observation
from ruview_actors.settings.resolved import Settings
from supervisors import Context, DynamicSupervisor, NotRunning

MAX_NODES = 4096
_RECHECK_S = 0.05


class Router:
    def __init__(
        self, settings: Settings, cache: Cache, policy: Policy, clock: Clock | None = None
    ) -> None:
        self.supervisor = DynamicSupervisor("ingest", max_children=MAX_NODES, isolate=True)
        self._cache, self._policy = cache, policy
        self._arrival = (clock or Clock(settings.home)).arrival
        self._pseudonyms = Pseudonyms(settings.home)
        self._poses: defaultdict[tuple[str, bool], ServerPoses] = defaultdict(ServerPoses)
        self._nodes: dict[str, Ingest] = {}
        self._routes: dict[tuple[str, str, bool], Ingest] = {}
        self._fall_came = trio.Event()

    @property
    def paused(self) -> bool:
        return self._policy.rules.paused

    async def deliver(self, server: str, seen: Observation) -> None:
        """Waits while the node's mailbox is full."""
        if (at := self._arrival(seen.at)) != seen.at:  # it waited while the process stood still
            waited_ms = round((seen.at - at) * 1000)
            seen = structs.replace(seen, at=at, timestamp_ms=seen.timestamp_ms - waited_ms)
        if self.paused or seen.at < self._policy.resumed_at:
            fall = (seen.fall and self._policy.keeps_falls) or None
            if seen.device is None and not fall:
                return
            # Discovery is sent once, and senses nothing.
            seen = Observation(
                node=seen.node,
                free_id=seen.free_id,
                at=seen.at,
                timestamp_ms=seen.timestamp_ms,
                device=seen.device,
                fall=fall,
                fell_s=seen.fell_s,
            )
        ingest = self._routes.get((server, seen.node, seen.free_id))
        if ingest is None and (ingest := await self._route(server, seen)) is None:
            self._cache.counts["over_node_limit"] += 1
            return
        if seen.fall:
            ingest.falls.append(seen)
            self._fall_came.set()
        while not ingest.ref.offer(seen):
            try:
                return await ingest.ref.send(seen)
            except NotRunning:
                if not self._revive(ingest):
                    await trio.sleep(_RECHECK_S)

    async def see_falls_through(self, context: Context[None]) -> None:
        """Start any actor that was lost with a fall in hand, since its node may send no more."""
        context.started()
        while True:
            while waiting := [ingest for ingest in self._nodes.values() if ingest.falls]:
                for ingest in waiting:
                    self._revive(ingest)
                await trio.sleep(_RECHECK_S)
            self._fall_came = trio.Event()
            await self._fall_came.wait()

    def _revive(self, ingest: Ingest) -> bool:
        """Start the actor unless it is there, or about to be restarted."""
        if not self.supervisor.running or ingest.node.node_id in self.supervisor:
            return False
        self.supervisor.start_child_nowait(ingest.child())
        return True

    async def _route(self, server: str, seen: Observation) -> Ingest | None:
        local = await self._pseudonyms.id_of(seen.node) if seen.free_id else seen.node
        node = Node.unheard(str(NodeId(server, local)))
        if node.node_id not in self._nodes and len(self._nodes) < MAX_NODES:
            poses = self._poses[server, node.simulator]
            self._nodes[node.node_id] = Ingest(node, self._cache, poses)
        if ingest := self._nodes.get(node.node_id):
            self._routes[server, seen.node, seen.free_id] = ingest
        return ingest
