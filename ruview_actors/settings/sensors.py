"""The `[sensors.NAME]` tables of config.toml: Home Assistant's entities, each of them a node."""

import re
from collections.abc import Mapping
from enum import StrEnum

import attrs

from ruview_actors.model.nodes import SIMULATOR
from ruview_actors.model.text import quoted


class SensorKind(StrEnum):
    MOTION = "motion"
    OCCUPANCY = "occupancy"  # holds while someone is still
    DOOR = "door"  # to outside
    FALL = "fall"  # a radar's, or a pendant's button


SILENT_ON_PRESENCE = (SensorKind.DOOR, SensorKind.FALL)


def _entity_id(spelled: str) -> str:
    if not re.fullmatch(r"[a-z0-9_]+\.[a-z0-9_]+", entity := spelled.strip().lower()):
        raise ValueError(
            f"{quoted(spelled)} is not an entity's id; write it like binary_sensor.kitchen_motion"
        )
    return entity


@attrs.frozen
class SensorEntry:
    entity: str = attrs.field(converter=_entity_id)
    kind: SensorKind


def check_sensors(sensors: Mapping[str, SensorEntry]) -> None:
    names: dict[str, str] = {}
    for name, sensor in sensors.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) or name == SIMULATOR:
            raise ValueError(
                f"{quoted(name)} cannot name a sensor; "
                "use up to 64 letters, digits, - and _, starting with a letter"
            )
        if (other := names.setdefault(sensor.entity, name)) != name:
            raise ValueError(f"sensors {other} and {name} are both {sensor.entity}; keep one")
