"""An hnswlib graph over one table, labelled by slot.

The graph is only ever a short cut. Slots that are not linked into it are scanned exactly, so a
pose is found from the moment it is stored, and a graph can be dropped at any time.
"""

import math

import hnswlib
import numpy as np
import trio
from numpy.typing import NDArray

from ruview_actors.vectors import exact
from ruview_actors.vectors.embedding import DIMENSIONS
from ruview_actors.vectors.exact import Allowed, Floats, Query, Slots
from ruview_actors.vectors.table import LEFT_OUT, LINKED, WAITING, PoseTable

TARGET_RECALL = 0.993
_BREADTHS = (32, 48, 64, 96, 128, 192, 256, 384, 512)  # hnswlib's `ef`
_BROADEST_ON_THE_LOOP = 192
_SPARE_HITS = 6  # for labels whose slot has been given to another pose
_MOST_HITS = 400
# Copies of one vector cut a graph into islands, so a pose this near a linked one stays out.
_CROWDING_DISTANCE = 0.01
# One slot in this many stays out too, to measure recall: linked poses would flatter it.
_PROBE_STRIDE = 256
_PROBES = 200


class Graph:
    def __init__(self, table: PoseTable) -> None:
        self._table = table
        table.standing[:] = bytes([WAITING]) * table.slots
        self._index = hnswlib.Index("l2", DIMENSIONS)
        self._index.init_index(table.slots, M=16, ef_construction=100)
        self._index.set_num_threads(1)
        self._lock = trio.Lock()  # hnswlib cannot be read while it is written
        self._unlinked: tuple[int, Slots] | None = None  # as of that count of the table's writes
        self._calibrate_at = 0
        self.breadth: int | None = None  # None until one is known to reach TARGET_RECALL

    async def catch_up(self) -> None:
        """Link the waiting slots, in a thread."""
        cursor = 0
        while (cursor := self._table.standing.find(WAITING, cursor)) >= 0:
            async with self._lock:
                # Searches wait for the lock, so a graph in use takes small batches.
                slots = self._waiting(cursor, limit=256 if self.breadth is None else 16)
                await self._link(slots)
            cursor = int(slots[-1]) + 1
        if self._table.writes >= self._calibrate_at:
            self._calibrate_at = self._table.writes + self._table.slots // 4
            self.breadth = await self._calibrate()

    async def shortlists(self, query: Query, allowed: Allowed, size: int) -> list[Slots] | None:
        """As `exact.scan`, given how many slots are allowed. None if a scan would do better."""
        table = self._table
        wanted = query.k + _SPARE_HITS
        if allowed is not None:
            wanted = math.ceil(1.5 * wanted * table.slots / size)
        if self.breadth is None or wanted > _MOST_HITS:
            return None
        breadth = self.breadth + 2 * max(0, wanted - 10 - _SPARE_HITS)
        try:
            self._lock.acquire_nowait()  # spares the usual search a turn of the loop
        except trio.WouldBlock:
            await self._lock.acquire()
        try:
            if len(unlinked := self._unlinked_slots()) > table.slots // 4:
                return None
            if breadth <= _BROADEST_ON_THE_LOOP:
                hits, squares = self._nearest(query, wanted, breadth)
            else:
                hits, squares = await trio.to_thread.run_sync(self._nearest, query, wanted, breadth)
            usable = exact.permitted(table, hits[self._are_linked(hits)], allowed)[: query.k]
        finally:
            self._lock.release()
        if len(usable) < query.k:
            return None
        query.narrow(float(squares[hits.tolist().index(usable[-1])]))
        return [usable, *await exact.scan(table, query, allowed, among=unlinked)]

    def _are_linked(self, slots: Slots) -> NDArray[np.bool_]:
        return np.equal(np.frombuffer(self._table.standing, np.uint8)[slots], LINKED)

    def _unlinked_slots(self) -> Slots:
        if self._unlinked is None or self._unlinked[0] != self._table.writes:
            slots = np.flatnonzero(np.frombuffer(self._table.standing, np.uint8) != LINKED)
            self._unlinked = self._table.writes, slots
        return self._unlinked[1]

    def _waiting(self, start: int, limit: int) -> Slots:
        window = np.frombuffer(self._table.standing[start : start + limit], np.uint8)
        return np.flatnonzero(window == WAITING) + start

    async def _link(self, slots: Slots) -> None:
        standing = self._table.standing
        np.frombuffer(standing, np.uint8)[slots] = LEFT_OUT
        slots = slots[slots % _PROBE_STRIDE != 0]
        vectors = exact.embeddings(self._table).take(slots, axis=0)
        for slot in await trio.to_thread.run_sync(self._add, slots, vectors):
            if standing[slot] == LEFT_OUT:  # else it was given to another pose meanwhile
                standing[slot] = LINKED
        self._unlinked = None

    def _add(self, slots: Slots, vectors: Floats) -> list[int]:
        """Returns the slots that were not crowded out."""
        index, limit = self._index, _CROWDING_DISTANCE**2
        products = np.einsum("ik,jk->ij", vectors, vectors)
        squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
        apart = ~np.tril(squares < limit, -1).any(axis=1)
        if index.element_count and len(slots):
            index.set_ef(12)
            apart &= index.knn_query(vectors, k=1)[1][:, 0] >= limit
        if not apart.any():
            return []
        if (needed := index.element_count + len(slots)) > index.max_elements:
            index.resize_index(needed * 3 // 2)
        index.add_items(vectors[apart], slots[apart])
        return list(slots[apart].tolist())

    def _nearest(self, query: Query, wanted: int, breadth: int) -> tuple[Slots, Floats]:
        """Labels and their squared distances, nearest first."""
        self._index.set_ef(breadth)
        try:
            labels, squares = self._index.knn_query(query.vector, k=wanted)
        except RuntimeError:  # it reached fewer than `wanted`
            return np.empty(0, np.intp), np.empty(0, np.float32)
        return labels[0].astype(np.intp), squares[0]

    async def _calibrate(self) -> int | None:
        """The narrowest search that agrees well enough with exact search on these very poses."""
        table = self._table
        occupied = np.array([*table.source_sizes, 0], bool) if len(table) < table.slots else None
        probes = range(0, table.slots, _PROBE_STRIDE)
        cases = []
        for slot in probes[:: math.ceil(len(probes) / _PROBES)]:
            query = Query(exact.embeddings(table)[slot].tolist(), k=11)  # itself and ten more
            if not (shortlists := await exact.scan(table, query, occupied)):
                return None  # every pose has been evicted
            nearest, _ = exact.closest(table, query, np.concatenate(shortlists))
            cases.append((query, set(nearest[self._are_linked(nearest)].tolist())))
        expected = sum(len(nearest) for _, nearest in cases)
        for breadth in _BREADTHS:
            found = 0
            for query, truth in cases:
                async with self._lock:
                    hits, _ = await trio.to_thread.run_sync(
                        self._nearest, query, 10 + _SPARE_HITS, breadth
                    )
                found += len(truth.intersection(hits.tolist()))
            if expected and found >= TARGET_RECALL * expected:
                return breadth
        return None
