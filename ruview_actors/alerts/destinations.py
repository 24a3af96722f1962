"""Where an alert rule sends. Errors never repeat an address, which may hold a secret."""

import base64
import importlib.util
import re
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from ruview_actors.settings.addresses import web_address
from ruview_actors.settings.config import BrokerEntry
from ruview_actors.settings.endpoints import Broker, parse_broker, parse_token
from ruview_actors.settings.recording import AlertFormat, AlertRule
from ruview_actors.settings.resolved import Settings


class Webhook(Struct, frozen=True):
    url: str
    authorization: str | None
    format: AlertFormat

    label = "webhook"

    @property
    def identity(self) -> str:
        return f"{self.format} {self.url}"


class Ntfy(Struct, frozen=True):
    server: str
    topic: str
    authorization: str | None

    label = "ntfy"

    @property
    def identity(self) -> str:
        return f"ntfy {self.server}/{self.topic}"


class Apprise(Struct, frozen=True):
    url: str

    label = "Apprise"

    @property
    def identity(self) -> str:
        return f"apprise {self.url}"


class MqttTopic(Struct, frozen=True):
    broker: Broker
    topic: str
    format: AlertFormat

    label = "MQTT"

    @property
    def identity(self) -> str:
        return f"{self.format} {self.broker.host}:{self.broker.port}/{self.topic}"


Destination = Webhook | Ntfy | Apprise | MqttTopic


def destination_of(rule: AlertRule, settings: Settings) -> Destination:
    """Raises ValueError."""
    if rule.webhook:
        return Webhook(*_address("webhook", rule.webhook, rule.token), rule.format)
    if rule.ntfy:
        url, authorization = _address("ntfy", rule.ntfy, rule.token)
        server, _, topic = url.rstrip("/").rpartition("/")
        if not (urlsplit(server).netloc and re.fullmatch(r"[-\w]{1,64}", topic)):
            raise ValueError("ntfy: end it with a topic of up to 64 letters, digits, - and _")
        return Ntfy(server, topic, authorization)
    if rule.apprise:
        if not re.match(r"\w+://", url := rule.apprise.strip()):
            raise ValueError("apprise: write it as an Apprise URL, such as mailtos://…")
        if importlib.util.find_spec("apprise") is None:
            raise ValueError("apprise needs the extra `notify`: install ruview-actors[notify]")
        return Apprise(url)
    topic = (rule.mqtt_topic or "").strip()
    if not (topic.isprintable() and 0 < len(topic) <= 1000) or set(topic) & {"+", "#"}:
        raise ValueError("mqtt_topic must be a topic without wildcards, such as home/alerts")
    return MqttTopic(_broker(rule, settings), topic, rule.format)


def _address(field: str, spelled: str, token: str | None) -> tuple[str, str | None]:
    """The URL without its `user:password@`, and the Authorization header."""
    url, token = spelled.strip(), parse_token(token)
    authorization = token and f"Bearer {token}"
    if login := re.fullmatch(r"(\w+://)([^/?#]*)@(.*)", url):
        if token:
            raise ValueError(f"{field}: give a token or user:password@, not both")
        user, _, password = login[2].partition(":")
        pair = f"{unquote(user)}:{unquote(password)}".encode()
        url, authorization = login[1] + login[3], f"Basic {base64.b64encode(pair).decode()}"
    try:
        web_address(url)
    except ValueError:
        raise ValueError(
            f"{field}: write it as http(s)://[user:password@]host[:port]/path, with no spaces; "
            "in a password, write / as %2F, ? as %3F and # as %23"
        ) from None
    return url, authorization


def _broker(rule: AlertRule, settings: Settings) -> Broker:
    if rule.mqtt_url:
        return parse_broker("", BrokerEntry(rule.mqtt_url), "")
    if len(settings.brokers) != 1:
        raise ValueError("say which broker gets it with mqtt_url")
    return settings.brokers[0]
