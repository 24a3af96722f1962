"""What `serve` and `stdio` share: their options, their source of data and their way to stop."""

import logging
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import attrs
import click
import trio

from ruview_actors.access.document import Document, Grant, render
from ruview_actors.access.scopes import Scope
from ruview_actors.cli.collector import collect_now_and_then, share_one_heap
from ruview_actors.cli.logs import describe, logging_to_stderr
from ruview_actors.cli.waking_clock import waking_clock
from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.text import comma_list
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import Settings
from supervisors import SupervisorFailed

logger = logging.getLogger(__name__)
Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option("--demo", is_flag=True, help="Run on a built-in household, not on sensors."),
    click.option(
        "--replay",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Run on a file made by `record`, not on sensors.",
    ),
    click.option("--tools", default="", metavar="GLOB,...", help="Offer only these tools."),
    click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
        envvar="RUVIEW_LOG_LEVEL",
        show_default=True,
    ),
    click.option(
        "--log-format",
        type=click.Choice(["text", "json"], case_sensitive=False),
        default="text",
        envvar="RUVIEW_LOG_FORMAT",
        show_default=True,
    ),
)


def run_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@attrs.frozen
class RunOptions:
    demo: bool
    replay: Path | None
    tools: str
    log_level: str
    log_format: str

    def __attrs_post_init__(self) -> None:
        if self.demo and self.replay:
            raise SetupError("--demo and --replay are two sources of data; choose one.")


def run(
    settings: Settings, options: RunOptions, main: Callable[[Settings], Awaitable[None]]
) -> None:
    """Run `main` until it returns or a signal comes. A crash loop exits with status 1."""
    # The loop gives up the interpreter at each system call, and by default would then wait 5 ms
    # for any thread that is busy.
    sys.setswitchinterval(0.0001)
    share_one_heap()
    globs = comma_list(options.tools)

    async def until_signal() -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with (
                _source(attrs.evolve(settings, tools=globs), options) as chosen,
                trio.open_nursery() as nursery,
            ):

                async def stop_at_signal() -> None:
                    await anext(signals)
                    nursery.cancel_scope.cancel()

                nursery.start_soon(stop_at_signal)
                nursery.start_soon(collect_now_and_then)
                await main(chosen)
                nursery.cancel_scope.cancel()

    with logging_to_stderr(options.log_level, as_json=options.log_format == "json"):
        try:
            with ungrouped():
                trio.run(until_signal, clock=waking_clock())
        except SupervisorFailed as error:
            logger.critical("giving up: %s", describe(error))
            raise SystemExit(1) from None


@asynccontextmanager
async def _source(settings: Settings, options: RunOptions) -> AsyncIterator[Settings]:
    if not (options.demo or options.replay):
        yield settings
        return
    from ruview_actors.demo.household import open_demo
    from ruview_actors.demo.replay import open_replay

    # A recording is of real people, so the owner's policy and tokens apply to it.
    with throwaway_home(settings, keep_policy=bool(options.replay)) as settings:
        source = open_replay(options.replay, settings) if options.replay else open_demo(settings)
        async with source as settings:
            yield settings


@contextmanager
def throwaway_home(settings: Settings, *, keep_policy: bool) -> Iterator[Settings]:
    """Without `keep_policy`, everyone has every scope."""
    with tempfile.TemporaryDirectory(prefix="ruview-", ignore_cleanup_errors=True) as name:
        home = Home.at(Path(name))
        if keep_policy:
            home = attrs.evolve(settings.home, data_dir=Path(name), data_url=None)
        else:
            home.policy_file.write_bytes(
                render(Document(everyone=(Grant((Scope.ALL, Scope.AUDIT)),)))
            )
        yield attrs.evolve(settings, home=home, vector_file=None)
