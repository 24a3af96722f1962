"""Loads the owner's tools and actors, and keeps their faults from the rest of the bridge."""

import copy
import importlib
import inspect
import logging
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import trio

from ruview_actors.model.errors import SetupError
from ruview_actors.model.structuring import Invalid, structure
from ruview_actors.model.text import quoted
from ruview_actors.plugins.caller import Caller
from ruview_actors.settings.resolved import Settings
from ruview_actors.tools.catalogue import load_catalogue, spellings
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Tool
from ruview_actors.tools.gate.schemas import input_schema, output_schema
from ruview_actors.tools.reading import NoArguments
from supervisors import Backoff, Child, Context, DynamicSupervisor, Strategy, Supervisor

if TYPE_CHECKING:
    from ruview_actors.bridge import Bridge

logger = logging.getLogger(__name__)

_IMPORT_S = 20.0
_BACKOFF = Backoff(0.1, 60.0)
_TOOL_NAME = re.compile(r"(?=.{1,57}$)[a-z][a-z0-9_]*(\.[a-z0-9_]+)*")  # listed in 64 letters

Actor = Child | Supervisor | Callable[["Bridge"], Child | Supervisor]


class Plugins:
    """What the owner adds to one bridge."""

    bridge: "Bridge"  # set once it exists

    def __init__(self) -> None:
        self.tools: list[Tool] = []
        self._actors: list[Actor] = []
        self._given: list[object] = []

    def add(self, tools: Sequence[Tool], actors: Sequence[Actor]) -> None:
        """All of them, or none. Raises SetupError."""
        adopted = [self._adopt(tool) for tool in dict.fromkeys(tools) if tool not in self._given]
        listed = [spellings(tool)[0] for tool in (*load_catalogue().tools, *self.tools, *adopted)]
        for tool in adopted:
            if listed.count(spellings(tool)[0]) > 1:
                raise SetupError(f"there is already a tool called {quoted(tool.name)}")
        for actor in actors:
            if not (isinstance(actor, Child | Supervisor) or callable(actor)):
                raise SetupError("children must be Child or Supervisor, or functions that give one")
        self.tools += adopted
        self._actors += [actor for actor in actors if actor not in self._given]
        self._given += [*tools, *actors]

    async def load(self, settings: Settings) -> None:
        """A module that fails is left out: watching the home matters more."""
        if (folder := str(settings.home.config_dir / "plugins")) not in sys.path:
            sys.path.append(folder)
        for name in dict.fromkeys(settings.config.plugins.modules):
            problem = f"importing it took over {_IMPORT_S:g} s"
            with trio.move_on_after(_IMPORT_S):
                found = await trio.to_thread.run_sync(_import, name, abandon_on_cancel=True)
                try:
                    if isinstance(found, str):
                        raise SetupError(found)
                    self.add(*found)
                    continue
                except SetupError as error:
                    problem = str(error)
            logger.error("the plugin %s is left out: %s", quoted(name), problem)

    def children(self) -> list[Supervisor]:
        """Their crashes stay in here: each actor is restarted alone, ever more slowly."""
        actors = DynamicSupervisor(
            "actors",
            max_children=len(self._actors),
            max_restarts=1000,
            period=_BACKOFF.max_s,
            backoff=_BACKOFF,
            isolate=True,
        )

        async def start_all(context: Context[None]) -> None:
            for actor in self._actors:
                try:
                    spec = actor if isinstance(actor, Child | Supervisor) else actor(self.bridge)
                    actors.start_child_nowait(_contained(spec))
                except (Exception, SystemExit) as error:
                    logger.error("an actor of a plugin is left out: %s", _one_line(error))
            context.started()
            await trio.sleep_forever()

        children: list[Child | DynamicSupervisor] = [actors, Child("starter", start_all)]
        tree = Supervisor("plugins", children, strategy=Strategy.REST_FOR_ONE)
        return [tree] if self._actors else []

    def _adopt(self, tool: Tool) -> Tool:
        """The same declaration, whose handler is given a Caller in place of the gate's Call."""
        if not isinstance(tool, Tool):
            raise SetupError(f"{quoted(repr(tool))} is not declared with @tool")
        if not _TOOL_NAME.fullmatch(tool.name):
            raise SetupError(f"{quoted(tool.name)} cannot name a tool; write it like office.quiet")
        count = len(inspect.signature(tool.handler).parameters)
        if tool.reach is not Reach.GRANTED or tool.parts or count not in (1, 2):
            raise SetupError(
                f"the handler of {tool.name} must take (caller) or (caller, arguments)"
            )
        handler, bare = tool.handler, count == 1

        def answer(call: Call, arguments: Any) -> Any:
            caller = Caller(self.bridge, call)
            try:
                return handler(caller) if bare else handler(caller, arguments)
            except SystemExit as error:
                raise RuntimeError("a tool called exit") from error

        async def answer_later(call: Call, arguments: Any) -> Any:
            try:
                return await answer(call, arguments)
            except SystemExit as error:
                raise RuntimeError("a tool called exit") from error

        wrapper = answer_later if tool.is_async else answer
        arguments = NoArguments if bare else tool.arguments
        wrapper.__doc__ = handler.__doc__
        wrapper.__annotations__ = {"arguments": arguments, "return": tool.result}
        return _checked(attrs.evolve(tool, handler=wrapper))


def _checked(tool: Tool) -> Tool:
    """A type with no schema would otherwise spoil the list of tools for every client."""
    if not attrs.has(tool.arguments):
        raise SetupError(f"the arguments of {tool.name} must be a class made with attrs.define")
    try:
        attrs.resolve_types(tool.arguments, include_extras=True)
        input_schema(tool)
        is_record = output_schema(tool)["type"] == "object"
        structure({}, tool.arguments)
    except Invalid:
        pass  # some are required
    except Exception as error:
        raise SetupError(f"{tool.name} has a type with no JSON Schema: {error}") from None
    if not is_record:
        raise SetupError(f"{tool.name} must return a class with fields, or a dict")
    return tool


def _import(name: str) -> tuple[list[Tool], list[Actor]] | str:
    """A module's tools and actors, or what is wrong with it."""
    try:
        names = vars(importlib.import_module(name))
        tools = [value for value in names.values() if isinstance(value, Tool)]
        actors = list(names.get("children", ()))
    except (Exception, SystemExit) as error:
        return _one_line(error)
    return (tools, actors) if tools or actors else "it declares no tool, and no `children`"


def _one_line(error: BaseException) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.name == "<module>"]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return " ".join(f"{type(error).__name__}: {error}{place}".split())


def _contained(spec: Any) -> Any:
    """A copy in which `sys.exit()` is a crash, where it would stop the whole tree."""
    spec = copy.copy(spec) if isinstance(spec, Child | Supervisor) else spec
    if isinstance(spec, Supervisor):
        spec.children = tuple(map(_contained, spec.children))
    elif isinstance(spec, Child):
        run = spec.run

        async def contained(context: Context[Any]) -> None:
            try:
                await run(context)
            except* SystemExit:
                raise RuntimeError("an actor called exit") from None

        spec.run = contained
    return spec
