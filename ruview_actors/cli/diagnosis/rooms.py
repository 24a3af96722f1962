"""What can be told in each room, by what the household remembers and what was just heard."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from ruview_actors.cli.diagnosis.findings import Finding
from ruview_actors.history.store import Store
from ruview_actors.household.machine import Machine
from ruview_actors.household.memory import Saved
from ruview_actors.household.snapshot import Ability, abilities
from ruview_actors.model.events import Fault
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.sql import is_absent

_NO_FALLS = (
    "no room has shown that it can flag a fall, which RuView's default firmware cannot; "
    'add a radar or a pendant as [sensors.NAME] with kind = "fall"'
)


def read_saved(settings: Settings) -> Saved:
    """Blocks."""
    if is_absent(settings.home.history):
        return {}
    with closing(Store(settings)) as store:
        return store.recollection().saved


def check_rooms(
    settings: Settings, saved: Saved, heard: Mapping[str, set[Ability]]
) -> Iterator[Finding]:
    """`heard` is what each live node's packets showed."""
    snapshot = Machine(settings, time.time(), saved).snapshot
    anywhere: set[Ability] = set()
    for room in (rooms := settings.layout.rooms_of({*snapshot.nodes, *heard})):
        nodes = [snapshot.nodes[node_id] for node_id in room.nodes if node_id in snapshot.nodes]
        can = set(abilities(nodes)).union(*(heard.get(node_id, ()) for node_id in room.nodes))
        anywhere |= can
        told = ", ".join(each for each in Ability if each in can) or "nothing yet"
        untold = ", ".join(each for each in Ability if each not in can)
        message = f"{room.name}: can tell {told}" + f"; not {untold}" * bool(can and untold)
        yield Finding("ok", "room_abilities", "rooms", message)
        for node in nodes:
            if node.fault is Fault.NEVER_QUIET:
                message = (
                    f"{room.name}: node {node.node_id} was never quiet for a whole day and night, "
                    "so it counts as no sign of life"
                )
                fix = (
                    "Move it away from fans, curtains and pets. Restart a RuView node while the "
                    "room is empty: it calibrates in its first minute."
                )
                yield Finding("warning", "never_quiet", "rooms", message, fix)
    if rooms and Ability.FALLS not in anywhere:
        yield Finding("ok", "no_falls", "rooms", _NO_FALLS)
