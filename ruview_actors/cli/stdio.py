"""`stdio`: MCP for the one local client that started us."""

import os
from typing import Any

import click

from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.cli.collector import freeze_start_up
from ruview_actors.cli.owner import AGENT
from ruview_actors.cli.running import RunOptions, run, run_options
from ruview_actors.settings.resolved import Settings, load_settings


@click.command()
@click.option("--agent", type=AGENT, default="local", show_default=True, help="Whose grants apply.")
@run_options
def stdio(agent: str, **options: Any) -> None:
    """Serve MCP on stdin and stdout, for a client that starts this command."""
    from ruview_actors.bridge import Bridge, open_bridge
    from ruview_actors.server.pipes import claimed_stdout
    from ruview_actors.server.protocol.core import Core
    from ruview_actors.server.stdio import StdioTransport
    from supervisors import Child

    def transport(bridge: Bridge) -> Child:
        return StdioTransport(Core(bridge), Identity(agent, LOCAL), 0, stdout).child()

    async def main(settings: Settings) -> None:
        async with open_bridge(settings, transport=transport) as bridge:
            freeze_start_up()
            await bridge.tree.wait_stopped()

    with claimed_stdout() as stdout:
        run(load_settings(os.environ), RunOptions(**options), main)
