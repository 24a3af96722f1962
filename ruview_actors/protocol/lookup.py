"""Finds the tool or prompt that a request names."""

from collections.abc import Mapping
from typing import TypeVar

from ruview_actors.errors import quoted
from ruview_actors.protocol.jsonrpc import INVALID_PARAMS, Params, RpcError, text_param
from ruview_actors.structuring import suggest

T = TypeVar("T")


def named(kind: str, by_name: Mapping[str, T], params: Params) -> T:
    name = text_param(params, "name")
    if (found := by_name.get(name)) is None:
        listed = [spelling for spelling in by_name if "." not in spelling]
        raise RpcError(
            INVALID_PARAMS, f"There is no {kind} {quoted(name)}, {suggest(name, listed)}"
        )
    return found
