"""The entry point. A command's module is imported only when it runs, to start quickly."""

import importlib
import importlib.util
from typing import Any

import click

from ruview_actors import __version__
from ruview_actors.errors import SetupError

_COMMANDS = (
    *("serve", "stdio"),
    *("doctor", "connect"),
    *("call", "watch", "wait", "record"),
    *("policy", "token", "audit"),
    *("events", "history", "purge"),
)


class _Failure(click.ClickException):
    exit_code = 2


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS or not importlib.util.find_spec(f"{__package__}.{cmd_name}"):
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__package__}.{cmd_name}"), cmd_name
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise _Failure(str(error)) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ruview-actors")
def cli() -> None:
    """Let AI agents ask RuView WiFi sensing who is there, under your control.

    To try it with no hardware: ruview-actors serve --demo
    """


def main() -> None:
    cli(prog_name="ruview-actors")
