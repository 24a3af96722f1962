"""Addresses of sensing servers and MQTT brokers."""

import re
from urllib.parse import unquote

import attrs

from ruview_actors.settings.addresses import HTTP_SCHEMES, host_and_port, split_url
from ruview_actors.settings.config import BrokerEntry

# Docker's port, then the native binary's.
_USUAL_URLS = ("http://127.0.0.1:3000", "http://127.0.0.1:8080")


@attrs.frozen
class Server:
    name: str  # "" for the unnamed server, whose node ids have no prefix
    urls: tuple[str, ...]  # http(s) base URLs; of several, use the one that answers as RuView
    token: str | None = attrs.field(default=None, repr=False)
    optional: bool = False  # the home has other sensors, and nobody asked for this


@attrs.frozen
class Broker:
    name: str
    host: str
    port: int
    tls: bool = False
    ca_file: str | None = None
    username: str | None = None
    password: str | None = attrs.field(default=None, repr=False)
    prefix: str = "homeassistant"
    server: str = ""  # whose nodes it carries
    optional: bool = False  # nobody asked for it, so its absence is not worth a word

    @property
    def address(self) -> str:
        """Without the login."""
        return f"mqtt{'s' * self.tls}://{host_and_port(self.host, self.port)}"


def parse_server(name: str, url: str | None, token: str | None) -> Server:
    token = parse_token(token)
    if url is None:
        return Server(name, _USUAL_URLS, token)
    parts = split_url(url, "http")
    if parts.scheme not in HTTP_SCHEMES or parts.username or parts.query:
        raise ValueError("write the address as http(s)://host:port, and give a token separately")
    path = parts.path.rstrip("/").removesuffix("/ws/sensing")
    return Server(name, (f"{HTTP_SCHEMES[parts.scheme]}://{parts.netloc}{path}",), token)


def parse_broker(name: str, entry: BrokerEntry, server: str) -> Broker:
    # A password may hold any character, and only its last @ is sure to end it.
    scheme, login, address = re.findall(r"(?s)^(\w+://)?(?:(.*)@)?(.*)$", entry.url.strip())[0]
    parts = split_url(scheme + address, "mqtt")
    username, has_password, password = login.partition(":")
    if parts.scheme not in ("mqtt", "mqtts"):
        raise ValueError("write the address as mqtt(s)://[user:password@]host[:port], or off")
    prefix = entry.prefix.strip().strip("/")
    if not prefix or set(prefix) & {"+", "#"}:
        raise ValueError("prefix must be a topic without wildcards, such as homeassistant")
    tls = entry.tls or parts.scheme == "mqtts" or entry.ca_file is not None
    return Broker(
        name,
        parts.hostname or "",
        parts.port or (8883 if tls else 1883),
        tls=tls,
        ca_file=entry.ca_file,
        username=unquote(username) if login else None,
        password=unquote(password) if has_password else None,
        prefix=prefix,
        server=server,
    )


def parse_token(token: str | None) -> str | None:
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("a token must be printable ASCII on one line")
    return token or None
