"""The entry point. A command's module is imported only when it runs, to start quickly."""

import importlib
import keyword
from typing import TYPE_CHECKING, Any

import click

from ruview_actors import __version__
from ruview_actors.cli.collector import defer_for_start_up
from ruview_actors.model.errors import SetupError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_SECTIONS = {
    "Serve": {
        "serve": "Serve MCP over HTTP, and the dashboard.",
        "stdio": "Serve MCP to the client that starts this command.",
    },
    "Set up": {
        "init": "Write a first config.toml by asking.",
        "doctor": "Check RuView and this installation, and name each fix.",
        "alerts": "Send a drill to all who get alerts.",
        "connect": "Print the command or config for an MCP client.",
    },
    "Use from a shell": {
        "call": "Call one tool, or list them.",
        "watch": "Show every node in a live table.",
        "wait": "Wait until someone is present or absent.",
        "run": "Run a command only while that lasts.",
        "record": "Capture RuView's stream, for --replay.",
    },
    "Control access": {
        "policy": "Grant, revoke, pause and resume.",
        "away": "Say that the resident is away.",
        "token": "Create, list and revoke agents' tokens.",
        "approve": "Let in a client that is signing in with OAuth.",
        "audit": "Show or verify who asked for what.",
    },
    "Stored data": {
        "events": "Show and acknowledge falls and other events.",
        "history": "Summarise a night, a day or a month.",
        "backtest": "Try your rules on a sensor history.",
        "import": "Store a sensor history, and learn from it.",
        "backup": "Copy the whole home to one file.",
        "restore": "Put a backup's home back.",
        "purge": "Erase events, history and poses.",
        "forget": "Stop expecting a node that is gone.",
    },
}
_SUMMARIES = {name: text for section in _SECTIONS.values() for name, text in section.items()}
_INTERRUPTED = 130  # click would exit with 1, which to a caller of `wait` means a timeout


class _Failure(click.ClickException):
    exit_code = 2


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        name = cmd_name + "_" * keyword.iskeyword(cmd_name)
        command: click.Command = getattr(importlib.import_module(f"{__package__}.{name}"), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(args[0], possibilities=_SUMMARIES, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _SUMMARIES))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [name for name in _SUMMARIES if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=_SUMMARIES[name]) for name in names), *options]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise _Failure(str(error)) from None
        except KeyboardInterrupt:
            raise SystemExit(_INTERRUPTED) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ruview-actors")
def cli() -> None:
    """Let AI agents ask RuView WiFi sensing who is there, under your control.

    \b
    With no hardware:  ruview-actors serve --demo
    With RuView:       ruview-actors doctor
    """


def main(client: object = None) -> None:
    """`client` is what `stdio` has relayed so far."""
    defer_for_start_up()
    cli(prog_name="ruview-actors", obj=client)
