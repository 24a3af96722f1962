"""A tool of one's own. List it in config.toml as `[plugins] modules = ["free_rooms"]`."""

import time
from typing import Annotated

import attrs
from msgspec import Meta

from ruview_actors import Caller, tool


@attrs.define
class Question:
    minutes: Annotated[float, Meta(ge=0, description="How long a room must have been empty.")] = 5


@attrs.define
class FreeRooms:
    free: list[str]
    unknown: list[str]
    simulated: bool


@tool("rooms.free", "Free rooms", "presence")
def free_rooms(caller: Caller, question: Question) -> FreeRooms:
    """The rooms that have been empty for a while. A room in `unknown` may be in use."""
    rooms, cutoff_ms = caller.rooms(), (time.time() - question.minutes * 60) * 1000
    return FreeRooms(
        free=[r.room for r in rooms if r.state == "empty" and (r.since_ms or 0) <= cutoff_ms],
        unknown=[r.room for r in rooms if r.state == "unknown"],
        simulated=caller.simulated,
    )
