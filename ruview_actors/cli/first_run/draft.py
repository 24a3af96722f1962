"""The owner's answers, and the commented config.toml that they make."""

import json
import re
from collections.abc import Iterator, Mapping

import attrs

from ruview_actors.settings.config import FORMAT_VERSION
from ruview_actors.settings.home_assistant import HomeAssistant
from ruview_actors.settings.sensors import SensorEntry, SensorKind

_ROOM_KINDS = {"bathroom": r"bath|toilet|\bwc\b|\bloo\b|shower|en.?suite", "bedroom": r"\bbed"}


@attrs.frozen
class UsualRule:
    key: str  # its name for --rule
    question: str
    table: Mapping[str, str]


@attrs.define
class Draft:
    time_zone: str = "UTC"
    ruview: str | None = None
    ruview_token: str | None = None
    broker: str | None = None
    home_assistant: HomeAssistant | None = None
    sensors: dict[str, SensorEntry] = attrs.Factory(dict)
    rooms: dict[str, list[str]] = attrs.Factory(dict)
    rules: list[UsualRule] = attrs.Factory(list)
    ntfy: str | None = None
    public_url: str | None = None

    def usual_rules(self) -> Iterator[UsualRule]:
        """Those that this home's rooms and sensors allow."""
        for room in self.rooms:
            if kind_of(room) == "bathroom":
                table = {
                    "name": f"Long in {room}"[:80],
                    "when": "stays",
                    "room": room,
                    "for": "45m",
                }
                yield UsualRule("bathroom", f"someone stays in {room} for 45 minutes", table)
        if kitchen := next((room for room in self.rooms if "kitchen" in room.lower()), None):
            table = {"name": "Not up", "when": "unseen", "room": kitchen, "between": "05:00-11:00"}
            yield UsualRule("not-up", f"nobody has been in {kitchen} by 11:00", table)
        for name, sensor in self.sensors.items():
            if sensor.kind is SensorKind.DOOR:
                title = f"{name} opened at night"[:80]
                table = {"name": title, "when": "opens", "sensor": name, "between": "23:00-05:00"}
                yield UsualRule("night-door", f"{name} opens between 23:00 and 05:00", table)

    def text(self) -> str:
        return "\n".join(self._sections())

    def _sections(self) -> Iterator[str]:
        yield _table(
            "Written by `ruview-actors init`. After an edit, run `ruview-actors doctor`.",
            None,
            {"version": FORMAT_VERSION, "time_zone": self.time_zone},
        )
        if self.ruview:
            values = {"url": self.ruview, "token": self.ruview_token}
            yield _table("RuView's sensing server.", "[upstream]", values)
        if self.broker:
            yield _table(
                "The MQTT broker that RuView publishes to.", "[mqtt]", {"url": self.broker}
            )
        if entry := self.home_assistant:
            values = {"url": entry.url, "token": entry.token}
            yield _table("Where the sensors below come from.", "[home_assistant]", values)
        comment = "A kind is motion, occupancy, door (to outside) or fall."
        for name, sensor in self.sensors.items():
            yield _table(comment, f"[sensors.{_value(name)}]", attrs.asdict(sensor))
            comment = ""
        comment = "Each room's sensors. The kinds bedroom and bathroom tell the night's story."
        for room, nodes in self.rooms.items():
            yield _table(
                comment, f"[rooms.{_value(room)}]", {"nodes": nodes, "kind": kind_of(room)}
            )
            comment = ""
        yield "# A fall, and no sign of life for too long, raise an alarm with no rule.\n"
        for rule in self.rules:
            yield _table(f"An alarm when {rule.question}.", "[[rules]]", rule.table)
        if self.ntfy:
            comment = "Who is told. Keep the address secret: whoever has it can read the alerts."
            yield _table(comment, "[[alerts]]", {"ntfy": self.ntfy, "quiet": "22:00-07:00"})
        else:
            yield '# Nobody is told of an alarm until you add:\n# [[alerts]]\n# ntfy = "https://…"\n'
        if self.public_url:
            # HTTPS ends at a proxy on this machine, so only plain HTTP needs the network.
            host = "0.0.0.0" if self.public_url.startswith("http://") else None
            values = {"public_url": self.public_url, "host": host}
            yield _table("Where phones reach the dashboard, and acknowledge.", "[http]", values)


def kind_of(room: str) -> str | None:
    return next((kind for kind, signs in _ROOM_KINDS.items() if re.search(signs, room, re.I)), None)


def _table(comment: str, header: str | None, values: Mapping[str, object]) -> str:
    lines = [comment and f"# {comment}", header]
    lines += [f"{key} = {_value(value)}" for key, value in values.items() if value is not None]
    return "".join(f"{line}\n" for line in lines if line)


def _value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
