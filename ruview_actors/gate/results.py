"""The size limit on results."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

MAX_RESULT_BYTES = 40_000
LIST_BUDGET_BYTES = 36_000  # leaves room for a result's other fields


class Fleet(Struct, Generic[T], omit_defaults=True):
    nodes: list[T]
    omitted: int = 0  # nodes that did not fit; ask for them by node_id


def fitting(items: Iterable[T], budget: int = LIST_BUDGET_BYTES) -> list[T]:
    """The leading items whose JSON fits the budget. The caller says that it left some out."""
    kept = []
    for item in items:
        budget -= len(msgspec.json.encode(item)) + 1
        if budget < 0:
            break
        kept.append(item)
    return kept
