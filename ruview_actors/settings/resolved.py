"""Merges the environment over config.toml into the settings that the program runs on."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, tzinfo
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import attrs

from ruview_actors.model.database_url import DatabaseUrl
from ruview_actors.model.errors import SetupError
from ruview_actors.model.structuring import structure
from ruview_actors.model.text import comma_list, quoted
from ruview_actors.settings.addresses import host_and_port
from ruview_actors.settings.config import BrokerEntry, Config, parse_config, read_config
from ruview_actors.settings.endpoints import Broker, Server, parse_broker, parse_server, parse_token
from ruview_actors.settings.home import Home, user_path
from ruview_actors.settings.layout import Layout

logger = logging.getLogger(__name__)

_HTTP_VARIABLES = {
    "RVAGENT_HTTP_HOST": "host",
    "RVAGENT_HTTP_PORT": "port",
    "RUVIEW_ALLOWED_ORIGINS": "allowed_origins",
    "RUVIEW_ALLOWED_HOSTS": "allowed_hosts",
}
_LIMIT_VARIABLES = {"RUVIEW_RATE_LIMIT": "rate", "RUVIEW_SESSION_TTL_S": "session_ttl_s"}


@attrs.frozen
class Settings:
    home: Home
    config: Config  # with the environment already applied to `http` and `limits`
    layout: Layout
    servers: tuple[Server, ...] = ()
    brokers: tuple[Broker, ...] = ()
    bearer_token: str | None = attrs.field(default=None, repr=False)
    vector_file: Path | None = None
    tools: tuple[str, ...] = ()  # globs from --tools; none means all
    demo: bool = False  # every answer is marked simulated
    config_content: bytes | None = attrs.field(default=None, repr=False)  # None: from no file

    def adopt(self, newer: "Settings") -> None:
        """Take up an edit of config.toml, for every part that holds these settings at once."""
        object.__setattr__(self, "config", newer.config)
        object.__setattr__(self, "layout", newer.layout)

    @property
    def publishing_broker(self) -> Broker | None:
        """Where our entities go, if they are published."""
        entry = self.config.home_assistant
        if not entry.publish:
            return None
        for broker in self.brokers:
            if broker.name == entry.broker or (len(self.brokers) == 1 and not entry.broker):
                return broker
        raise ValueError(
            "[home_assistant] publish needs a broker: set url in [mqtt], "
            "or set broker to the name of one of [brokers]"
        )

    @cached_property
    def time_zone(self) -> tzinfo:
        """Blocks on first use."""
        if self.config.time_zone is None:
            import tzlocal

            try:
                return tzlocal.get_localzone()
            except (KeyError, ValueError) as error:  # a broken zone must not lose a fall
                logger.warning("showing times in UTC; set time_zone in config.toml (%s)", error)
                return UTC
        return zone_named(self.config.time_zone.strip())


def zone_named(spelled: str) -> tzinfo:
    """Whatever its letter case. Blocks. Raises ValueError."""
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(spelled)
    except (KeyError, ValueError, OSError):
        for name in available_timezones():
            if name.casefold() == spelled.casefold():
                return ZoneInfo(name)
    raise ValueError(f"unknown time_zone {quoted(spelled)}; write it like Europe/Lisbon")


def load_settings(environ: Mapping[str, str], content: bytes | None = None) -> Settings:
    """`content` stands in for config.toml. Raises SetupError, naming the variable or file."""
    env = {name: value.strip() for name, value in environ.items() if value.strip()}
    home = Home.locate(env)
    content = read_config(home.config_file) if content is None else content
    with _blame(str(home.config_file)):
        config = parse_config(content)
    home = with_database(home, env, config.database_url)
    if certificates := env.get("SSL_CERT_FILE"):
        _check_certificates(certificates)
    config = attrs.evolve(
        config,
        http=_override(config.http, _HTTP_VARIABLES, env),
        limits=_override(config.limits, _LIMIT_VARIABLES, env),
    )
    with _blame("RUVIEW_BEARER_TOKEN"):
        token = parse_token(env.get("RUVIEW_BEARER_TOKEN") or env.get("RVAGENT_HTTP_TOKEN"))
    vector_file = None
    if path := env.get("RUVIEW_VECTOR_DB_PATH"):
        vector_file = user_path(path, "RUVIEW_VECTOR_DB_PATH").absolute()
    elif config.vectors.path:
        vector_file = home.data_dir / user_path(config.vectors.path, "config.toml [vectors]")
    with _blame(str(home.config_file)):
        settings = Settings(
            home,
            config,
            Layout.of(config),
            servers=tuple(_servers(config, env)),
            brokers=tuple(_brokers(config, env)),
            bearer_token=token,
            vector_file=vector_file,
            config_content=content,
        )
        _ = settings.publishing_broker
        if config.time_zone:
            _ = settings.time_zone
    return settings


def with_database(home: Home, environ: Mapping[str, str], configured: str | None) -> Home:
    """Raises SetupError."""
    given = environ.get("RUVIEW_DATABASE_URL", "").strip()
    if not (spelled := given or configured) or _is_off(spelled):
        return home
    with _blame("RUVIEW_DATABASE_URL" if given else f"{home.config_file}: database_url"):
        url = DatabaseUrl.parse(spelled)
        if not find_spec("psycopg"):
            raise ValueError("PostgreSQL needs an extra: pip install 'ruview-actors[postgres]'")
    return attrs.evolve(home, config_url=url, data_url=url)


def _check_certificates(path: str) -> None:
    """Or every part that makes a request would crash, and none would say why."""
    try:
        with Path(path).open("rb") as file:
            problem = None if b"CERTIFICATE-----" in file.read(65_536) else "no PEM certificate"
    except OSError as error:
        problem = error.strerror
    if problem:
        raise SetupError(f"SSL_CERT_FILE: {path}: {problem}. Correct the variable, or unset it.")


@contextmanager
def _blame(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SetupError(f"{source}: {error}") from None


def _override(section: Any, variables: Mapping[str, str], env: Mapping[str, str]) -> Any:
    for variable, name in variables.items():
        if variable in env:
            value: Any = env[variable]
            if isinstance(getattr(section, name), tuple):
                value = list(comma_list(value))
            with _blame(variable):
                kind: Any = attrs.fields_dict(type(section))[name].type
                section = attrs.evolve(section, **{name: structure(value, kind)})
    return section


def _servers(config: Config, env: Mapping[str, str]) -> Iterator[Server]:
    source, url = "RUVIEW_SENSING_SERVER_URL", env.get("RUVIEW_SENSING_SERVER_URL")
    token = env.get("RUVIEW_API_TOKEN")
    if url is None and ("RUVIEW_HOST" in env or "RUVIEW_PORT" in env):
        source = "RUVIEW_HOST and RUVIEW_PORT"
        url = host_and_port(env.get("RUVIEW_HOST", "127.0.0.1"), env.get("RUVIEW_PORT", 3000))
    if url is None and config.upstream:
        # The file's token belongs to the file's address, and never goes to another.
        source, url = "config.toml [upstream]", config.upstream.url
        token = token or config.upstream.token
    if not _is_off(url) and (url or not config.servers):
        with _blame(source):
            optional = url is None and _has_only_sensors(config)
            yield attrs.evolve(parse_server("", url, token), optional=optional)
    for name, entry in config.servers.items():
        with _blame(f"config.toml [servers.{name}]"):
            yield parse_server(name, entry.url, entry.token)


def _has_only_sensors(config: Config) -> bool:
    return bool(config.sensors) and config.sensors.keys() >= set(Layout.of(config).node_ids)


def _brokers(config: Config, env: Mapping[str, str]) -> Iterator[Broker]:
    source, entry = "config.toml [mqtt]", config.mqtt
    if url := env.get("RUVIEW_MQTT_URL"):
        source = "RUVIEW_MQTT_URL"
        entry = attrs.evolve(entry, url=url) if entry else BrokerEntry(url)
    if "RUVIEW_MQTT_TLS" in env:
        with _blame("RUVIEW_MQTT_TLS"):
            word = env["RUVIEW_MQTT_TLS"]
            tls = structure({"1": True, "0": False}.get(word, word), bool)
        if entry or tls:
            entry = attrs.evolve(entry or BrokerEntry("127.0.0.1"), tls=tls)
    if entry is None and not config.brokers:
        yield Broker("", "127.0.0.1", 1883, optional=True)
    elif entry and not _is_off(entry.url):
        with _blame(source):
            yield parse_broker("", entry, entry.server or "")
    for name, entry in config.brokers.items():
        with _blame(f"config.toml [brokers.{name}]"):
            yield parse_broker(name, entry, name if entry.server is None else entry.server)


def _is_off(url: str | None) -> bool:
    return url is not None and url.strip().lower() == "off"
