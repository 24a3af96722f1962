"""`call`: one tool, from a shell."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ruview_actors.cli.asking import ask, with_target
from ruview_actors.cli.owner import Parsed
from ruview_actors.cli.remote.target import Target
from ruview_actors.model.errors import SetupError
from ruview_actors.model.structuring import suggest
from ruview_actors.model.text import printable, quoted

if TYPE_CHECKING:
    from ruview_actors.cli.remote.connection import ListedTool, Remote

_LONGEST_CALL_S = 3700  # a long poll lasts an hour at most
_WITHOUT_READINGS = ("ruview_policy_", "ruview_history_", "ruview_events_", "ruview_subscription_")


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise ValueError(f"write {quoted(text)} as NAME=VALUE, such as node_id=1")
    text.encode()  # refuses bytes that the shell passed on undecoded
    return name.strip().lstrip("-").replace("-", "_"), value


def _complete_tool(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from ruview_actors.tools.catalogue import load_catalogue

    return [tool.name for tool in load_catalogue().tools if tool.name.startswith(start)]


@click.command()
@click.argument("tool", required=False, shell_complete=_complete_tool)
@click.argument("pairs", nargs=-1, type=Parsed("argument", _pair), metavar="[NAME=VALUE]...")
@with_target
def call(target: Target, tool: str | None, pairs: tuple[tuple[str, str], ...]) -> None:
    """Call TOOL and print its answer as JSON. With no TOOL, list the tools.

    Exits with 0 for an answer (also `"ok": false`), 1 for a refusal and 2 for an error.

    \b
      ruview-actors call presence.now node_id=1
      ruview-actors call history.summary since=8h room=bedroom
    """
    from ruview_actors.cli.remote.choosing import warm_up
    from ruview_actors.cli.remote.connection import Refused, listed_name

    texts = dict(pairs)
    if len(texts) < len(pairs):
        raise SetupError("an argument is given twice.")

    async def work(remote: "Remote") -> str:
        tools = {listed.name: listed for listed in await remote.tools()}
        if tool is None:
            return "\n".join(map(_usage, tools.values()))
        if (name := listed_name(tool)) not in tools:
            hint = suggest(name.removeprefix("ruview_"), map(_short_name, tools.values()))
            raise SetupError(f"there is no tool {quoted(tool)}, {printable(hint)}")
        schemas = tools[name].input_schema.get("properties", {})
        arguments = {key: _value(text, schemas.get(key, {})) for key, text in texts.items()}
        if not name.startswith(_WITHOUT_READINGS):
            await warm_up(remote, [texts["node_id"]] if texts.get("node_id") else [])
        return json.dumps(await remote.call(name, arguments, within_s=_LONGEST_CALL_S), indent=2)

    try:
        click.echo(ask(target, work))
    except Refused as refusal:
        click.echo(str(refusal), err=True)
        raise SystemExit(1) from None


def _value(text: str, schema: dict[str, Any]) -> Any:
    """JSON, unless the tool wants text. The bridge says what is wrong with either."""
    if "string" not in schema.get("type", ""):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text)
    return text


def _short_name(tool: "ListedTool") -> str:
    return tool.name.removeprefix("ruview_").replace("_", ".", 1)


def _usage(tool: "ListedTool") -> str:
    required = tool.input_schema.get("required", ())
    names = sorted(tool.input_schema.get("properties", ()), key=lambda name: name not in required)
    arguments = " ".join(name if name in required else f"[{name}]" for name in names)
    return printable(f"{_short_name(tool):<30} {arguments}".rstrip())
