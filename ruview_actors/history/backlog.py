"""What the household has given and the file does not yet hold.

It is only queues, and outlives the actors, so that a crash of either loses none of it.
"""

import logging
from collections import deque
from collections.abc import Iterable
from itertools import islice

import trio
from msgspec import Struct, structs

from ruview_actors.duty.calendar import Correction
from ruview_actors.history.counting import SecondCounter
from ruview_actors.history.journal import acknowledged_as
from ruview_actors.history.minutes import Slice
from ruview_actors.household.memory import Erasure, Saved
from ruview_actors.household.reports import Checkpoint, Output, Span
from ruview_actors.model.events import Event, EventKind
from ruview_actors.model.times import now_ms

logger = logging.getLogger(__name__)

MAX_INCIDENTS = 10_000
MAX_CHANGES = 50_000
MAX_SPANS = 200_000
MAX_SLICES = 20_000
_BATCH = 100  # so that an incident never waits long for the write before it


class Batch(Struct, frozen=True):
    """One transaction's worth."""

    incidents: list[tuple[Event, bool]]  # each with whether it is new, not only later word on one
    changes: list[Event]
    slices: list[Slice]
    # These come with the last batch, so that the file never claims more than it holds.
    saved: Saved
    progress: Checkpoint | None

    def corrected(self, corrections: Iterable[Correction]) -> "Batch":
        batch, now = self, now_ms()
        for each in corrections:
            batch = structs.replace(
                batch,
                incidents=[(each.applied(event, now), new) for event, new in batch.incidents],
                changes=[each.applied(event, now) for event in batch.changes],
                slices=[
                    piece.shifted(each.moved(piece.taken_ms, now) - piece.taken_ms)
                    for piece in batch.slices
                ],
            )
        return batch


class Backlog:
    def __init__(self) -> None:
        self._incidents: dict[str, tuple[Event, bool]] = {}  # the newest word on each, by event id
        self._changes: deque[Event] = deque()
        self._slices: deque[Slice] = deque()
        self._saved: Saved = {}
        self.spans: deque[Span] = deque(maxlen=MAX_SPANS)  # what finds no room shows as a gap
        self.progress: Checkpoint | None = None  # how far the slices reach, until that is stored
        self.told_elsewhere: set[str] = set()  # incidents that another process alerts
        self.writes = 0
        self.urgent = trio.Event()
        self.is_resting = False  # the writer's next round is far off

    def __bool__(self) -> bool:
        return bool(self._incidents or self._changes or self._slices or self.progress)

    @property
    def has_events(self) -> bool:
        return bool(self._incidents or self._changes)

    @property
    def has_news(self) -> bool:
        return bool(self._changes) or any(is_new for _, is_new in self._incidents.values())

    @property
    def has_checkpoint(self) -> bool:
        """Whether one waits to be counted."""
        return any(isinstance(span, Checkpoint) for span in self.spans)

    def add(self, output: Output, saved: Saved) -> None:
        self._saved |= saved
        self.spans += output.spans
        if output.spans and isinstance(output.spans[-1], Checkpoint):
            self.urgent.set()
        for before, event in output.events:
            if event.is_incident:
                held, is_new = self._incidents.get(event.event_id, (event, before is None))
                self._incidents[event.event_id] = acknowledged_as(held, event), is_new
            elif len(self._changes) < MAX_CHANGES:
                self._changes.append(event)
            if before is None or self.is_resting:
                self.urgent.set()  # later word on an incident can wait for a round that is near
        while len(self._incidents) > MAX_INCIDENTS:
            logger.error("too many incidents are waiting to be stored; dropping the oldest")
            del self._incidents[next(iter(self._incidents))]

    def count_spans(self, counter: SecondCounter) -> None:
        while self.spans:
            if isinstance(span := self.spans.popleft(), Checkpoint):
                self._slices += counter.take(span)[: MAX_SLICES - len(self._slices)]
                self.progress = span
            else:
                counter.add(span)

    def open_incidents(self) -> list[Event]:
        return [each for each, is_new in self._incidents.values() if is_new and each.is_open]

    def unstored_incidents(self) -> list[Event]:
        """The open ones that it falls to this process to alert."""
        return [each for each in self.open_incidents() if each.event_id not in self.told_elsewhere]

    def acknowledged_incidents(self) -> list[Event]:
        return [each for each, _ in self._incidents.values() if each.acknowledged]

    def acknowledge(self, incident: Event) -> None:
        """`incident` is one of the open ones, closed. It is stored like that."""
        self._incidents[incident.event_id] = incident, True

    def unstored_changes(self) -> list[Event]:
        return list(self._changes)

    def peek(self) -> Batch:
        is_last = max(len(self._incidents), len(self._changes), len(self._slices)) <= _BATCH
        return Batch(
            list(islice(self._incidents.values(), _BATCH)),
            list(islice(self._changes, _BATCH)),
            list(islice(self._slices, _BATCH)),
            dict(self._saved) if is_last else {},
            self.progress if is_last else None,
        )

    def peek_falls(self, age_ms: int) -> Batch:
        now = now_ms()
        falls = (
            (each, is_new)
            for each, is_new in self._incidents.values()
            if each.kind is EventKind.FALL and abs(now - each.timestamp_ms) >= age_ms
        )
        return Batch(list(islice(falls, _BATCH)), [], [], {}, None)

    def stored(self, batch: Batch) -> None:
        self.writes += 1
        for incident, _ in batch.incidents:
            latest, _ = self._incidents.pop(incident.event_id, (incident, False))
            if latest is not incident:
                self._incidents[incident.event_id] = latest, False
        for _ in batch.changes:
            self._changes.popleft()
        for _ in batch.slices:
            self._slices.popleft()
        for key, record in batch.saved.items():
            if self._saved.get(key) is record:
                del self._saved[key]
        if batch.progress is self.progress:
            self.progress = None

    def erase(self, erasure: Erasure) -> None:
        self._saved.clear()  # the household saves everything again
        self._changes = deque(each for each in self._changes if not is_erased(each, erasure))
        for event_id, (incident, _) in tuple(self._incidents.items()):
            if is_erased(incident, erasure):
                del self._incidents[event_id]

    def drop_events(self, before_ms: int) -> None:
        """Another process has had time to store these."""
        for event_id, (incident, _) in tuple(self._incidents.items()):
            if incident.timestamp_ms < before_ms and incident.kind is not EventKind.FALL:
                del self._incidents[event_id]
        while self._changes and self._changes[0].timestamp_ms < before_ms:
            self._changes.popleft()

    def drop_history(self, before_ms: int) -> None:
        """Another process has counted these seconds."""
        kept = (piece for piece in self._slices if piece.taken_ms > before_ms)
        self._slices = deque(piece.after(before_ms) for piece in kept)


def is_erased(event: Event, erasure: Erasure) -> bool:
    is_purge = not erasure.forget and erasure.node_id in (None, *event.node_ids)
    return is_purge and event.timestamp_ms < erasure.before_ms
