"""`serve`: MCP over HTTP for many clients, and the dashboard."""

import os
from typing import TYPE_CHECKING, Any

import attrs
import click
import trio

from ruview_actors.access.rules import ANONYMOUS
from ruview_actors.alerts.routes import routes_of
from ruview_actors.cli.collector import freeze_start_up
from ruview_actors.cli.running import RunOptions, run, run_options
from ruview_actors.duty.config_follower import settings_to_run
from ruview_actors.model.errors import SetupError
from ruview_actors.model.readings import LinkState
from ruview_actors.settings.resolved import Settings

if TYPE_CHECKING:
    from ruview_actors.bridge import Bridge

_FIRST_LOOK_S = 3.0
_FILE = click.Path(dir_okay=False)


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 picks a free one.  [default: 3100]")
@click.option("--legacy-sse", is_flag=True, default=None, help="Also serve /sse, for old clients.")
@click.option("--oauth", is_flag=True, default=None, help="Let clients sign in; see `approve`.")
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate.")
@click.option("--tls-key", type=_FILE, help="The certificate's key.")
@run_options
def serve(**flags: Any) -> None:
    """Serve MCP over HTTP at /mcp, and the dashboard at /."""
    from ruview_actors.server.serving import open_server
    from ruview_actors.settings.addresses import is_loopback

    options = RunOptions(**{name: flags.pop(name) for name in attrs.fields_dict(RunOptions)})
    settings = settings_to_run(os.environ, routes_of)
    http = settings.config.http
    if options.demo:
        if flags["host"] and not is_loopback(flags["host"]):
            raise SetupError("the demo grants everything, so it listens on loopback only.")
        if flags["oauth"]:
            raise SetupError("the demo grants everything and keeps nothing, so it has no --oauth.")
        http = attrs.evolve(http, host="127.0.0.1", allowed_hosts=(), public_url=None, oauth=False)
    http = attrs.evolve(http, **{name: flag for name, flag in flags.items() if flag is not None})

    async def main(settings: Settings) -> None:
        async with open_server(settings) as (bridge, url):
            freeze_start_up()
            await _say(_greeting(bridge, url))
            await _say(await _upstream_report(bridge))
            await bridge.tree.wait_stopped()

    run(attrs.evolve(settings, config=attrs.evolve(settings.config, http=http)), options, main)


async def _say(text: str) -> None:
    try:
        await trio.to_thread.run_sync(click.echo, text, abandon_on_cancel=True)
    except OSError:
        return  # whoever started us has read what it wanted


def _greeting(bridge: "Bridge", url: str) -> str:
    command = f"claude mcp add --transport http ruview {url}/mcp"
    http = bridge.settings.config.http
    if http.oauth:
        return (
            f"MCP:          {url}/mcp\nDashboard:    {url}/\n"
            f"OAuth:        clients sign in at {http.public_url or url}/mcp; see `approve --help`"
        )
    if ANONYMOUS in bridge.policy.rules.credentials:
        pass
    elif bridge.settings.bearer_token:
        variable = (
            "RUVIEW_BEARER_TOKEN" if os.getenv("RUVIEW_BEARER_TOKEN") else "RVAGENT_HTTP_TOKEN"
        )
        command += f' --header "Authorization: Bearer ${variable}"'
    else:
        command += ' --header "Authorization: Bearer $(ruview-actors token create claude-code)"'
    return f"MCP:          {url}/mcp\nDashboard:    {url}/\nClaude Code:  {command}"


async def _upstream_report(bridge: "Bridge") -> str:
    cache = bridge.cache
    with trio.move_on_after(_FIRST_LOOK_S):
        while not any(node.heard for node in cache.nodes.values()):  # noqa: ASYNC110
            await trio.sleep(0.1)
    await trio.sleep(0.2)  # for the other nodes of the same frame
    lines = []
    for link in cache.upstreams.values():
        if link.state is LinkState.CONNECTED:
            lines.append(f"{link.kind} {link.address} is connected")
        elif not link.optional:
            cause = link.last_error or "no answer yet"
            lines.append(f"{link.kind} {link.address} is not reached: {cause}")
    heard = [node for node in cache.nodes.values() if node.heard]
    if bridge.settings.demo:
        lines = ["a demo or a replay: nothing here is live"]
    elif heard and all(node.simulator for node in heard):
        lines.append("only RuView's simulator is reporting; `ruview-actors doctor` tells why")
    if heard:
        ids = ", ".join(node.node_id for node in heard[:12])
        lines.append(f"nodes so far: {ids}{', ...' if len(heard) > 12 else ''}")
    else:
        lines.append("no node has reported yet; `ruview-actors doctor` tells why")
    return "Upstream:     " + "\n              ".join(lines)
