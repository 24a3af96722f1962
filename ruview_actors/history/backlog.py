"""What was observed and is not yet stored. It outlives the actors, so a crash loses none of it."""

import logging
from collections import deque
from collections.abc import Iterable
from itertools import islice

import trio
from msgspec import Struct, structs

from ruview_actors.history.minutes import Slice
from ruview_actors.model.events import Event, Observation
from ruview_actors.settings.recording import EventKind

logger = logging.getLogger(__name__)

MAX_FALLS = 10_000
MAX_CLAIMS = 50_000
MAX_SLICES = 20_000
_BATCH = 100  # so that a fall never waits long for the write before it


class Batch(Struct, frozen=True):
    falls: list[Observation]
    claims: list[Observation]
    slices: list[Slice]


class Backlog:
    def __init__(self) -> None:
        self._falls: dict[str, Observation] = {}  # the newest word on each, by event id
        self._claims: deque[Observation] = deque()
        self._slices: deque[Slice] = deque()
        self.urgent = trio.Event()

    def __bool__(self) -> bool:
        return bool(self._falls or self._claims or self._slices)

    def add(self, seen: Observation) -> None:
        event = seen.event
        if event.kind is not EventKind.FALL:
            if len(self._claims) < MAX_CLAIMS:
                self._claims.append(seen)
                self.urgent.set()
            return
        if seen.on:
            self.urgent.set()  # later word on a fall can wait for the next round
        elif (earlier := self._falls.get(event.event_id)) and earlier.on:
            seen = structs.replace(seen, on=True)
        self._falls[event.event_id] = seen
        if len(self._falls) > MAX_FALLS:
            logger.error("too many falls are waiting to be stored; dropping the oldest")
            del self._falls[next(iter(self._falls))]

    def add_slices(self, slices: Iterable[Slice]) -> None:
        """What finds no room shows as a gap."""
        self._slices.extend(islice(slices, MAX_SLICES - len(self._slices)))

    def unstored_falls(self) -> list[Event]:
        return [seen.event for seen in self._falls.values() if seen.on]

    def peek(self) -> Batch:
        return Batch(
            list(islice(self._falls.values(), _BATCH)),
            list(islice(self._claims, _BATCH)),
            list(islice(self._slices, _BATCH)),
        )

    def fits_a_batch(self) -> bool:
        return max(len(self._falls), len(self._claims), len(self._slices)) <= _BATCH

    def stored(self, batch: Batch) -> None:
        for seen in batch.falls:
            event_id = seen.event.event_id
            if (latest := self._falls.pop(event_id, seen)) is not seen:
                self._falls[event_id] = structs.replace(latest, on=False)
        for _ in batch.claims:
            self._claims.popleft()
        for _ in batch.slices:
            self._slices.popleft()

    def drop_events(self, before_ms: int) -> None:
        """Another process has had time to store these."""
        for event_id, seen in tuple(self._falls.items()):
            if seen.event.timestamp_ms < before_ms:
                del self._falls[event_id]
        while self._claims and self._claims[0].event.timestamp_ms < before_ms:
            self._claims.popleft()

    def drop_history(self, before_ms: int) -> None:
        """Another process has counted these seconds."""
        kept = (piece for piece in self._slices if piece.taken_ms > before_ms)
        self._slices = deque(piece.after(before_ms) for piece in kept)
