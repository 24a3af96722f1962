"""Every pose in memory, and the rule for which one goes when there is no room."""

from collections.abc import Iterator
from itertools import chain

from ruview_actors.vectors.entry import PoseEntry
from ruview_actors.vectors.table import PoseTable


class Collection:
    """Supplied and live poses have separate tables, and so separate graphs.

    In one graph, a day of much the same live posture would bury the few that were stored.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._tables = {
            (supplied, simulator): PoseTable(supplied=supplied, simulator=simulator)
            for supplied in (True, False)
            for simulator in (True, False)
        }
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[PoseEntry]:
        return chain.from_iterable(self._tables.values())

    def tables(self, *, simulator: bool) -> tuple[PoseTable, PoseTable]:
        return self._tables[True, simulator], self._tables[False, simulator]

    def holds(self, node_id: str, *, simulator: bool) -> bool:
        return any(node_id in table.sources_by_node for table in self.tables(simulator=simulator))

    def has_room_for(self, entry: PoseEntry) -> bool:
        supplied = len(self._tables[True, True]) + len(self._tables[True, False])
        return supplied < self.capacity or entry in self._tables[entry.supplied, entry.simulator]

    def add(self, entry: PoseEntry) -> None:
        """Past the capacity the oldest live pose goes, the simulator's before any real one."""
        table = self._tables[entry.supplied, entry.simulator]
        self._size -= len(table)
        table.add(entry)
        self._size += len(table)
        if self._size > self.capacity and (
            live := self._tables[False, True] or self._tables[False, False]
        ):
            live.evict_oldest()
            self._size -= 1
