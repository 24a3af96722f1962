"""`watch`: a live table of the nodes."""

from typing import TYPE_CHECKING

import click
import trio

from ruview_actors.cli.asking import DURATION, ask, with_target
from ruview_actors.cli.remote.target import Target

if TYPE_CHECKING:
    from ruview_actors.cli.remote.connection import Remote

_FASTEST_S = 0.1
_PIPE_WIDTH = 200


@click.command()
@click.option("--every", type=DURATION, default="1s", show_default=True, help="Time between looks.")
@click.option("--once", is_flag=True, help="Print one table and exit.")
@with_target
def watch(target: Target, every: float, once: bool) -> None:
    """Show each node's presence, rates and states in a live table, until Ctrl-C.

    UNKNOWN means that a node has nothing recent, never that its room is empty.
    """
    from rich.console import Console
    from rich.live import Live

    from ruview_actors.cli.remote.choosing import warm_up
    from ruview_actors.cli.remote.overview import Overview

    console = Console()
    if not console.is_terminal:
        console.width = _PIPE_WIDTH

    async def work(remote: "Remote") -> None:
        overview = Overview(remote)
        await warm_up(remote)
        if once:
            return console.print(await overview.look())
        # Transient, so that no table stays on the screen after it has stopped being true.
        with Live(console=console, auto_refresh=False, transient=True) as live:
            while True:
                if console.is_interactive:
                    live.update(await overview.look(), refresh=True)
                else:
                    console.print(await overview.look())
                await trio.sleep(max(every, _FASTEST_S))

    ask(target, work, announce=False)
