"""`history`: how a night or a month went."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import click
import msgspec
import trio

from ruview_actors.cli.days import day_lines, days_csv
from ruview_actors.history.days import DaysRequest, read_days
from ruview_actors.history.minutes import Figure
from ruview_actors.history.room_summary import RoomSummary
from ruview_actors.history.status import seen_from_outside
from ruview_actors.history.store import Store
from ruview_actors.history.summary import Summary, SummaryRequest, Use, summarise
from ruview_actors.model.errors import Refusal, SetupError
from ruview_actors.model.text import printable
from ruview_actors.model.times import spoken_duration
from ruview_actors.settings.resolved import Settings, load_settings
from ruview_actors.storage.database import FAULTS

T = TypeVar("T")
U = TypeVar("U")

_BARS = "_▁▂▃▄▅▆▇█"


@click.command()
@click.option("--since", help="Such as 22:00, yesterday or 8h. Default: 24h, or 14d with --days.")
@click.option("--until", help="As --since. Default: now.")
@click.option("--node", help="Only this node, by id or name.")
@click.option("--room", help="Only this room.")
@click.option("--days", is_flag=True, help="A line for each day, against what is usual.")
@click.option("--csv", "as_csv", is_flag=True, help="With --days: for a spreadsheet.")
@click.option("--json", "as_json", is_flag=True, help="What history.summary or history.days gives.")
def history(
    since: str | None,
    until: str | None,
    node: str | None,
    room: str | None,
    days: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Summarise each room's occupancy, stillness and gaps, or each day of the home."""
    if as_csv and (as_json or not days):
        raise click.UsageError("--csv goes with --days, and not with --json.")
    if days and (node or room):
        raise click.UsageError("--days is of the whole home, so it takes no --node or --room.")
    settings = load_settings(os.environ)
    if days:
        _show_days(settings, DaysRequest(since=since, until=until), as_csv=as_csv, as_json=as_json)
        return
    rates = (Figure.BREATHING, Figure.HEART_RATE) if settings.config.history.record_vitals else ()
    if node and not room and (room := settings.layout.room_meant(node)):
        node = None
    request = SummaryRequest(
        since=since or "24h",
        until=until,
        node_id=None if node is None else settings.layout.node_id(node),
        room=room,
        rates=lambda _: rates,
    )
    with owner_store(settings) as store:
        recording = seen_from_outside(settings.home, store.coverage())
        summary = _answer(store, lambda use: summarise(settings, use, request, recording))
    if as_json:
        click.echo(msgspec.json.encode(summary))
        return
    for line in _report(summary):
        click.echo(printable(line).encode())
    if recording.problem:
        click.echo(recording.caveat(), err=True)


def _show_days(settings: Settings, request: DaysRequest, *, as_csv: bool, as_json: bool) -> None:
    with owner_store(settings) as store:
        found = _answer(store, lambda use: read_days(settings, use, request))
    if as_json:
        click.echo(msgspec.json.encode(found))
    elif as_csv:
        click.echo(days_csv(found.days), nl=False)
    elif found.days:
        click.echo("\n".join(day_lines(found.days, found.usual)))
    else:
        click.echo("No history is stored for that time.")


def _answer(store: Store, ask: Callable[[Use], Awaitable[T]]) -> T:
    async def use(work: Callable[[Store], U]) -> U:
        return work(store)

    async def answer() -> T:
        return await ask(use)

    try:
        return trio.run(answer)
    except Refusal as refusal:
        raise SetupError(printable(refusal.message)) from None


@contextmanager
def owner_store(settings: Settings) -> Iterator[Store]:
    try:
        with closing(Store(settings)) as store:
            yield store
    except FAULTS as error:
        raise SetupError(f"the history cannot be used: {error}") from None


def _report(summary: Summary) -> Iterator[str]:
    yield f"{summary.since} to {summary.until} ({summary.time_zone})"
    counts = ", ".join(f"{kind} {count}" for kind, count in summary.events.items())
    yield f"Events: {counts or 'none'}"
    for fall in summary.falls:
        yield f"  {fall.time}  {fall.describe()}{'  [OPEN]' if fall.is_open else ''}"
    if summary.paused_s:
        yield f"Sensing was paused for {spoken_duration(summary.paused_s)} of this time."
    if summary.not_recording_s:
        yield f"Nothing was recording for {spoken_duration(summary.not_recording_s)} of this time."
    for room in summary.rooms:
        yield ""
        yield room.room
        yield from (f"  {label:<12} {text}" for label, text in _facts(room))
    if summary.omitted_rooms:
        yield f"{summary.omitted_rooms} more rooms: ask for each with --room."


def _facts(room: RoomSummary) -> Iterator[tuple[str, str]]:
    shares = zip(room.occupied_pct, room.no_data_pct, strict=True)
    bars = "".join("?" if gap > 50 else _BARS[-(-full * 8 // 100)] for full, gap in shares)
    yield "Timeline", f"{bars}  (occupied; ? is no data)"
    yield (
        "Occupied",
        f"{spoken_duration(room.occupied_s)}, moving for {spoken_duration(room.moving_s)}",
    )
    yield "Visits", str(room.visits)
    for stay in room.stays:
        yield "", f"{stay.start} to {stay.end}: {spoken_duration(stay.duration_s)}"
    yield "Empty", spoken_duration(room.empty_s)
    if still := room.longest_stillness:
        yield "Most still", f"{spoken_duration(still.duration_s)} from {still.start}"
    for label, rate in (("Breathing", room.breathing_rate_bpm), ("Heart", room.heartrate_bpm)):
        if rate:
            yield label, f"{rate.min} to {rate.max} a minute, mean {rate.mean}"
    yield "No data", spoken_duration(room.no_data_s)
    for gap in room.gaps:
        reason = gap.reason.replace("_", " ")
        yield "", f"{gap.start} to {gap.end}: {spoken_duration(gap.no_data_s)}, {reason}"
    if more := room.gap_count - len(room.gaps):
        yield "", f"and {more} shorter gaps"
    if room.partial_s:
        yield "Partly seen", f"{spoken_duration(room.partial_s)} with some of its nodes silent"
