"""Runs every check, and judges the nodes by what all links heard together."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

import trio

from ruview_actors.cli.diagnosis.access import check_access
from ruview_actors.cli.diagnosis.broker import check_broker
from ruview_actors.cli.diagnosis.files import check_files
from ruview_actors.cli.diagnosis.findings import Finding, LinkCheck, listed
from ruview_actors.cli.diagnosis.server import check_server
from ruview_actors.cli.diagnosis.stream import NODE_FIX
from ruview_actors.model.nodes import NodeId
from ruview_actors.settings.resolved import Settings


async def diagnose(settings: Settings, seconds: float, other_ports: Sequence[int]) -> list[Finding]:
    """Listens for `seconds`. A server that fails is looked for on its host's `other_ports`."""
    checks: list[Callable[[], Awaitable[LinkCheck]]] = [
        *(partial(check_server, server, seconds, other_ports) for server in settings.servers),
        *(partial(check_broker, broker, seconds) for broker in settings.brokers),
    ]
    results: dict[int, LinkCheck] = {}

    async def listen(index: int) -> None:
        results[index] = await checks[index]()

    async with trio.open_nursery() as nursery:
        for index in range(len(checks)):
            nursery.start_soon(listen, index)
        local = await trio.to_thread.run_sync(
            lambda: [*check_access(settings), *check_files(settings)], abandon_on_cancel=True
        )
    heard = [results[index] for index in range(len(checks))]
    links = [finding for link in heard for finding in link.findings]
    return [*links, *_check_nodes(settings, heard, links), *local]


def _check_nodes(
    settings: Settings, heard: Sequence[LinkCheck], links: Sequence[Finding]
) -> Iterator[Finding]:
    # On MQTT, the simulator's data looks like a real node's.
    simulating = {link.server for link in heard if link.simulating and not link.live}
    live = {i for h in heard if h.server not in simulating for i in h.ids(h.live)}
    unreached = {h.server for h in heard} - {h.server for h in heard if h.reached}
    layout = settings.layout
    configured = {
        node_id
        for node_id in layout.node_ids
        # A pseudonym cannot be told from its source's name, and silence is normal for BFLD.
        if not NodeId.parse(node_id).local.startswith("bfld-")
        and NodeId.parse(node_id).server not in unreached
    }
    if missing := configured - live:
        message = f"config.toml names {listed(missing)}, from which nothing came"
        fix = f"Check the id, which is the number that the node was provisioned with. {NODE_FIX}"
        yield Finding("problem", "node_never_heard", "nodes", message, fix)
    elif configured:
        yield Finding("ok", "nodes_heard", "nodes", "every node in config.toml is reporting")
    elif not live and all(finding.status != "problem" for finding in links):
        fix = "Set RUVIEW_SENSING_SERVER_URL to RuView's address."
        yield Finding("problem", "no_source", "nodes", "no server or broker carries a node", fix)
