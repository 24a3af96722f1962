"""The format of config.toml."""

import re
import tomllib
from codecs import BOM_UTF8
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import attrs
from msgspec import Meta

from ruview_actors.model.errors import SetupError
from ruview_actors.model.structuring import OMITTED, structure, written
from ruview_actors.model.text import folded, quoted, trimmed
from ruview_actors.settings.addresses import web_address
from ruview_actors.settings.care import MAX_RULES, InactivitySettings, Rule
from ruview_actors.settings.home_assistant import HomeAssistant
from ruview_actors.settings.recording import AlertRule, HistorySettings
from ruview_actors.settings.sensors import SensorEntry, check_sensors
from ruview_actors.settings.thresholds import Thresholds

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20
_MEANINGFUL_KINDS = ("bedroom", "bathroom")
# Finds that setting also in a file that cannot be read as a whole.
DATABASE_LINE = re.compile(
    rb"""(?im)^(?:\xef\xbb\xbf)?[ \t"']*database_url[ \t"']*=(?: *("{3}|'{3})[\s\S]*?\1)?.*\n?"""
)
_COMMENTED_URL = re.compile(rb"(?im)^[ \t]*#.*postgres[\w+]*://.*\n?")

Count = Annotated[int, Meta(ge=1, le=10**9)]
Positive = Annotated[float, Meta(ge=0.001, le=1e9)]
Name = Annotated[str, Meta(min_length=1, max_length=80)]


def _room_kind(spelled: str | None) -> str | None:
    """Any word will do, but a slip in one that has a meaning would turn off its primitive."""
    if spelled is None or (kind := folded(spelled)) in _MEANINGFUL_KINDS:
        return spelled and folded(spelled)
    if near := get_close_matches(kind, _MEANINGFUL_KINDS, n=1, cutoff=0.8):
        raise ValueError(f"kind is {quoted(spelled)}; did you mean '{near[0]}'?")
    return kind


def _stripped(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(text.strip() for text in texts)


def _public_url(spelled: str | None) -> str | None:
    if spelled is None:
        return None
    url = spelled.strip().rstrip("/").removesuffix("/mcp")
    web_address(url)
    if "?" in url or "#" in url:
        raise ValueError("write it like https://home.example.net, with no ? or #")
    return url


@attrs.frozen
class ServerEntry:
    url: str
    token: str | None = attrs.field(default=None, repr=False)


@attrs.frozen
class BrokerEntry:
    url: str = attrs.field(repr=False)
    tls: bool = False
    ca_file: str | None = None
    prefix: str = "homeassistant"
    server: str | None = None


@attrs.frozen
class NodeEntry:
    name: Name


@attrs.frozen
class RoomEntry:
    nodes: tuple[Name, ...]
    kind: str | None = attrs.field(default=None, converter=_room_kind)


@attrs.frozen
class Http:
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 3100
    allowed_origins: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    tls_cert: str | None = None
    tls_key: str | None = None
    legacy_sse: bool = False
    oauth: bool = False
    public_url: str | None = attrs.field(default=None, converter=_public_url)


@attrs.frozen
class Limits:
    rate: Positive = 2000
    session_ttl_s: Positive = 1800
    sessions: Count = 10_000
    sessions_per_agent: Count = 8_000
    streams: Count = 4_096
    streams_per_agent: Count = 2_048
    subscriptions: Count = 10_000
    subscriptions_per_agent: Count = 2_048
    connections: Count = 16_384


@attrs.frozen
class AuditSettings:
    retention_days: Positive = 30
    max_mb: Annotated[float, Meta(ge=0.1, le=1e6)] = 64


@attrs.frozen
class HeartbeatSettings:
    url: str | None = attrs.field(default=None, repr=False, converter=trimmed)
    every_s: Annotated[float, Meta(ge=0.1, le=86_400)] = 60

    def __attrs_post_init__(self) -> None:
        if self.url:
            web_address(self.url)


@attrs.frozen
class Callbacks:
    allowed: tuple[str, ...] = attrs.field(default=(), converter=_stripped)
    secret: str | None = attrs.field(default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.allowed and not self.secret:
            raise ValueError("callbacks are signed, so set secret to a long random text")
        for prefix in self.allowed:
            web_address(prefix)


@attrs.frozen
class VectorSettings:
    path: str | None = None
    capacity: Count = 100_000


@attrs.frozen
class PluginSettings:
    modules: Annotated[tuple[str, ...], Meta(max_length=64)] = attrs.field(
        default=(), converter=_stripped
    )


@attrs.frozen
class Config:
    version: Count = FORMAT_VERSION
    time_zone: str | None = None
    database_url: str | None = attrs.field(default=None, repr=False, converter=trimmed)
    upstream: ServerEntry | None = None
    mqtt: BrokerEntry | None = None
    servers: dict[str, ServerEntry] = attrs.Factory(dict)
    brokers: dict[str, BrokerEntry] = attrs.Factory(dict)
    nodes: dict[Name, NodeEntry] = attrs.Factory(dict)
    home_assistant: HomeAssistant = attrs.Factory(HomeAssistant)
    sensors: dict[str, SensorEntry] = attrs.Factory(dict)
    rooms: dict[Name, RoomEntry] = attrs.Factory(dict)
    primitives: Thresholds = attrs.Factory(Thresholds)
    history: HistorySettings = attrs.Factory(HistorySettings)
    inactivity: InactivitySettings = attrs.Factory(InactivitySettings)
    rules: Annotated[tuple[Rule, ...], Meta(max_length=MAX_RULES)] = ()
    alerts: tuple[AlertRule, ...] = ()
    heartbeat: HeartbeatSettings = attrs.Factory(HeartbeatSettings)
    http: Http = Http()
    limits: Limits = Limits()
    audit: AuditSettings = AuditSettings()
    callbacks: Callbacks = Callbacks()
    vectors: VectorSettings = VectorSettings()
    plugins: PluginSettings = PluginSettings()

    def __attrs_post_init__(self) -> None:
        check_sensors(self.sensors)
        self.home_assistant.check(self.sensors)
        for name in (*self.servers, *self.brokers):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,31}", name):
                raise ValueError(
                    f"{quoted(name)} cannot name a server or broker; "
                    "use up to 32 letters, digits, - and _, starting with a letter"
                )


def parse_config(content: bytes) -> Config:
    """Raises ValueError, naming the line or the setting."""
    if len(content) > MAX_FILE_BYTES:
        raise ValueError("the file is over the limit of 1 MiB")
    try:
        data = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ValueError("values are nested too deeply") from None
    check_version(data, FORMAT_VERSION)
    return structure(data, Config)


def with_database_of(other: bytes, content: bytes) -> bytes:
    """The text of a config.toml, with the other's `database_url` in place of any that it names."""
    rest = _COMMENTED_URL.sub(b"", DATABASE_LINE.sub(b"", content))
    line = DATABASE_LINE.search(other)
    return line[0].rstrip() + b"\n" + rest.removeprefix(BOM_UTF8) if line else rest


def check_version(data: dict[str, object], supported: int) -> None:
    """Comes before the other checks, which a newer format would fail for the wrong reason."""
    for found in written(data, "version"):
        if found not in OMITTED and (number := structure(found, int)) > supported:
            raise ValueError(
                f"its format {number} is newer than this release; upgrade ruview-actors"
            )


def read_config(path: Path) -> bytes:
    """Empty if there is no such file. Raises SetupError."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise SetupError(f"{path}: {error}") from None
