"""What `call`, `watch` and `wait` share: the choice of bridge, and how they run."""

import functools
import logging
import math
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import trio
from click.core import ParameterSource

from ruview_actors.cli.owner import AGENT, Parsed
from ruview_actors.cli.remote.target import Target, mcp_url, read_token
from ruview_actors.model.errors import SetupError
from ruview_actors.model.times import parse_duration

if TYPE_CHECKING:
    from ruview_actors.cli.remote.connection import Remote

T = TypeVar("T")


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        return parse_duration(text)
    if not 0 <= seconds < math.inf:
        raise ValueError("write it as seconds, or like 90s, 15m or 8h")
    return seconds


DURATION = Parsed("duration", _seconds)
URL = Parsed("url", mcp_url)
token_file_option = click.option(
    "--token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file that holds the token.  [default: $RUVIEW_MCP_TOKEN]",
)


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that choose a bridge, and passes them on as `target`."""

    @click.option(
        "--url",
        type=URL,
        envvar="RUVIEW_MCP_URL",
        help="A bridge's address.  [default: $RUVIEW_MCP_URL, else this home's `serve` if it "
        "runs, else a bridge started for this command]",
    )
    @token_file_option
    @click.option("--agent", type=AGENT, help="Whose grants apply.  [default: local]")
    @click.option("--demo", is_flag=True, help="Ask the built-in household.")
    @functools.wraps(command)
    def choose(
        url: str | None, token_file: Path | None, agent: str | None, demo: bool, **others: Any
    ) -> None:
        if not (agent or demo):
            return command(target=Target(url, read_token(token_file, os.environ)), **others)
        source = click.get_current_context().get_parameter_source("url")
        if source is ParameterSource.COMMANDLINE or token_file:
            raise SetupError(
                "--agent and --demo ask a bridge of this home, so they take no URL or token."
            )
        return command(target=Target(agent=agent, demo=demo), **others)

    return choose


def ask(target: Target, work: Callable[["Remote"], Awaitable[T]], *, announce: bool = True) -> T:
    """Run `work` on the bridge. With `announce`, say which one if the user did not choose it."""
    from ruview_actors.cli.remote.choosing import open_remote

    async def main() -> T:
        async with open_remote(target) as remote:
            if announce and not (target.url or target.agent or target.demo):
                click.echo(f"Asking {remote.label}.", err=True)
            return await work(remote)

    # The client logs tracebacks of what we report in one line.
    logging.getLogger().addHandler(logging.NullHandler())
    return trio.run(main)
