"""The size limit on results."""

from collections.abc import Iterable
from itertools import islice
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

MAX_RESULT_BYTES = 40_000
LIST_BUDGET_BYTES = 36_000  # leaves room for a result's other fields
_MEASURED_AT_ONCE = 16


class Fleet(Struct, Generic[T], omit_defaults=True):
    nodes: list[T]
    omitted: int = 0  # nodes that did not fit; ask for them by node_id
    partial: bool = False  # there are others, which are not granted


def fitting(items: Iterable[T], budget: int = LIST_BUDGET_BYTES) -> list[T]:
    """The leading items whose JSON fits the budget. The caller says that it left some out."""
    kept: list[T] = []
    remaining = iter(items)
    while batch := list(islice(remaining, _MEASURED_AT_ONCE)):
        if (size := len(msgspec.json.encode(batch)) - 1) > budget:
            for item in batch:
                if (budget := budget - len(msgspec.json.encode(item)) - 1) < 0:
                    break
                kept.append(item)
            break
        budget -= size
        kept += batch
    return kept
