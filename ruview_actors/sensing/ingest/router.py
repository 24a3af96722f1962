"""Finds, or starts, the ingest actor that an observation is for."""

from collections import defaultdict

import trio

from ruview_actors.household.old.rooms import RoomBoard
from ruview_actors.household.old.states import NO_DATA
from ruview_actors.model.readings import Node
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.actor import Ingest
from ruview_actors.sensing.ingest.delivery import RETRY_S, send_patiently
from ruview_actors.sensing.ingest.poses import Scene
from ruview_actors.sensing.ingest.pseudonyms import Pseudonyms
from ruview_actors.sensing.observations import SIMULATOR, Observation, full_id
from ruview_actors.settings.resolved import Settings
from supervisors import Context, DynamicSupervisor, NotRunning

MAX_NODES = 4096
_WATCH_S = 0.5


class Router:
    def __init__(self, settings: Settings, cache: Cache) -> None:
        self.supervisor = DynamicSupervisor("ingest", max_children=MAX_NODES, isolate=True)
        self._settings, self._cache = settings, cache
        self._board = RoomBoard(settings)
        self._pseudonyms = Pseudonyms(settings.home.data_dir)
        self._scenes: defaultdict[tuple[str, bool], Scene] = defaultdict(Scene)
        self._nodes: dict[str, Ingest] = {}
        self._routes: dict[tuple[str, str, bool], Ingest] = {}

    async def deliver(self, server: str, seen: Observation) -> None:
        """Waits while the node's mailbox is full."""
        ingest = self._routes.get((server, seen.node, seen.free_id))
        if ingest is None and (ingest := await self._route(server, seen)) is None:
            self._cache.counts["over_node_limit"] += 1
            return
        if seen.fall:
            ingest.falls.append(seen)
        while not ingest.ref.offer(seen):
            try:
                return await ingest.ref.send(seen)
            except NotRunning:
                if not self._revive(ingest):
                    await trio.sleep(RETRY_S)

    async def keep(self, context: Context[None]) -> None:
        """Make configured nodes known, and restart actors that their supervisor has lost.

        Without its actor, a silent node's primitives would never turn unavailable.
        """
        layout = self._settings.layout
        servers = {server.name for server in self._settings.servers}
        servers |= {broker.server for broker in self._settings.brokers}
        for node_id in {**layout.names, **layout.room_names}:
            server, _, local = node_id.rpartition(".")
            ingest = self._ingest(server if server in servers else "", node_id, local)
            if ingest and node_id not in self._cache.nodes:
                await send_patiently(self._cache.ref, ingest.node)
        context.started()
        while True:
            await trio.sleep(_WATCH_S)
            if len(self.supervisor) < len(self._nodes):
                for ingest in self._nodes.values():
                    self._revive(ingest)

    def _revive(self, ingest: Ingest) -> bool:
        """Start the actor unless it is there, or about to be restarted."""
        if not self.supervisor.running or ingest.node.node_id in self.supervisor:
            return False
        self.supervisor.start_child_nowait(ingest.child())
        return True

    async def _route(self, server: str, seen: Observation) -> Ingest | None:
        local = await self._pseudonyms.id_of(seen.node) if seen.free_id else seen.node
        if ingest := self._ingest(server, full_id(server, local), local):
            self._routes[server, seen.node, seen.free_id] = ingest
        return ingest

    def _ingest(self, server: str, node_id: str, local: str) -> Ingest | None:
        if node_id not in self._nodes and len(self._nodes) < MAX_NODES:
            simulator = local == SIMULATOR
            node = Node(node_id=node_id, server=server, simulator=simulator, primitives=NO_DATA)
            scene = self._scenes[server, simulator]
            self._nodes[node_id] = Ingest(node, self._cache, self._board, scene)
        return self._nodes.get(node_id)
