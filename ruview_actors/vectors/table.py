"""Poses of one kind in flat arrays, which NumPy can read in place but is not needed to fill."""

import math
from array import array
from collections import deque
from collections.abc import Iterator

from ruview_actors.vectors.entry import PACKED, PoseEntry

VACANT = 0  # the source of a slot that holds no pose

# Where a slot stands with the table's graph.
LINKED = 0
WAITING = 1
LEFT_OUT = 2


class PoseTable:
    """A pose's slot is its row in every array. A source is one origin at one node.

    An array cannot grow while NumPy has a view of it, so no view may outlive a checkpoint.
    """

    def __init__(self, *, supplied: bool, simulator: bool) -> None:
        self.supplied = supplied
        self.simulator = simulator
        self.embeddings = bytearray()
        self.squared_norms = array("f")
        self.timestamps = array("q")
        self.sources = array("I")
        self.standing = bytearray()
        self.source_names = [("", "")]  # node id and origin
        self.source_sizes = [0]
        self.sources_by_node: dict[str, dict[str, int]] = {}
        self.writes = 0
        self._persons = array("H")
        self._vacant: list[int] = []
        self._oldest_first: deque[int] = deque()  # of live poses
        self._by_fingerprint: dict[bytes, int] = {}  # of supplied poses

    def __len__(self) -> int:
        return self.slots - len(self._vacant)

    def __iter__(self) -> Iterator[PoseEntry]:
        return map(self.entry, range(self.slots) if self.supplied else self._oldest_first)

    def __contains__(self, entry: PoseEntry) -> bool:
        return entry.fingerprint in self._by_fingerprint

    @property
    def slots(self) -> int:
        return len(self.sources)

    def entry(self, slot: int) -> PoseEntry:
        node_id, origin = self.source_names[self.sources[slot]]
        embedding = bytes(self.embeddings[slot * PACKED.size : (slot + 1) * PACKED.size])
        return PoseEntry(
            node_id, origin, self.simulator, self._persons[slot], self.timestamps[slot], embedding
        )

    def add(self, entry: PoseEntry) -> None:
        if not self.supplied:
            self._oldest_first.append(self._write(entry))
        elif (slot := self._by_fingerprint.get(fingerprint := entry.fingerprint)) is None:
            self._by_fingerprint[fingerprint] = self._write(entry)
        else:
            self.timestamps[slot] = entry.timestamp_ms

    def evict_oldest(self) -> None:
        slot = self._oldest_first.popleft()
        self.source_sizes[self.sources[slot]] -= 1
        self.sources[slot] = VACANT
        self._vacant.append(slot)

    def _write(self, entry: PoseEntry) -> int:
        squared_norm = math.hypot(*PACKED.unpack(entry.embedding)) ** 2
        source = self._source(entry)
        slot = self._vacant.pop() if self._vacant else self._new_slot()
        self.embeddings[slot * PACKED.size : (slot + 1) * PACKED.size] = entry.embedding
        self.squared_norms[slot] = squared_norm
        self.timestamps[slot] = entry.timestamp_ms
        self._persons[slot] = entry.person
        self.sources[slot] = source
        self.standing[slot] = WAITING
        self.source_sizes[source] += 1
        self.writes += 1
        return slot

    def _new_slot(self) -> int:
        self.embeddings += bytes(PACKED.size)
        for column in (self.squared_norms, self.timestamps, self._persons, self.standing):
            column.append(0)
        self.sources.append(VACANT)
        return self.slots - 1

    def _source(self, entry: PoseEntry) -> int:
        by_origin = self.sources_by_node.setdefault(entry.node_id, {})
        if entry.origin not in by_origin:
            by_origin[entry.origin] = len(self.source_names)
            self.source_names.append((entry.node_id, entry.origin))
            self.source_sizes.append(0)
        return by_origin[entry.origin]
