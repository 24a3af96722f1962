"""Plays a record of the sensors' states through the household's machine."""

import math
from collections.abc import Callable, Sequence

from msgspec import structs

from ruview_actors.household.days import Day, Track, Usual, judge_days
from ruview_actors.household.machine import Machine
from ruview_actors.household.reports import Output, Report
from ruview_actors.household.signs import LONGEST_ON_S, Signs, sensor_report
from ruview_actors.model.events import Event
from ruview_actors.model.times import to_ms
from ruview_actors.settings.resolved import Settings
from ruview_actors.settings.sensors import SensorKind

# Unix seconds, a sensor's name, and whether it is on (None: unavailable). For a fall sensor, each
# True is a fall.
Change = tuple[float, str, bool | None]

_CHUNK = 10_000


def play(
    machine: Machine,
    settings: Settings,
    changes: Sequence[Change],
    take: Callable[[Output], None],
    progress: Callable[[int], None] = lambda _: None,
) -> None:
    """`changes` are in order of time. `take` is handed the output, and `progress` their count."""
    kinds, report_to, fall = settings.layout.kinds, machine.report, SensorKind.FALL
    for index in range(0, len(changes), _CHUNK):
        for at, name, on in (chunk := changes[index : index + _CHUNK]):
            report = sensor_report(kind := kinds[name], on, at, math.inf)
            if on and kind is fall:
                report = structs.replace(report, flagged_at=at, flag_stamp=to_ms(at))
            report_to(name, report, at)
        take(machine.take_output())
        progress(len(chunk))


def incidents_of(
    settings: Settings,
    changes: Sequence[Change],
    until_at: float,
    progress: Callable[[int], None] = lambda _: None,
) -> list[Event]:
    """Each in its last form, oldest first."""
    machine, incidents = Machine(settings, changes[0][0], views=False), {}

    def take(output: Output) -> None:
        incidents.update({event.event_id: event for _, event in output.events if event.is_incident})

    play(machine, settings, changes, take, progress)
    machine.advance(until_at)
    take(machine.take_output())
    return sorted(incidents.values(), key=lambda incident: incident.timestamp_ms)


def days_of(
    settings: Settings, changes: Sequence[Change], until_at: float
) -> tuple[list[Day], Usual]:
    """As they would be from the minutes that history keeps of the same changes."""
    first, end, kinds = int(changes[0][0] // 60), int(until_at // 60) + 1, settings.layout.kinds
    tracks = {name: (bytearray(end - first), bytearray(end - first)) for name in kinds}
    on_at: dict[str, float] = {}
    known_at: dict[str, float] = {}
    signs = {name: Signs() for name in kinds}
    lasts = {name: kind is SensorKind.MOTION for name, kind in kinds.items()}

    def mark(minutes: bytearray, from_at: float, to_at: float) -> None:
        start, stop = int(from_at // 60) - first, int(to_at // 60) - first + 1
        minutes[start:stop] = b"\1" * (stop - start)

    for at, name, on in [*changes, *((until_at, name, None) for name in kinds)]:
        if lasts[name]:
            if on:
                on_at.setdefault(name, at)
            elif name in on_at:
                began_at = on_at.pop(name)
                mark(tracks[name][0], began_at, min(at, began_at + LONGEST_ON_S))
        elif signs[name].read(kinds[name], None if on is None else Report(present=on), at):
            mark(tracks[name][0], at, at)
        if on is None:
            if name in known_at:
                mark(tracks[name][1], known_at.pop(name), at)
        elif name not in known_at:
            known_at[name] = at
    by_node = {name: Track(*track) for name, track in tracks.items()}
    return judge_days(by_node, first, end, settings.layout, settings.time_zone)
