"""The `[[alerts]]` rules, checked and resolved to what they send, where and when."""

import hashlib
from collections.abc import Callable, Sequence
from typing import TypeVar

import attrs

from ruview_actors.alerts.destinations import Destination, destination_of
from ruview_actors.model.errors import SetupError
from ruview_actors.model.events import INCIDENTS, Event, EventKind
from ruview_actors.model.hours import Hours, minute_at, minute_of_day
from ruview_actors.model.readings import Primitive
from ruview_actors.model.structuring import structure, suggest
from ruview_actors.model.text import folded, printable, quoted
from ruview_actors.model.times import parse_duration
from ruview_actors.settings.recording import AlertRule
from ruview_actors.settings.resolved import Settings

T = TypeVar("T")

MAX_RULES = 32
OUTAGE = "outage"  # a kind of alert that no one event stands for
PAUSES = frozenset[str]({EventKind.PAUSED, EventKind.RESUMED})
_USUAL_KINDS = frozenset[str]({*INCIDENTS, OUTAGE, EventKind.SENSOR_FAULT})
_STILLNESS = (Primitive.NO_MOVEMENT, Primitive.ELDERLY_INACTIVITY_ANOMALY)
_LONGEST_S = 7 * 86_400


@attrs.frozen(kw_only=True)
class Route:
    name: str  # for messages; an address may hold a secret
    number: int
    key: str  # names its deliveries in the file, and does not change with its place in the list
    destination: Destination = attrs.field(repr=False)
    kinds: frozenset[str]
    primitives: frozenset[Primitive]
    repeat_s: float
    after_s: float
    outage_after_s: float
    quiet: Hours | None
    summary_minute: int | None
    settings: Settings = attrs.field(eq=False, repr=False)

    @property
    def destination_key(self) -> str:
        """The same for rules that share a destination."""
        return _digest(self.destination.identity)

    @property
    def problem_key(self) -> str:
        """Under it the file keeps why its destination's last message failed, or "" if none did."""
        return f"{self.destination_key} problem"

    def wants(self, event: Event) -> bool:
        if event.kind not in self.kinds or event.active is False:
            return False
        if event.primitive:
            return event.primitive in (self.primitives or Primitive) and not self._is_sleep(event)
        return True

    def is_quiet(self, now: float) -> bool:
        return bool(self.quiet and self.quiet.holds(minute_at(now, self.settings.time_zone)))

    def _is_sleep(self, event: Event) -> bool:
        settings = self.settings
        room = settings.layout.rooms.get(event.room or "")
        if event.primitive not in _STILLNESS or room is None or room.kind != "bedroom":
            return False
        minute = minute_at(event.timestamp_ms / 1000, settings.time_zone)
        return settings.config.primitives.is_night(minute)


@attrs.define
class RouteTable:
    routes: Sequence[Route]

    @property
    def incident_keys(self) -> list[str]:
        return [route.key for route in self.routes if not route.kinds.isdisjoint(INCIDENTS)]

    def keys_for(self, event: Event) -> list[str]:
        return [route.key for route in self.routes if route.wants(event)]


def routes_of(settings: Settings) -> list[Route]:
    """Raises SetupError, naming the rule at fault. A demo or a replay never alerts."""
    routes: list[Route] = []
    for number, rule in enumerate(() if settings.demo else settings.config.alerts, start=1):
        try:
            if number > MAX_RULES:
                raise ValueError(f"the limit is {MAX_RULES} rules")
            routes.append(_beside(routes, _route(number, rule, settings)))
        except ValueError as error:
            raise SetupError(f"{settings.home.config_file}: alert rule {number}: {error}") from None
    return routes


def _route(number: int, rule: AlertRule, settings: Settings) -> Route:
    destination = destination_of(rule, settings)
    after_s = _field("after", rule.after, _duration) or 0
    kinds = _kinds(rule, escalates=after_s > 0)
    if rule.primitives and EventKind.PRIMITIVE not in kinds:
        raise ValueError('primitives has no effect until kinds includes "primitive"')
    return Route(
        name=printable((rule.name or "").strip()) or f"alert rule {number}",
        number=number,
        key=_digest(destination.identity),
        destination=destination,
        kinds=kinds,
        primitives=frozenset(structure(spelled, Primitive) for spelled in rule.primitives),
        repeat_s=rule.repeat_s,
        after_s=after_s,
        outage_after_s=_field("outage_after", rule.outage_after, _duration) or 0,
        quiet=_field("quiet", rule.quiet, Hours.parse),
        summary_minute=_field("summary_at", rule.summary_at, minute_of_day),
        settings=settings,
    )


def _kinds(rule: AlertRule, *, escalates: bool) -> frozenset[str]:
    if rule.kinds is None:
        return frozenset(INCIDENTS) if escalates else _USUAL_KINDS | PAUSES
    kinds = frozenset(map(_kind, rule.kinds))
    if escalates and not kinds.issubset(INCIDENTS):
        raise ValueError(f"after is only for the kinds that stay open: {', '.join(INCIDENTS)}")
    # Whoever counts on hearing of an incident must hear that there can be none.
    return kinds if escalates or kinds.isdisjoint(INCIDENTS) else kinds | PAUSES


def _kind(word: str) -> str:
    try:
        return OUTAGE if folded(word) == OUTAGE else structure(word, EventKind)
    except ValueError:
        choices = suggest(word, [OUTAGE, *EventKind])
        raise ValueError(f"kinds: unknown value {quoted(word)}, {choices}") from None


def _beside(earlier: Sequence[Route], route: Route) -> Route:
    """A rule that shares a destination has its own key, and does not repeat what others send."""
    twins = [other for other in earlier if other.destination_key == route.destination_key]
    if not twins:
        return route
    kinds = route.kinds
    for twin in twins:
        if twin.after_s == route.after_s:
            is_alike = twin.quiet in (None, route.quiet)
            kinds -= twin.kinds if is_alike else twin.kinds.intersection(INCIDENTS)
            if twin.primitives and twin.primitives != route.primitives:
                kinds |= route.kinds & {EventKind.PRIMITIVE}
    return attrs.evolve(route, kinds=kinds, key=_digest(f"{route.key} {len(twins)}"))


def _field(name: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _duration(text: str) -> float:
    if (seconds := parse_duration(text)) > _LONGEST_S:
        raise ValueError("the limit is 7 days")
    return seconds


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
