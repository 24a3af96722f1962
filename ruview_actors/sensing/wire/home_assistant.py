"""Home Assistant's entity states, and which changes of them are falls.

It gives every entity a new `last_changed` when it restarts, and passes through `unavailable`. So a
fall is told from what the entity was last known to be, however long ago:

- A binary sensor falls when it is on, and was not when last known.
- An event entity's state is the time of its last event. It falls when that time moves forward.
- Its history tells of a fall that nobody heard. The latest one stands for any before it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import cycle, islice, pairwise
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from ruview_actors.model.readings import Device, Source
from ruview_actors.model.times import DAY_S
from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.values import decode, decoder_of
from ruview_actors.settings.sensors import SensorEntry, SensorKind

PUBLISHER = "ruview-actors"  # the `published_by` attribute of our own entities
# A fall that is found at start-up counts if it is this recent: we may have been restarting.
_RECENT_S = 300
LONGEST_LOOK_BACK_S = DAY_S
_TIMED_DOMAINS = ("event.", "button.", "input_button.")
_STATES = {
    "on": True,
    "open": True,
    "opening": True,
    "closing": True,
    "off": False,
    "closed": False,
}
_AVAILABLE, _UNAVAILABLE = Device(True), Device(False)


class Attributes(Struct, gc=False):
    device_class: object = None
    published_by: object = None


class EntityState(Struct, gc=False):
    """An entity's state or, in a change, the parts of it that changed."""

    state: str | None = field(default=None, name="s")
    changed_s: Annotated[float, Meta(ge=0, le=1e12)] | None = field(default=None, name="lc")
    attributes: Attributes | None = field(default=None, name="a")

    @property
    def is_ours(self) -> bool:
        return self.attributes is not None and self.attributes.published_by == PUBLISHER


class _Change(Struct, gc=False):
    new: EntityState = field(default_factory=EntityState, name="+")


class Update(Struct, gc=False):
    added: dict[str, EntityState] = field(default_factory=dict, name="a")
    changed: dict[str, _Change] = field(default_factory=dict, name="c")
    removed: list[str] = field(default_factory=list, name="r")


class PastState(Struct, gc=False):
    state: str = field(name="s")
    since_s: Annotated[float, Meta(ge=0, le=1e12)] = field(name="lu")


PastStates = dict[str, list[PastState]]  # by entity, oldest first


class HomeAssistantMessage(Struct, gc=False):
    type: str
    success: bool = True
    event: Update | None = None
    result: PastStates | None = None


_messages: msgspec.json.Decoder[HomeAssistantMessage] = decoder_of(HomeAssistantMessage)


def decode_message(message: str | bytes) -> HomeAssistantMessage:
    """Raises Malformed."""
    return decode(_messages, message)


def is_on(sensor: SensorEntry, state: str | None) -> bool | None:
    """None for a state that says nothing. A button at rest is off, even if never pressed."""
    if sensor.kind is SensorKind.FALL and sensor.entity.startswith(_TIMED_DOMAINS):
        return False if state == "unknown" or _pressed_s(state) else None
    return _STATES.get(state or "")


def _pressed_s(state: str | None) -> float | None:
    try:
        return datetime.fromisoformat(state or "").timestamp()
    except (ValueError, OverflowError):
        return None


class _Entity(Struct, gc=False):
    name: str
    sensor: SensorEntry
    settled_s: float  # no fall up to this time is news
    state: str | None = None
    changed_s: float = 0
    is_ours: bool = False
    fallen: bool = False  # a binary sensor's present fall has been flagged
    pressed_s: float | None = None  # the newest press that is no news
    has_settled_a_fall: bool = False
    unknown_from_at: float = -math.inf  # on Trio's clock; infinity while its state is known

    @property
    def on(self) -> bool | None:
        return None if self.is_ours else is_on(self.sensor, self.state)

    def settle(self, fell_s: float) -> None:
        self.settled_s = max(fell_s, self.settled_s) if self.has_settled_a_fall else fell_s
        self.has_settled_a_fall = True

    def last_fall_s(self, past: Iterable[PastState]) -> float:
        if self.sensor.entity.startswith(_TIMED_DOMAINS):
            return _pressed_s(self.state) or 0
        # A state that has lasted longer than its history is kept has no row.
        known = [PastState("off", 0), *(each for each in past if each.state in _STATES)]
        rises = (b for a, b in pairwise(known) if _STATES[b.state] and not _STATES[a.state])
        return max((each.since_s for each in rises), default=0)


