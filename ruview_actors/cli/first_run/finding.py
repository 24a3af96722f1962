"""Looks for RuView, the broker and Home Assistant, and listens to their sensors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

import trio

from ruview_actors.cli.diagnosis.home_assistant import MAX_SNAPSHOT_BYTES, suitable_entities
from ruview_actors.model.errors import ungrouped
from ruview_actors.network.failures import LinkError
from ruview_actors.network.mqtt import open_mqtt
from ruview_actors.network.tcp import is_listening
from ruview_actors.sensing.client import SensingClient
from ruview_actors.sensing.links.home_assistant import open_entities
from ruview_actors.sensing.links.rest import locate
from ruview_actors.sensing.messages import LinkMessage, ReadingMessage
from ruview_actors.sensing.wire.home_assistant import decode_message
from ruview_actors.sensing.wire.values import Malformed
from ruview_actors.settings.config import BrokerEntry
from ruview_actors.settings.endpoints import parse_broker, parse_server
from ruview_actors.settings.home_assistant import HomeAssistant
from ruview_actors.settings.sensors import SensorKind

USUAL_BROKERS = ("mqtt://127.0.0.1:1883",)
USUAL_HOME_ASSISTANTS = ("http://127.0.0.1:8123", "http://homeassistant.local:8123")
_LOG_IN_S = 10


async def find_ruview() -> str | None:
    try:
        return await locate(parse_server("", None, None))
    except LinkError:
        return None


async def first_listening(urls: Sequence[str]) -> str | None:
    for url in urls:
        parts = urlsplit(url)
        if await is_listening(parts.hostname or "", parts.port or 0):
            return url
    return None


async def check_broker(url: str) -> None:
    """Raises LinkError."""
    with trio.move_on_after(_LOG_IN_S):
        async with open_mqtt(parse_broker("", BrokerEntry(url), ""), []):
            return
    raise LinkError("no answer in time")


async def list_entities(entry: HomeAssistant) -> dict[str, SensorKind]:
    """Those that can tell of a person, by their id. Raises LinkError."""
    wanted = {"include": {"domains": ["binary_sensor", "event"]}}
    async with open_entities(entry, wanted, MAX_SNAPSHOT_BYTES) as (snapshot, _):
        return dict(suitable_entities({i: s for i, s in snapshot.added.items() if not s.is_ours}))


async def listen(
    ruview: tuple[str, str | None] | None,
    home_assistant: HomeAssistant | None,
    names: Mapping[str, str],
    seconds: float,
) -> dict[str, float]:
    """Each node that reports, with the share of the time that it senses someone.

    `names` gives the node for each entity. Raises LinkError.
    """
    packets: Counter[str] = Counter()
    sensed: Counter[str] = Counter()
    entities: dict[str, bool] = {}

    async def hear_ruview(url: str, token: str | None) -> None:
        async with SensingClient(url, token=token) as client:
            async for message in client:
                if isinstance(message, LinkMessage) and message.reason:
                    raise LinkError(message.reason)
                if isinstance(message, ReadingMessage) and not message.simulated:
                    packets[message.node_id] += 1
                    sensed[message.node_id] += bool(message.present)

    async def hear_entities(entry: HomeAssistant) -> None:
        async with open_entities(entry, {"entity_ids": list(names)}) as (snapshot, messages):
            entities.update((names[i], s.state == "on") for i, s in snapshot.added.items())
            async for message in messages:
                try:
                    update = decode_message(message).event
                except Malformed:
                    continue
                for entity, change in update.changed.items() if update else ():
                    # One that goes off meanwhile was only holding on to the room just left.
                    if entity in names and change.new.state:
                        entities[names[entity]] = change.new.state == "on"

    with ungrouped(), trio.move_on_after(seconds):
        async with trio.open_nursery() as nursery:
            if ruview:
                nursery.start_soon(hear_ruview, *ruview)
            if home_assistant and names:
                nursery.start_soon(hear_entities, home_assistant)
    shares = {node_id: sensed[node_id] / count for node_id, count in packets.items()}
    return shares | {name: float(on) for name, on in entities.items()}
