"""Every pose in memory, and the rule for which one goes when there is no room."""

from collections.abc import Iterator
from itertools import chain

from ruview_actors.vector.entry import Entry
from ruview_actors.vector.shelf import Shelf


class Collection:
    """Supplied and live poses have separate shelves, and so separate graphs.

    In one graph, a day of much the same live posture would bury the few that were stored.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._shelves = {
            (supplied, simulator): Shelf(supplied=supplied, simulator=simulator)
            for supplied in (True, False)
            for simulator in (True, False)
        }
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(self._shelves.values())

    def shelves(self, *, simulator: bool) -> tuple[Shelf, Shelf]:
        return self._shelves[True, simulator], self._shelves[False, simulator]

    def holds(self, node_id: str, *, simulator: bool) -> bool:
        return any(node_id in shelf.sources_by_node for shelf in self.shelves(simulator=simulator))

    def has_room_for(self, entry: Entry) -> bool:
        supplied = len(self._shelves[True, True]) + len(self._shelves[True, False])
        return supplied < self.capacity or entry in self._shelves[entry.supplied, entry.simulator]

    def add(self, entry: Entry) -> None:
        """Past the capacity the oldest live pose goes, the simulator's before any real one."""
        shelf = self._shelves[entry.supplied, entry.simulator]
        self._size -= len(shelf)
        shelf.add(entry)
        self._size += len(shelf)
        if self._size > self.capacity and (
            live := self._shelves[False, True] or self._shelves[False, False]
        ):
            live.evict_oldest()
            self._size -= 1
