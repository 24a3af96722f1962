"""How the owner declares a tool, and what its handler may see."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from ruview_actors.access.scopes import Scope
from ruview_actors.household.snapshot import HomeView, RoomStatus
from ruview_actors.model.nodes import NodeFilter
from ruview_actors.model.structuring import structure
from ruview_actors.settings.layout import visible_rooms
from ruview_actors.tools.gate import declarations
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Tool

if TYPE_CHECKING:
    from ruview_actors.bridge import Bridge


def tool(
    name: str, title: str, *scopes: str, read_only: bool = True
) -> Callable[[Callable[..., object]], Tool]:
    """Declares `handler(caller)` or `handler(caller, arguments)` as a tool that needs `scopes`."""
    declare = declarations.tool(
        name,
        title,
        *(structure(scope, Scope) for scope in scopes),
        reach=Reach.GRANTED,
        read_only=read_only,
        idempotent=read_only,
    )

    def checked(handler: Callable[..., object]) -> Tool:
        if list(handler.__annotations__) != [*inspect.signature(handler).parameters, "return"]:
            raise TypeError(f"{name}: annotate each of the handler's parameters, and its result")
        return declare(handler)

    return checked


class Caller:
    """The agent that called an owner's tool, and the home as that agent may see it."""

    def __init__(self, bridge: "Bridge", call: Call) -> None:
        self._bridge, self._call = bridge, call

    @property
    def agent(self) -> str:
        return self._call.who.agent

    @property
    def simulated(self) -> bool:
        """Whether the bridge runs on the demo or a replay."""
        return self._call.settings.demo

    def home(self) -> HomeView:
        return self._call.snapshot().home(self._sensed())

    def rooms(self) -> list[RoomStatus]:
        return self._rooms(None)

    def room(self, name: str) -> RoomStatus:
        """Raises Refusal if the agent may see no such room."""
        return self._rooms(name)[0]

    def read(self, tool: str, arguments: Mapping[str, object] | None = None) -> Any:
        """A cache read such as `presence.now`, as this agent's own call. Raises Refusal."""
        call, known = self._call, self._bridge.find_tool(tool)
        if known.is_async:
            raise TypeError(f"{tool} can wait, so use `await caller.call(...)`")
        encoded = self._bridge.gate.run(known, call.who, call.session, dict(arguments or {}))
        assert isinstance(encoded, bytes)
        return msgspec.json.decode(encoded)

    async def call(self, tool: str, arguments: Mapping[str, object] | None = None) -> Any:
        """Any tool, as this agent's own call. Raises Refusal."""
        return await self._bridge.call_as(self._call.who, tool, arguments)

    def _rooms(self, name: str | None) -> list[RoomStatus]:
        sensed, snapshot = self._sensed(), self._call.snapshot()
        return [snapshot.room(room, sensed) for room in visible_rooms(snapshot.rooms, sensed, name)]

    def _sensed(self) -> NodeFilter:
        # Asked at each look: a handler that waits may outlast a grant, or meet a pause.
        call = self._call
        needs = (*call.operation.needs, Scope.PRESENCE)
        if denial := call.authority.deny(call.who, needs, None):
            call.enforce(None, denial)
        return call.granted(*needs)
