"""Answers searches, choosing for each shelf between its graph and an exact scan."""

import importlib.util
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import trio

from ruview_actors.vector import exact
from ruview_actors.vector.collection import Collection
from ruview_actors.vector.entry import Entry
from ruview_actors.vector.exact import Allowed, Floats, Slots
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
        query = np.array(embedding, np.float32)
        found: list[tuple[float, Entry]] = []
        for shelf in self.collection.shelves(simulator=view.simulator):
            allowed, size = _allowed(shelf, view)
            if size:
                slots = await self._shortlist(shelf, query, k, allowed, size)
                # Asked again: while the search yielded, a slot may have changed hands.
                slots, squares = exact.closest(
                    shelf, query, k, exact.permitted(shelf, slots, allowed)
                )
                found += zip(
                    map(math.sqrt, squares.tolist()), map(shelf.entry, slots.tolist()), strict=True
                )
        found.sort(key=lambda match: match[0])
        return found[:k]

    async def _shortlist(
        self, shelf: Shelf, query: Floats, k: int, allowed: Allowed, size: int
    ) -> Slots:
        if size > LARGEST_EXACT and (graph := self.graphs.get(shelf)):
            slots = await graph.shortlist(query, k, allowed, size)
            if slots is not None:
                return slots
        return await exact.scan(shelf, query, k, allowed)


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
