"""Fills in a draft: each answer comes from its flag, else from the owner, else from its default."""

import re
import secrets
from collections.abc import Callable, Iterable
from typing import TypeVar

import attrs
import click
import trio

from ruview_actors.access.document import agent_name
from ruview_actors.cli.first_run import finding
from ruview_actors.cli.first_run.draft import Draft
from ruview_actors.cli.token import check_holder
from ruview_actors.model.errors import SetupError
from ruview_actors.model.nodes import natural_order
from ruview_actors.model.text import folded, printable, quoted
from ruview_actors.network.failures import LinkError
from ruview_actors.settings.addresses import web_address
from ruview_actors.settings.config import BrokerEntry, Http
from ruview_actors.settings.endpoints import parse_broker, parse_server, parse_token
from ruview_actors.settings.home_assistant import HomeAssistant
from ruview_actors.settings.resolved import zone_named
from ruview_actors.settings.sensors import SILENT_ON_PRESENCE, SensorEntry, SensorKind

T = TypeVar("T")

OFF = "off"
_NTFY_SERVER = "https://ntfy.sh"
_CLEARLY_SENSED = 0.8  # of the share of the node that sensed the walker most


@attrs.frozen(kw_only=True)
class Flags:
    ruview: str | None
    ruview_token: str | None
    mqtt: str | None
    home_assistant: str | None
    home_assistant_token: str | None
    sensors: tuple[str, ...]
    rooms: tuple[str, ...]
    walk: bool | None
    listen_s: float
    rules: tuple[str, ...]
    time_zone: str | None
    ntfy: str | None
    public_url: str | None
    dashboard: str | None
    drill: bool | None
    force: bool
    yes: bool


