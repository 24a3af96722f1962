"""Stores a record of the sensors' states as the minutes and the routine that it would have left."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence

from msgspec import Struct

from ruview_actors.history.counting import SecondCounter
from ruview_actors.history.minutes import WIDTH, Figure, Slice
from ruview_actors.history.store import Store
from ruview_actors.household.machine import Machine
from ruview_actors.household.memory import ROUTINE_KEY
from ruview_actors.household.playback import Change, play
from ruview_actors.household.reports import Checkpoint, Output
from ruview_actors.settings.resolved import Settings

_UNRECORDED = re.compile(rb"\x00+")


class Imported(Struct, frozen=True):
    minutes: int  # in which some sensor had no history before
    days_learnt: int


def within(changes: Sequence[Change], first_at: float, last_at: float) -> list[Change]:
    """Those of that time, after the state in which each sensor entered it."""
    start, end = (bisect_left(changes, at, key=lambda each: each[0]) for at in (first_at, last_at))
    states = {name: on for _, name, on in changes[:start]} if start < end else {}
    return [*((first_at, name, on) for name, on in states.items()), *changes[start:end]]


def import_changes(
    store: Store, settings: Settings, changes: Sequence[Change], progress: Callable[[int], None]
) -> Imported:
    """What is stored already stands, so a second import changes nothing. No event is stored."""
    first_at, last_at = changes[0][0], changes[-1][0]
    machine, counter = Machine(settings, first_at), SecondCounter(with_rates=False)

    def take(output: Output) -> None:
        for span in output.spans:
            if not isinstance(span, Checkpoint):
                counter.add(span)

    play(machine, settings, changes, take, progress)
    machine.checkpoint(last_at)
    take(machine.take_output())
    first, end = int(first_at // 60), int(last_at // 60) + 1
    slices, added = [], set[int]()
    for piece in counter.take(Checkpoint(first_at, first_at, last_at, True)):
        known = store.minutes_of(piece.node_id, first, end)[Figure.KNOWN :: WIDTH]
        free = [(first + a, first + b) for a, b in (m.span() for m in _UNRECORDED.finditer(known))]
        slices.append(part := _cut(piece, [(start * 60, stop * 60) for start, stop in free]))
        for start, stop in part.runs.get(Figure.KNOWN, ()) if piece.node_id else ():
            added.update(range(start // 60, -(-stop // 60)))
    store.add_import(slices, machine.take_saved().get(ROUTINE_KEY))
    return Imported(len(added), machine.snapshot.care.days_learnt)


def _cut(piece: Slice, free: list[tuple[int, int]]) -> Slice:
    def cut(runs: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(max(a, c), min(b, d)) for c, d in free for a, b in runs if a < d and c < b]

    runs = {figure: cut(each) for figure, each in piece.runs.items()}
    return Slice(piece.node_id, piece.taken_ms, runs, vacated=cut(piece.vacated))
