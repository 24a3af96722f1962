"""Exact search with NumPy, in slices short enough to run on the loop."""

from typing import Any

import numpy as np
import trio
from numpy.typing import NDArray

from ruview_actors.vector.embedding import DIMENSIONS
from ruview_actors.vector.shelf import Shelf

Floats = NDArray[np.float32]
Slots = NDArray[np.intp]
Allowed = NDArray[np.bool_] | None  # by source; None allows every slot

SLICE_ROWS = 8192  # some tens of microseconds, and too few for BLAS to start threads
# Scores come from |v|² - 2v·q, whose rounding error stays under this.
_ROUNDING = 1e-4


def embeddings(shelf: Shelf) -> Floats:
    return np.frombuffer(shelf.embeddings, "<f4").reshape(-1, DIMENSIONS)


def sources(shelf: Shelf) -> NDArray[np.uint32]:
    return np.frombuffer(shelf.sources, np.uint32)


def permitted(shelf: Shelf, slots: Slots, allowed: Allowed) -> Slots:
    return slots if allowed is None else slots[_passes(sources(shelf)[slots], allowed)]


def closest(shelf: Shelf, query: Floats, k: int, slots: Slots) -> tuple[Slots, Floats]:
    """The nearest `k` of a few slots, newest first among equals, and their squared distances."""
    differences = embeddings(shelf).take(slots, axis=0) - query
    squares = np.einsum("ij,ij->i", differences, differences)
    order = np.lexsort((-np.frombuffer(shelf.timestamps, np.int64)[slots], squares))[:k]
    return slots[order], squares[order]


async def scan(
    shelf: Shelf, query: Floats, k: int, allowed: Allowed, among: Slots | None = None
) -> Slots:
    """A shortlist that holds the nearest `k` allowed slots, of all or of those `among`."""
    shortlist = _Shortlist(shelf, query, k)
    for start in range(0, shelf.slots if among is None else len(among), SLICE_ROWS):
        if start:
            await trio.lowlevel.checkpoint()
        rows = slice(start, start + SLICE_ROWS)
        if among is not None:
            shortlist.consider(permitted(shelf, among[rows], allowed))
        elif allowed is not None:
            shortlist.consider(np.flatnonzero(_passes(sources(shelf)[rows], allowed)) + start)
        else:
            shortlist.consider(rows)
    return np.concatenate(shortlist.parts)


def _passes(sources: NDArray[np.uint32], allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    # A source that appeared during the search is clipped to the last entry, which is False.
    return allowed.take(sources, mode="clip")


class _Shortlist:
    def __init__(self, shelf: Shelf, query: Floats, k: int) -> None:
        self._shelf = shelf
        self._query = query
        self._doubled = -2 * query
        self._k = k
        self._bound: Any = np.inf  # at least `k` slots score this or less
        self.parts: list[Slots] = [np.empty(0, np.intp)]

    def consider(self, rows: slice | Slots) -> None:
        shelf, k = self._shelf, self._k
        if isinstance(rows, slice):
            scores = embeddings(shelf)[rows] @ self._doubled
        else:
            scores = embeddings(shelf).take(rows, axis=0) @ self._doubled
        scores += np.frombuffer(shelf.squared_norms, np.float32)[rows]
        if self._bound == np.inf or np.count_nonzero(scores < self._bound) > 2 * k:
            self._bound = np.partition(scores, k - 1)[k - 1] if len(scores) >= k else np.inf
        (near,) = np.nonzero(scores <= self._bound + _ROUNDING)
        slots = near + rows.start if isinstance(rows, slice) else rows[near]
        self.parts.append(
            slots if len(slots) <= 4 * k else closest(shelf, self._query, k, slots)[0]
        )