class SensorStates:
    """Outlives connections, so that a snapshot repeats no fall."""

    def __init__(self) -> None:
        self._entities: dict[str, _Entity] = {}
        self._turns: Iterator[_Entity] = iter(())
        self.hears_falls = True  # while not, a sensor that comes on is flagged if it stays on
        self.resumed_at = -math.inf  # when the last pause ended

    def follow(self, sensors: Mapping[str, SensorEntry], wall_ms: int) -> None:
        recent_s = wall_ms / 1000 - _RECENT_S
        kept = {(each.name, each.sensor): each for each in self._entities.values()}
        self._entities = {
            sensor.entity: kept.get((name, sensor)) or _Entity(name, sensor, recent_s)
            for name, sensor in sensors.items()
        }
        self._turns = cycle(self._entities.values())

    def read(self, update: Update, now: float, wall_ms: int) -> Iterator[Observation]:
        news = update.added | {entity_id: each.new for entity_id, each in update.changed.items()}
        news |= {entity_id: EntityState("unavailable") for entity_id in update.removed}
        for entity_id, new in news.items():
            if (entity := self._entities.get(entity_id)) is None:
                continue
            entity.is_ours |= new.is_ours
            if new.state is not None or new.is_ours:
                entity.state, entity.changed_s = new.state, new.changed_s or wall_ms / 1000
                yield from self._observe(entity, now, wall_ms)

    def repeat(self, count: int, now: float, wall_ms: int) -> Iterator[Observation]:
        """The states of this many sensors once more, in turn."""
        for entity in islice(self._turns, min(count, len(self._entities))):
            if entity.on is not None:
                yield from self._observe(entity, now, wall_ms)

    def look_back_to(self, unix_s: float) -> None:
        """Nobody has watched since then, so a fall after it is news."""
        for entity in self._entities.values():
            if not entity.has_settled_a_fall:
                entity.settled_s = min(entity.settled_s, unix_s)

    def unsettled(self) -> dict[str, float]:
        """Each fall sensor's entity, and the time after which its past could hold news."""
        return {
            entity_id: entity.settled_s
            for entity_id, entity in self._entities.items()
            if entity.sensor.kind is SensorKind.FALL and not entity.is_ours
        }

    def read_past(self, past: PastStates, now: float, wall_ms: int) -> Iterator[Observation]:
        for entity_id, settled_s in self.unsettled().items():
            entity = self._entities[entity_id]
            fell_s = entity.last_fall_s(past.get(entity_id, ()))
            if fell_s > max(settled_s, wall_ms / 1000 - LONGEST_LOOK_BACK_S):
                entity.settle(fell_s)
                yield _fall(entity, fell_s, _at(fell_s, now, wall_ms))

    def lose(self, now: float, wall_ms: int) -> Iterator[Observation]:
        for entity in self._entities.values():
            entity.state = None
            yield from self._observe(entity, now, wall_ms)

    def _observe(self, entity: _Entity, now: float, wall_ms: int) -> Iterator[Observation]:
        on, unknown_from_at = entity.on, entity.unknown_from_at
        entity.unknown_from_at = min(now, unknown_from_at) if on is None else math.inf
        yield Observation(
            node=entity.name,
            at=now,
            timestamp_ms=wall_ms,
            source=Source.HOME_ASSISTANT,
            present=on,
            device=_UNAVAILABLE if on is None else _AVAILABLE,
        )
        is_fall_sensor = on is not None and entity.sensor.kind is SensorKind.FALL
        if is_fall_sensor and (fell_s := self._new_fall(entity, wall_ms / 1000)):
            entity.settle(fell_s)
            # One that is still on counts, whatever pause it began in.
            earliest = max(unknown_from_at, self.resumed_at if on else -math.inf)
            yield _fall(entity, fell_s, min(now, max(earliest, _at(fell_s, now, wall_ms))))

    def _new_fall(self, entity: _Entity, wall_s: float) -> float | None:
        if not entity.sensor.entity.startswith(_TIMED_DOMAINS):
            was_fallen = entity.fallen
            entity.fallen = bool(entity.on) and (was_fallen or self.hears_falls)
            if entity.on and not was_fallen:
                entity.settle(entity.changed_s)  # also in a pause, which no look back may undo
            return entity.changed_s if entity.fallen and not was_fallen else None
        pressed_s, last_s = _pressed_s(entity.state), entity.pressed_s
        if pressed_s is None:  # never pressed, as of then
            entity.pressed_s = last_s or entity.changed_s - 1
            return None
        entity.pressed_s = max(pressed_s, last_s or -math.inf)
        return pressed_s if pressed_s > (last_s or wall_s - _RECENT_S) else None


def _at(unix_s: float, now: float, wall_ms: int) -> float:
    """On Trio's clock."""
    return now - min(max(0, wall_ms / 1000 - unix_s), LONGEST_LOOK_BACK_S)


def _fall(entity: _Entity, fell_s: float, at: float) -> Observation:
    """By Home Assistant's time, the household knows a fall that an earlier process flagged."""
    return Observation(node=entity.name, at=at, timestamp_ms=int(fell_s * 1000), fall=True)
