"""Everything on offer: each operation declared in a module of this package, and the owner's."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import attrs

from ruview_actors import tools
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import quoted
from ruview_actors.tools.gate.declarations import Operation, Prompt, Resource, Tool

# Clients and models favour what is listed first.
_LEADING_MODULES = ("presence", "vitals", "nodes")


@attrs.frozen
class Catalogue:
    tools: tuple[Tool, ...]
    resources: tuple[Resource, ...]
    prompts: tuple[Prompt, ...]


def spellings(operation: Operation) -> tuple[str, str]:
    """The listed name of a tool or prompt, and its dotted alias."""
    return "ruview_" + operation.name.replace(".", "_"), "ruview." + operation.name


def load_catalogue(tool_globs: tuple[str, ...] = (), own: Sequence[Tool] = ()) -> Catalogue:
    operations = [*dict.fromkeys(_declared()), *own]
    offered = [operation for operation in operations if isinstance(operation, Tool)]
    for glob in tool_globs:
        if not any(_matches(tool, glob) for tool in offered):
            raise SetupError(f"--tools: {quoted(glob)} matches no tool; write it like 'vitals.*'")
    return Catalogue(
        tuple(t for t in offered if any(_matches(t, glob) for glob in tool_globs or ("*",))),
        tuple(operation for operation in operations if isinstance(operation, Resource)),
        tuple(operation for operation in operations if isinstance(operation, Prompt)),
    )


def _declared() -> Iterator[Operation]:
    names = [module.name for module in pkgutil.iter_modules(tools.__path__)]
    for name in sorted(names, key=lambda name: (*_LEADING_MODULES, name).index(name)):
        module = importlib.import_module(f"{tools.__name__}.{name}")
        yield from (value for value in vars(module).values() if isinstance(value, Operation))


def _matches(tool: Tool, glob: str) -> bool:
    names = (*spellings(tool), tool.name, tool.name.replace(".", "_"))
    return any(fnmatchcase(name, glob.lower()) for name in names)
