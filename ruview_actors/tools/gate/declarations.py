"""How an operation is declared. Schemas, validation, gating and the reference come from it.

A handler names the parts of the bridge that it needs as keyword-only parameters, by type, such as
`*, history: History`. What every handler may read comes with its `Call`.
"""

import inspect
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from typing import Any, get_type_hints

import attrs

from ruview_actors.access.scopes import Scope, expand

Handler = Callable[..., Any]
Changed = Callable[[Any, Any], bool]  # of a record and the one that replaced it


class Reach(Enum):
    """Which nodes an operation speaks of, and so what the gate checks before it runs."""

    # handler(call, node, arguments): the named node, the only one, or each of the fleet.
    NODE = auto()
    # As NODE, for data of a whole server: the grant must cover all of that server's nodes.
    SERVER = auto()
    # handler(call, arguments): the grant must cover `node_id` if given, else some node.
    # The handler speaks only of `call.nodes()` and of ids that `call.covers()`.
    GRANTED = auto()
    # handler(call, arguments): only the caller's own rights and handles. Needs no scope.
    CALLER = auto()


@attrs.frozen
class Waiting:
    """What a long poll's handler returns when it has nothing yet.

    After `until()` returns, the call passes the gate afresh with `arguments`.
    """

    result: Any  # the answer if `seconds` go by first
    until: Callable[[], Awaitable[None]]
    seconds: float
    arguments: Any


@attrs.frozen(eq=False, kw_only=True)
class Operation:
    name: str  # dotted, without `ruview.`; a resource's is its URI template
    title: str
    scopes: tuple[Scope, ...]
    reach: Reach
    handler: Handler
    description: str = attrs.field(init=False)  # the handler's docstring, written for a model
    arguments: type = attrs.field(init=False)  # the annotation of its last positional parameter
    parts: dict[str, type] = attrs.field(init=False)  # its keyword-only parameters
    result: Any = attrs.field(init=False)  # its return annotation
    needs: tuple[Scope, ...] = attrs.field(init=False)
    is_async: bool = attrs.field(init=False)
    per_node: bool = attrs.field(init=False)
    server_wide: bool = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        if bool(self.scopes) == (self.reach is Reach.CALLER):
            raise TypeError(f"{self.name} must declare a scope, unless its reach is CALLER")
        hints = get_type_hints(self.handler)
        parts = {name: hints.pop(name) for name in inspect.getfullargspec(self.handler).kwonlyargs}
        *_, arguments, result = hints.values()
        paragraphs = (inspect.getdoc(self.handler) or "").split("\n\n")
        derived = {
            "description": "\n\n".join(" ".join(text.split()) for text in paragraphs),
            "arguments": arguments,
            "parts": parts,
            "result": result,
            "needs": expand(self.scopes),
            "is_async": inspect.iscoroutinefunction(self.handler),
            "per_node": self.reach in (Reach.NODE, Reach.SERVER),
            "server_wide": self.reach is Reach.SERVER,
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)
        if self.is_async and self.per_node:
            raise TypeError(f"{self.name} reads the cache, so its handler cannot wait")


@attrs.frozen(eq=False, kw_only=True)
class Tool(Operation):
    read_only: bool = True
    idempotent: bool = True


@attrs.frozen(eq=False, kw_only=True)
class Panel(Tool):
    """A call of the dashboard's. No model reads it, so its size has no limit.

    One with no scope decides part by part, and audits what it showed.
    """


@attrs.frozen(eq=False, kw_only=True)
class Resource(Operation):
    mime_type: str = "application/json"
    changed: Changed | None = None  # whether a change of record alters it; None if none does

    @property
    def uri(self) -> str:
        return self.name


@attrs.frozen(eq=False, kw_only=True)
class Prompt(Operation):
    pass


def tool(
    name: str,
    title: str,
    *scopes: Scope,
    reach: Reach,
    read_only: bool = True,
    idempotent: bool = True,
) -> Callable[[Handler], Tool]:
    return lambda handler: Tool(
        name=name,
        title=title,
        scopes=scopes,
        reach=reach,
        handler=handler,
        read_only=read_only,
        idempotent=idempotent,
    )


def panel(name: str, title: str, *scopes: Scope) -> Callable[[Handler], Panel]:
    reach = Reach.GRANTED if scopes else Reach.CALLER
    return lambda handler: Panel(
        name=name, title=title, scopes=scopes, reach=reach, handler=handler
    )


def resource(
    uri: str,
    title: str,
    *scopes: Scope,
    reach: Reach,
    mime_type: str = "application/json",
    changed: Changed | None = None,
) -> Callable[[Handler], Resource]:
    """`uri` may hold `{node_id}`. The handler of a text resource returns a str."""
    return lambda handler: Resource(
        name=uri,
        title=title,
        scopes=scopes,
        reach=reach,
        handler=handler,
        mime_type=mime_type,
        changed=changed,
    )


def prompt(name: str, title: str, *scopes: Scope, reach: Reach) -> Callable[[Handler], Prompt]:
    """The handler returns the text of one user message."""
    return lambda handler: Prompt(
        name=name, title=title, scopes=scopes, reach=reach, handler=handler
    )
