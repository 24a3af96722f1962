"""Exact search with NumPy, in slices short enough to run on the loop."""

import math
from collections.abc import Sequence

import numpy as np
import trio
from numpy.typing import NDArray

from ruview_actors.vectors.embedding import DIMENSIONS
from ruview_actors.vectors.table import PoseTable

Floats = NDArray[np.float32]
Slots = NDArray[np.intp]
Allowed = NDArray[np.bool_] | None  # by source; None allows every slot

SLICE_ROWS = 8192  # some tens of microseconds, and too few for BLAS to start threads
_ROUNDING = 1e-4  # more than float32 arithmetic can be off by in a score


class Query:
    """One search, which grows choosier as it finds matches.

    A pose's score is |v|² - 2v·q: its squared distance less |q|², at one product a row.
    """

    def __init__(self, embedding: Sequence[float], k: int) -> None:
        self.k = k
        self.vector: Floats = np.array(embedding, np.float32)
        self.weights = self.vector * -2
        self.squared_norm = math.hypot(*embedding) ** 2
        self.highest_score = math.inf

    def narrow(self, squared_distance: float) -> None:
        """Note that `k` matches lie within this distance."""
        score = squared_distance - self.squared_norm + _ROUNDING
        self.highest_score = min(self.highest_score, score)


def embeddings(table: PoseTable) -> Floats:
    return np.frombuffer(table.embeddings, "<f4").reshape(-1, DIMENSIONS)


def sources(table: PoseTable) -> NDArray[np.uint32]:
    return np.frombuffer(table.sources, np.uint32)


def permitted(table: PoseTable, slots: Slots, allowed: Allowed) -> Slots:
    return slots if allowed is None else slots[_passes(sources(table)[slots], allowed)]


def closest(table: PoseTable, query: Query, slots: Slots) -> tuple[Slots, Floats]:
    """The nearest `k` of a few slots, newest first among equals, and their squared distances."""
    differences = embeddings(table).take(slots, axis=0) - query.vector
    squares = np.einsum("ij,ij->i", differences, differences)
    order = np.lexsort((-np.frombuffer(table.timestamps, np.int64)[slots], squares))[: query.k]
    return slots[order], squares[order]


async def scan(
    table: PoseTable, query: Query, allowed: Allowed, among: Slots | None = None
) -> list[Slots]:
    """Shortlists that hold the nearest allowed slots, of all or of those `among`."""
    shortlists = []
    for start in range(0, table.slots if among is None else len(among), SLICE_ROWS):
        if start:
            await trio.lowlevel.checkpoint()
        rows: slice | Slots = slice(start, start + SLICE_ROWS)
        if among is not None:
            rows = permitted(table, among[rows], allowed)
        elif allowed is not None:
            rows = np.flatnonzero(_passes(sources(table)[rows], allowed)) + start
        if len(slots := _shortlist(table, query, rows)):
            shortlists.append(slots)
    return shortlists


def _passes(sources: NDArray[np.uint32], allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    # A source that appeared during the search is clipped to the last entry, which is False.
    return allowed.take(sources, mode="clip")


def _shortlist(table: PoseTable, query: Query, rows: slice | Slots) -> Slots:
    vectors, k = embeddings(table), query.k
    scores = (vectors[rows] if isinstance(rows, slice) else vectors.take(rows, 0)) @ query.weights
    scores += np.frombuffer(table.squared_norms, np.float32)[rows]
    (near,) = (scores <= query.highest_score).nonzero()
    if len(near) > 2 * k:
        query.narrow(float(np.partition(scores, k - 1)[k - 1]) + query.squared_norm)
        (near,) = (scores <= query.highest_score).nonzero()
    slots = near + rows.start if isinstance(rows, slice) else rows[near]
    return slots if len(slots) <= 4 * k else closest(table, query, slots)[0]
