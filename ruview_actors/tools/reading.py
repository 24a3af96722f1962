"""What all cache reads share: their arguments, and the answer when there is nothing fresh."""

from typing import Annotated, Literal

import attrs
from msgspec import Meta, Struct

from ruview_actors.model.readings import Node, Presence, Reading, Source
from ruview_actors.tools.gate.call import Call

_SENSOR = (Source.HOME_ASSISTANT,)
_NODE_ID = "A node's id or name, or a room"
NodeName = Annotated[str, Meta(min_length=1, max_length=120, description=_NODE_ID)]
OptionalNodeName = Annotated[
    str | None, Meta(max_length=120, description=f"{_NODE_ID}. Omit for all.")
]
SAFE_WAIT = "Seconds to wait. Use 25 or less: many clients give up at 30, a few at 5."
SINCE = Meta(
    max_length=64, description="In the home's time: 22:00, yesterday, tuesday 14:00, 8h or ISO"
)
Until = Annotated[str | None, Meta(max_length=64, description="As since. Default: now.")]
MaxAge = Annotated[
    float | None,
    Meta(gt=0, description="Oldest reading to accept. Best omitted."),
]


@attrs.define
class NoArguments:
    pass


@attrs.define(kw_only=True)
class ReadArguments:
    node_id: OptionalNodeName = None
    max_age_ms: MaxAge = None


class Unknown(Struct, kw_only=True, gc=False):
    """Nothing fresh is known. This never means that the room is empty."""

    ok: Literal[False] = False
    node_id: str
    value: None = None
    reason: Literal["stale", "no_data", "undecided"]
    last_seen_ms: int | None
    threshold_ms: int | None
    simulated: bool


class Fresh(Struct, kw_only=True, gc=False):
    ok: Literal[True] = True
    node_id: str
    timestamp_ms: int
    age_ms: int
    simulated: bool


def is_simulated(call: Call, node: Node) -> bool:
    return node.simulator or call.settings.demo


def age_ms(call: Call, reading: Reading) -> int:
    return int((call.now - reading.at) * 1000)


def is_fresh(call: Call, reading: Reading, max_age_ms: float | None) -> bool:
    # A sensor's state is current for as long as its link lives, however long ago it was put.
    if max_age_ms is None or (isinstance(reading, Presence) and reading.sources == _SENSOR):
        return reading.is_fresh(call.now)
    return (call.now - reading.at) * 1000 <= max_age_ms


def unknown(call: Call, node: Node, reading: Reading | None, max_age_ms: float | None) -> Unknown:
    """The answer for a reading that is missing or not `is_fresh`."""
    if call.node_id and node.heard is None and (refusal := call.unreachable(node.server)):
        raise refusal
    if max_age_ms is None and reading:
        max_age_ms = reading.fresh_for_s * 1000
    return Unknown(
        node_id=node.node_id,
        reason="stale" if reading else "no_data",
        last_seen_ms=age_ms(call, reading) if reading else None,
        threshold_ms=None if max_age_ms is None else round(max_age_ms),
        simulated=is_simulated(call, node),
    )
