"""Answers searches, choosing for each table between its graph and an exact scan."""

import importlib.util
import math
from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np
import trio

from ruview_actors.vectors import exact
from ruview_actors.vectors.collection import Collection
from ruview_actors.vectors.entry import PoseEntry, View
from ruview_actors.vectors.exact import Allowed, Query, Slots
from ruview_actors.vectors.table import PoseTable

if TYPE_CHECKING:
    from ruview_actors.vectors.graph import Graph

LARGEST_EXACT = 16_384  # up to here a scan costs no more than a graph


class Index:
    """Belongs to one collection. Importing this module imports NumPy."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self.graphs: dict[PoseTable, Graph] = {}

    async def maintain(self) -> None:
        """Give each large table a graph, if hnswlib is installed, and bring it up to date."""
        for simulator in (False, True):
            for table in self.collection.tables(simulator=simulator):
                if table not in self.graphs and len(table) > LARGEST_EXACT:
                    if (new_graph := await trio.to_thread.run_sync(_graph_class)) is None:
                        return
                    self.graphs[table] = new_graph(table)
                if table in self.graphs:
                    await self.graphs[table].catch_up()

    async def search(
        self, embedding: list[float], k: int, view: View
    ) -> list[tuple[float, PoseEntry]]:
        """The nearest poses with their distances. Among equals: supplied first, then newest."""
        query = Query(embedding, k)
        found: list[tuple[float, PoseEntry]] = []
        for table in self.collection.tables(simulator=view.simulator):
            allowed, size = _allowed(table, view)
            if size and (shortlists := await self._shortlists(table, query, allowed, size)):
                # Asked again: while the search yielded, a slot may have changed hands.
                slots = exact.permitted(table, np.concatenate(shortlists), allowed)
                slots, squares = exact.closest(table, query, slots)
                distances = map(math.sqrt, squares.tolist())
                found += zip(distances, map(table.entry, slots.tolist()), strict=True)
        found.sort(key=itemgetter(0))
        return found[:k]

    async def _shortlists(
        self, table: PoseTable, query: Query, allowed: Allowed, size: int
    ) -> list[Slots]:
        graph = self.graphs.get(table) if size > LARGEST_EXACT else None
        if graph and (shortlists := await graph.shortlists(query, allowed, size)):
            return shortlists
        return await exact.scan(table, query, allowed)


def _allowed(table: PoseTable, view: View) -> tuple[Allowed, int]:
    """Which sources the view shows, and how many poses they have."""
    if not table:
        return None, 0
    if view.is_whole and len(table) == table.slots:
        return None, len(table)
    nodes = table.sources_by_node
    shown = [
        source
        for node_id in (nodes if view.node_id is None else nodes.keys() & {view.node_id})
        if view.shows(node_id, supplied=table.supplied)
        for source in nodes[node_id].values()
    ]
    size = sum([table.source_sizes[source] for source in shown])
    if size == table.slots:
        return None, size
    allowed = np.zeros(len(table.source_names) + 1, bool)
    allowed[shown] = True
    return allowed, size


def _graph_class() -> "Callable[[PoseTable], Graph] | None":
    if importlib.util.find_spec("hnswlib") is None:
        return None
    from ruview_actors.vectors.graph import Graph

    return Graph