class Interview:
    def __init__(self, flags: Flags) -> None:
        self.flags, self.draft = flags, Draft()
        self._nodes: list[str] = []  # RuView's, that were heard
        self._offered: dict[str, SensorEntry] = {}  # Home Assistant's, by the name each would get

    def confirm(self, question: str, given: bool | None = None, *, default: bool = True) -> bool:
        if given is not None:
            return given
        return default if self.flags.yes else click.confirm(question, default=default)

    def ask(
        self, question: str, given: str | None, default: str, read: Callable[[str], T], **how: bool
    ) -> T | None:
        """None for `off`. A typed answer that `read` refuses is asked for again."""
        while True:
            typed = given is None and not self.flags.yes
            text = default if given is None else given
            if typed:
                text = click.prompt(question, default=default, show_default=bool(default), **how)  # type: ignore[call-overload]
            try:
                return None if text.strip().lower() in (OFF, "") else read(text.strip())
            except (ValueError, SetupError) as error:
                if not typed:
                    raise SetupError(f"{question.partition(' (')[0]}: {error}") from None
                click.echo(f"  {printable(str(error))}")

    def ruview(self) -> None:
        flags, draft = self.flags, self.draft
        found = flags.ruview or trio.run(finding.find_ruview)
        if not flags.ruview:
            click.echo(f"Found RuView at {found}." if found else "RuView is not on this machine.")
        draft.ruview = self.ask(
            "RuView's address (or off)",
            flags.ruview,
            found or OFF,
            lambda url: parse_server("", url, None).urls[0],
        )
        draft.ruview_token = self.ask("RuView's token", flags.ruview_token or "", "", parse_token)
        while draft.ruview:
            try:
                self._nodes = sorted(self._listen(()), key=natural_order)
            except LinkError as error:
                click.echo(f"  RuView cannot be heard: {error}.")
                if "refused the token" in str(error) and (
                    token := self.ask("RuView's token", None, "", parse_token, hide_input=True)
                ):
                    draft.ruview_token = token
                    continue
            else:
                click.echo(f"  Its sensors that report: {', '.join(self._nodes) or 'none yet'}.")
            return

    def broker(self) -> None:
        found = self.flags.mqtt or trio.run(finding.first_listening, finding.USUAL_BROKERS)
        if not found:
            click.echo("There is no MQTT broker on this machine. It is optional.")

        def read(url: str) -> str:
            parse_broker("", BrokerEntry(url), "")
            return url

        question = "The MQTT broker's address (mqtt://user:password@host, or off)"
        self.draft.broker = self.ask(question, self.flags.mqtt, found or OFF, read)
        if self.draft.broker:
            try:
                trio.run(finding.check_broker, self.draft.broker)
                click.echo("  The broker lets us in.")
            except LinkError as error:
                click.echo(f"  The broker cannot be used yet: {error}.")

    def home_assistant(self) -> None:
        flags, draft = self.flags, self.draft
        given = flags.home_assistant
        found = given or trio.run(finding.first_listening, finding.USUAL_HOME_ASSISTANTS)
        if flags.yes and not flags.home_assistant_token and not given:
            found = None
        url = self.ask(
            "Home Assistant's address (or off)",
            given,
            found or OFF,
            lambda u: HomeAssistant(u, "-").url,
        )

        def log_in(token: str) -> dict[str, SensorKind]:
            entry = HomeAssistant(url, parse_token(token))
            try:
                entities = trio.run(finding.list_entities, entry)
            except LinkError as error:
                raise ValueError(str(error)) from None
            draft.home_assistant = entry
            return entities

        question = "Home Assistant's token (a long-lived one, from your profile there)"
        entities = url and self.ask(
            question, flags.home_assistant_token, "", log_in, hide_input=True
        )
        if ((url and given) or flags.sensors) and not draft.home_assistant:
            raise SetupError("give both --home-assistant and --home-assistant-token.")
        for entity, kind in (entities or {}).items():
            self._offered[_name_of(entity)] = SensorEntry(entity, kind)
        for spelled in flags.sensors:
            if chosen := self.ask("--sensor", spelled, "", _sensor):
                draft.sensors[_name_of(chosen.entity)] = chosen
        for name, sensor in self._offered.items() if not flags.sensors else ():
            if sensor.kind in SILENT_ON_PRESENCE:
                is_door = sensor.kind is SensorKind.DOOR
                what = "a door to outside" if is_door else "a fall sensor"
                if self.confirm(f"Is {sensor.entity} {what}?", default=not is_door):
                    draft.sensors[name] = sensor
        self._offered |= draft.sensors

    def rooms(self) -> None:
        for spelled in self.flags.rooms:
            room, _, nodes = spelled.rpartition("=")
            if not room.strip() or not nodes.strip():
                raise SetupError(f"--room {quoted(spelled)}: write it like Kitchen=1,2")
            self._add_room(room, self.ask("--room", nodes, "", self._read_nodes) or [])
        if self.flags.rooms or self.flags.yes or not self._unplaced():
            return
        walk = self.confirm("Find each room's sensors by walking into it?", self.flags.walk)
        while (free := self._unplaced()) and (
            name := self.ask("A room's name (Enter when done)", None, "", _room_name)
        ):
            guess = self._walk(name, free) if walk else []
            click.echo(f"  Not yet in a room: {', '.join(free)}")
            question = f"  The sensors in {name}"
            self._add_room(name, self.ask(question, None, ", ".join(guess), self._read_nodes) or [])

    def rules(self) -> None:
        usual, given = list(self.draft.usual_rules()), self.flags.rules
        if lacking := set(given) - {rule.key for rule in usual} - {"none"}:
            raise SetupError(f"--rule {min(lacking)}: this home has no room or sensor for it.")
        for rule in usual:
            question = f"Raise an alarm when {rule.question}?"
            if self.confirm(question, rule.key in given if given else None):
                self.draft.rules.append(rule)

    def time_zone(self) -> None:
        import tzlocal

        try:
            local = tzlocal.get_localzone_name() or "UTC"
        except (KeyError, ValueError):
            local = "UTC"
        zone = self.ask("Time zone", self.flags.time_zone, local, zone_named)
        self.draft.time_zone = str(zone or "UTC")

    def ntfy(self) -> None:
        def read(url: str) -> str:
            _, path = web_address(url)
            return url if path.strip("/") else f"{url.rstrip('/')}/ruview-{secrets.token_hex(16)}"

        # Alerts leave the home only at the owner's word.
        default = OFF if self.flags.yes else _NTFY_SERVER
        question = "The ntfy server that carries alerts to your phone (or off)"
        self.draft.ntfy = self.ask(question, self.flags.ntfy, default, read)

    def dashboard(self) -> str | None:
        """The agent who gets a sign-in."""

        def read(name: str) -> str:
            check_holder(agent := agent_name(name))
            return agent

        self.draft.public_url = self.ask(
            "Where phones reach this machine (like https://home.example.net, or off)",
            self.flags.public_url,
            OFF,
            lambda url: Http(public_url=url).public_url,
        )
        question = "Who gets a dashboard sign-in (a name, or off)"
        return self.ask(question, self.flags.dashboard, "dashboard", read)

    def _listen(self, names: Iterable[str]) -> dict[str, float]:
        draft = self.draft
        ruview = (draft.ruview, draft.ruview_token) if draft.ruview else None
        entities = {self._offered[name].entity: name for name in names if name in self._offered}
        return trio.run(finding.listen, ruview, draft.home_assistant, entities, self.flags.listen_s)

    def _walk(self, room: str, free: list[str]) -> list[str]:
        question = f"  Walk into {room}, press Enter, and keep moving for {self.flags.listen_s:g} s"
        click.prompt(question, default="", show_default=False)
        try:
            shares = {name: share for name, share in self._listen(free).items() if name in free}
        except LinkError as error:
            click.echo(f"  The sensors cannot be heard: {error}.")
            return []
        most = max(shares.values(), default=0)
        guess = [name for name in free if most and shares.get(name, 0) >= _CLEARLY_SENSED * most]
        click.echo(f"  You were sensed by: {', '.join(guess) or 'no sensor'}")
        return guess

    def _unplaced(self) -> list[str]:
        placed = {node for nodes in self.draft.rooms.values() for node in nodes}
        indoors = [
            name
            for name, sensor in self._offered.items()
            if sensor.kind not in SILENT_ON_PRESENCE
            or (sensor.kind is SensorKind.FALL and name in self.draft.sensors)
        ]
        return [name for name in (*self._nodes, *indoors) if name not in placed]

    def _read_nodes(self, text: str) -> list[str]:
        known = {folded(name): name for name in self._offered}
        known |= {sensor.entity: name for name, sensor in self._offered.items()}
        placed = {node: room for room, nodes in self.draft.rooms.items() for node in nodes}
        nodes = []
        for word in filter(None, re.split(r"[\s,;]+", text)):
            # One of RuView's may be unplugged for now, so any number will do.
            node = str(int(word)) if word.isdecimal() else known.get(folded(word))
            if node is None:
                raise ValueError(
                    f"there is no sensor {quoted(word)}; choose from {self._choices()}"
                )
            if node in placed:
                raise ValueError(f"sensor {node} is already in {placed[node]}")
            nodes.append(node)
        return list(dict.fromkeys(nodes))

    def _choices(self) -> str:
        return ", ".join(self._unplaced()) or "RuView's numbers"

    def _add_room(self, name: str, nodes: list[str]) -> None:
        rooms, name = self.draft.rooms, self.ask("--room", name, "", _room_name) or name
        if nodes:
            name = next((room for room in rooms if folded(room) == folded(name)), name)
            rooms.setdefault(name, []).extend(nodes)
            self.draft.sensors |= {n: self._offered[n] for n in nodes if n in self._offered}


def _room_name(spelled: str) -> str:
    name = " ".join(spelled.split())
    if len(name) > 80 or not name.isprintable():
        raise ValueError("a room's name is plain text of up to 80 letters")
    return name


def _name_of(entity: str) -> str:
    name = entity.partition(".")[2]
    return (name if name[:1].isalpha() else f"sensor_{name}")[:64]


def _sensor(spelled: str) -> SensorEntry:
    entity, _, kind = spelled.partition("=")
    if kind.strip().lower() not in tuple(SensorKind):
        raise ValueError(f"write it as ENTITY=KIND, with a kind of: {', '.join(SensorKind)}")
    return SensorEntry(entity, SensorKind(kind.strip().lower()))
