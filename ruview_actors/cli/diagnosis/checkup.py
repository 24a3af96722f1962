"""Runs every check, and judges the nodes by what all links heard together."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

import trio

from ruview_actors.cli.diagnosis.access import check_access
from ruview_actors.cli.diagnosis.broker import check_broker
from ruview_actors.cli.diagnosis.files import check_files
from ruview_actors.cli.diagnosis.findings import Finding, LinkCheck
from ruview_actors.cli.diagnosis.home_assistant import check_home_assistant
from ruview_actors.cli.diagnosis.replicas import check_replicas
from ruview_actors.cli.diagnosis.rooms import check_rooms, read_saved
from ruview_actors.cli.diagnosis.server import check_server
from ruview_actors.cli.diagnosis.stream import NODE_FIX
from ruview_actors.household.snapshot import Ability
from ruview_actors.model.nodes import NodeId, named_nodes
from ruview_actors.settings.resolved import Settings

_DEFAULT_ID = "1"  # the firmware's


async def diagnose(settings: Settings, seconds: float, other_ports: Sequence[int]) -> list[Finding]:
    """Listens for `seconds`. A server that fails is looked for on its host's `other_ports`."""
    checks: list[Callable[[], Awaitable[LinkCheck]]] = [
        *(partial(check_server, server, seconds, other_ports) for server in settings.servers),
        *(
            partial(
                check_broker, broker, seconds, published_to=broker == settings.publishing_broker
            )
            for broker in settings.brokers
        ),
    ]
    if settings.config.sensors or settings.config.home_assistant.url:
        checks.append(partial(check_home_assistant, settings.config))
    results: dict[int, LinkCheck] = {}

    async def listen(index: int) -> None:
        results[index] = await checks[index]()

    async with trio.open_nursery() as nursery:
        for index in range(len(checks)):
            nursery.start_soon(listen, index)
        local = await trio.to_thread.run_sync(
            lambda: [*check_access(settings), *check_files(settings), *check_replicas(settings)],
            abandon_on_cancel=True,
        )
    heard = [results[index] for index in range(len(checks))]
    links = [finding for link in heard for finding in link.findings]
    # Opening a history that is older or damaged would change it.
    is_usable = any(finding.code in ("recording", "not_recording") for finding in local)
    saved = await trio.to_thread.run_sync(read_saved, settings) if is_usable else {}
    shown: dict[str, set[Ability]] = {}
    for link in _real(heard):
        for node, abilities in link.abilities.items():
            shown.setdefault(link.id_of(node), set()).update(abilities)
    rooms = check_rooms(settings, saved, shown)
    return [*links, *_check_nodes(settings, heard, links), *rooms, *local]


def _real(heard: Sequence[LinkCheck]) -> list[LinkCheck]:
    """On MQTT, the simulator's data looks like a real node's."""
    simulating = {link.server for link in heard if link.simulating and not link.live}
    return [link for link in heard if link.server not in simulating]


def _check_nodes(
    settings: Settings, heard: Sequence[LinkCheck], links: Sequence[Finding]
) -> Iterator[Finding]:
    live = {node_id for link in _real(heard) for node_id in link.ids(link.live)}
    unreached = {h.server for h in heard} - {h.server for h in heard if h.reached}
    layout = settings.layout
    configured = {
        node_id
        for node_id in layout.node_ids
        # A pseudonym cannot be told from its source's name, and silence is normal for BFLD.
        if not NodeId.parse(node_id).is_pseudonym
        and NodeId.parse(node_id).server not in unreached
        and node_id not in layout.kinds  # each has had its own check
    }
    if missing := configured - live:
        message = f"config.toml names {named_nodes(missing)}, from which nothing came"
        fix = f"Check the id, which is the number that the node was provisioned with. {NODE_FIX}"
        if {str(NodeId(NodeId.parse(each).server, _DEFAULT_ID)) for each in missing} & live:
            fix = (
                f"The boards may share an id: each is node {_DEFAULT_ID} until it is provisioned "
                f"with a --node-id of its own. {NODE_FIX}"
            )
        yield Finding("problem", "node_never_heard", "nodes", message, fix)
    elif configured:
        yield Finding("ok", "nodes_heard", "nodes", "every node in config.toml is reporting")
    elif not live and all(finding.status != "problem" for finding in links):
        fix = "Set RUVIEW_SENSING_SERVER_URL to RuView's address."
        yield Finding("problem", "no_source", "nodes", "no server or broker carries a node", fix)
