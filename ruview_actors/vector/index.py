"""Answers searches, choosing for each shelf between its graph and an exact scan."""

import importlib.util
import math
from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np
import trio

from ruview_actors.vector import exact
from ruview_actors.vector.collection import Collection
from ruview_actors.vector.entry import Entry
from ruview_actors.vector.exact import Allowed, Query, Slots
from ruview_actors.vector.shelf import Shelf
from ruview_actors.vector.view import View

if TYPE_CHECKING:
    from ruview_actors.vector.graph import Graph

LARGEST_EXACT = 16_384  # up to here a scan costs no more than a graph


class Index:
    """Belongs to one collection. Importing this module imports NumPy."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self.graphs: dict[Shelf, Graph] = {}

    async def maintain(self) -> None:
        """Give each large shelf a graph, if hnswlib is installed, and bring it up to date."""
        for simulator in (False, True):
            for shelf in self.collection.shelves(simulator=simulator):
                if shelf not in self.graphs and len(shelf) > LARGEST_EXACT:
                    if (new_graph := await trio.to_thread.run_sync(_graph_class)) is None:
                        return
                    self.graphs[shelf] = new_graph(shelf)
                if shelf in self.graphs:
                    await self.graphs[shelf].catch_up()

    async def search(self, embedding: list[float], k: int, view: View) -> list[tuple[float, Entry]]:
        """The nearest poses with their distances. Among equals: supplied first, then newest."""
        query = Query(embedding, k)
        found: list[tuple[float, Entry]] = []
        for shelf in self.collection.shelves(simulator=view.simulator):
            allowed, size = _allowed(shelf, view)
            if size and (shortlists := await self._shortlists(shelf, query, allowed, size)):
                # Asked again: while the search yielded, a slot may have changed hands.
                slots = exact.permitted(shelf, np.concatenate(shortlists), allowed)
                slots, squares = exact.closest(shelf, query, slots)
                distances = map(math.sqrt, squares.tolist())
                found += zip(distances, map(shelf.entry, slots.tolist()), strict=True)
        found.sort(key=itemgetter(0))
        return found[:k]

    async def _shortlists(
        self, shelf: Shelf, query: Query, allowed: Allowed, size: int
    ) -> list[Slots]:
        graph = self.graphs.get(shelf) if size > LARGEST_EXACT else None
        if graph and (shortlists := await graph.shortlists(query, allowed, size)):
            return shortlists
        return await exact.scan(shelf, query, allowed)


def _allowed(shelf: Shelf, view: View) -> tuple[Allowed, int]:
    """Which sources the view shows, and how many poses they have."""
    if not shelf:
        return None, 0
    if view.is_whole and len(shelf) == shelf.slots:
        return None, len(shelf)
    nodes = shelf.sources_by_node
    shown = [
        source
        for node_id in (nodes if view.node_id is None else nodes.keys() & {view.node_id})
        if view.shows(node_id, supplied=shelf.supplied)
        for source in nodes[node_id].values()
    ]
    size = sum([shelf.source_sizes[source] for source in shown])
    if size == shelf.slots:
        return None, size
    allowed = np.zeros(len(shelf.source_names) + 1, bool)
    allowed[shown] = True
    return allowed, size


def _graph_class() -> "Callable[[Shelf], Graph] | None":
    if importlib.util.find_spec("hnswlib") is None:
        return None
    from ruview_actors.vector.graph import Graph

    return Graph
