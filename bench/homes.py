"""Two public records of real homes, read as a config.toml and the states of its sensors.

They are not ours to pass on, so they are read from a folder that the caller names.
"""

import gzip
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ruview_actors.household.playback import Change

_ROOM_KINDS = {"Bedroom": "bedroom", "Bathroom": "bathroom"}
_HOMEASSIST_ROOMS = {
    "MotionD_B": "Bedroom",
    "MotionD_Ba": "Bathroom",
    "MotionD_S": "Bathroom",
    "MotionD_T": "Bathroom",
    "MotionD_E": "Entrance",
    "MotionD_K": "Kitchen",
    "MotionD_L": "LivingRoom",
    "ContactS_E": "Entrance",
}
_HOMEASSIST_UNBROKEN = ("2017-05-30", "2017-09-24")
_DOORS = ("OutsideDoor_FrontDoor", "ContactS_E")


class RealHome(NamedTuple):
    """Its times are local with no zone, and are taken as UTC."""

    rooms: dict[str, str]  # by sensor
    changes: list[Change]
    risings: dict[str, float]  # by date, where the record has labels

    def config(self) -> str:
        lines = ['time_zone = "UTC"']
        for name in self.rooms:
            kind = "door" if name in _DOORS else "motion"
            lines += [f"[sensors.{name}]", f'entity = "binary_sensor.{name}"', f'kind = "{kind}"']
        for room in dict.fromkeys(self.rooms.values()):
            nodes = [name for name in self.rooms if self.rooms[name] == room]
            lines += [f"[rooms.{room}]", f"nodes = {nodes}"]
            lines += [f'kind = "{_ROOM_KINDS[room]}"'] if room in _ROOM_KINDS else []
        return "\n".join(lines)


def real_homes(folder: Path) -> Iterator[tuple[str, RealHome]]:
    for path in sorted(folder.glob("casas*/events.txt.gz")):
        yield path.parent.name, _casas(path)
    for path in sorted(folder.glob("homeassist*/dataset.csv.gz")):
        yield path.parent.name, _homeassist(path)


def _casas(path: Path) -> RealHome:
    """The labelled rising is the last label of sleep before noon."""
    home = RealHome({}, [], {})
    for line in _lines(path):
        date, time, area, sensor, state, label = line.split()
        at = _unix(f"{date}T{time}")
        if label == "Sleep" and time < "12":
            home.risings[date] = at
        if not sensor.endswith("Light"):
            home.rooms[f"{area}_{sensor}"] = area
            home.changes.append((at, f"{area}_{sensor}", state in ("ON", "OPEN")))
    home.changes.sort(key=lambda change: change[0])
    return home


def _homeassist(path: Path) -> RealHome:
    home, (first, end) = RealHome(_HOMEASSIST_ROOMS, [], {}), _HOMEASSIST_UNBROKEN
    for line in _lines(path):
        time, sensor, state = line.split(";")
        sensor, _, detail = sensor.partition(".")
        if sensor not in home.rooms or not first <= time < end:
            continue
        if not detail:
            home.changes.append((_unix(time), sensor, state == "1"))
        elif detail == "CommFailure":
            home.changes.append((_unix(time), sensor, None if state == "1" else False))
    home.changes.sort(key=lambda change: change[0])
    return home


def _lines(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def _unix(local: str) -> float:
    return datetime.fromisoformat(local).replace(tzinfo=UTC).timestamp()
