"""`stdio`: MCP for the one local client that started us."""

import os
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import trio

from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.alerts.routes import routes_of
from ruview_actors.cli.collector import freeze_start_up
from ruview_actors.cli.owner import AGENT
from ruview_actors.cli.running import RunOptions, run, run_options
from ruview_actors.duty.config_follower import settings_to_run
from ruview_actors.relay.client_state import ClientState
from ruview_actors.relay.local_port import connect_to_serve
from ruview_actors.relay.pump import relay
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import Settings

_LOOK_FOR_SERVE_S = 1.0
FindServe = Callable[[], socket.socket | None]


@click.command()
@click.option("--agent", type=AGENT, default="local", show_default=True, help="Whose grants apply.")
@run_options
@click.pass_obj
def stdio(begun: ClientState | None, /, agent: str, **flags: Any) -> None:
    """Serve MCP on stdin and stdout, for a client that starts this command.

    While `serve` runs for this home, the answers come from it.
    """
    from ruview_actors.server.pipes import claimed_stdout

    options, client = RunOptions(**flags), begun or ClientState()
    find_serve = partial(
        connect_to_serve, str(Home.locate(os.environ).data_dir), agent, options.tools
    )
    is_live = not (options.demo or options.replay)
    connection = find_serve() if is_live and not begun else None
    with claimed_stdout() as stdout:
        while not (connection and relay(connection, client, 0, stdout)):
            connection = _run_own_bridge(
                agent, options, client, stdout, find_serve if is_live else None
            )
            if connection is None:
                return


def _run_own_bridge(
    agent: str, options: RunOptions, client: ClientState, stdout: int, find_serve: FindServe | None
) -> socket.socket | None:
    """Until the client is done or, if a connection is returned, until `serve` takes over."""
    from ruview_actors.bridge import Bridge, open_bridge
    from ruview_actors.server.protocol.core import Core
    from ruview_actors.server.stdio import StdioTransport
    from supervisors import Child

    transports: list[StdioTransport] = []
    connection = None

    def transport(bridge: Bridge) -> Child:
        transports.append(StdioTransport(Core(bridge), Identity(agent, LOCAL), 0, stdout, client))
        return transports[0].child()

    async def main(settings: Settings) -> None:
        nonlocal connection
        async with open_bridge(settings, transport=transport) as bridge:
            freeze_start_up()
            while connection is None:
                with trio.move_on_after(_LOOK_FOR_SERVE_S):
                    return await bridge.tree.wait_stopped()
                is_tied = client.has_handles and bridge.subscriptions.quota.used
                if find_serve and transports[0].can_hand_over and not is_tied:
                    connection = await trio.to_thread.run_sync(find_serve, abandon_on_cancel=True)
            transports[0].keep_pending()
        transports[0].hand_over()

    run(settings_to_run(os.environ, routes_of), options, main)
    return connection
