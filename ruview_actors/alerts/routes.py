"""The `[[alerts]]` rules, checked and resolved to where they send."""

import hashlib
from collections.abc import Sequence

import attrs

from ruview_actors.model.errors import SetupError
from ruview_actors.model.events import INCIDENTS, Event
from ruview_actors.model.readings import Primitive
from ruview_actors.model.structuring import structure
from ruview_actors.settings.config import BrokerEntry, web_address
from ruview_actors.settings.endpoints import Broker, parse_broker, parse_token
from ruview_actors.settings.recording import AlertRule
from ruview_actors.settings.resolved import Settings

MAX_RULES = 32


@attrs.frozen
class Route:
    name: str  # for messages; an address may hold a secret
    key: str  # names its deliveries in the file, and does not change with its place in the list
    rule: AlertRule
    primitives: frozenset[Primitive]
    broker: Broker | None

    @property
    def wants_falls(self) -> bool:
        return any(kind in INCIDENTS for kind in self.rule.kinds)

    def wants(self, event: Event) -> bool:
        chosen = not (event.primitive and self.primitives) or event.primitive in self.primitives
        return chosen and event.active is not False and event.kind in self.rule.kinds


@attrs.frozen
class RouteTable:
    routes: Sequence[Route]

    @property
    def fall_keys(self) -> list[str]:
        return [route.key for route in self.routes if route.wants_falls]

    def keys_for(self, event: Event) -> list[str]:
        return [route.key for route in self.routes if route.wants(event)]


def routes_of(settings: Settings) -> list[Route]:
    """Raises SetupError, naming the rule at fault. A demo or a replay never alerts."""
    routes: dict[str, Route] = {}
    for number, rule in enumerate(() if settings.demo else settings.config.alerts, start=1):
        name = f"alert rule {number}"
        try:
            route = _route(name, rule, settings)
            if twin := routes.get(route.key):
                raise ValueError(f"it sends where {twin.name} does; join their kinds in one rule")
            if number > MAX_RULES:
                raise ValueError(f"the limit is {MAX_RULES} rules")
        except ValueError as error:
            raise SetupError(f"{settings.home.config_file}: {name}: {error}") from None
        routes[route.key] = route
    return list(routes.values())


def _route(name: str, rule: AlertRule, settings: Settings) -> Route:
    broker = None
    if rule.webhook:
        webhook = rule.webhook.strip()
        try:
            web_address(webhook)
        except ValueError as error:
            raise ValueError(f"webhook: {error}") from None
        rule = attrs.evolve(rule, webhook=webhook, token=parse_token(rule.token))
        target = webhook
    else:
        topic = (rule.mqtt_topic or "").strip()
        if not (topic.isprintable() and 0 < len(topic) <= 1000) or set(topic) & {"+", "#"}:
            raise ValueError("mqtt_topic must be a topic without wildcards, such as home/alerts")
        rule = attrs.evolve(rule, mqtt_topic=topic)
        broker = _broker(rule, settings)
        target = f"{broker.host}:{broker.port}/{topic}"
    primitives = frozenset(structure(spelled, Primitive) for spelled in rule.primitives)
    key = hashlib.sha256(f"{rule.format} {target}".encode()).hexdigest()[:16]
    return Route(name, key, rule, primitives, broker)


def _broker(rule: AlertRule, settings: Settings) -> Broker:
    if rule.mqtt_url:
        return parse_broker("", BrokerEntry(rule.mqtt_url), "")
    if len(settings.brokers) != 1:
        raise ValueError("say which broker gets it with mqtt_url")
    return settings.brokers[0]
