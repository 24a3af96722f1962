"""Days, for people and for spreadsheets."""

import csv
import io
from collections.abc import Iterator, Sequence
from datetime import date

from ruview_actors.household.days import Day, Usual
from ruview_actors.household.habits import LEAST_DAYS
from ruview_actors.model.times import spoken_duration

_COLUMNS = [name for name in Day.__struct_fields__ if name != "summary"]


def day_lines(days: Sequence[Day], usual: Usual) -> Iterator[str]:
    for day in days:
        yield f"{date.fromisoformat(day.date):%a} {day.date}  {day.summary}"
    visits = usual.night_bathroom_visits
    facts = [
        usual.up_at and f"up at {usual.up_at}",
        usual.to_bed_at and f"to bed at {usual.to_bed_at}",
        visits is not None and f"{visits:g} visit{'s' * (visits != 1)} to the bathroom at night",
        usual.out_s and f"out for {spoken_duration(usual.out_s)}",
        usual.active_s and f"active for {spoken_duration(usual.active_s)}",
    ]
    said = ", ".join(fact for fact in facts if isinstance(fact, str))
    yield f"Usual: {said}." if said else f"What is usual is known after {LEAST_DAYS} whole days."


def days_csv(days: Sequence[Day]) -> bytes:
    """Times are local with no offset, which spreadsheets read as times.

    No cell holds anyone's own text, so none can be taken for a formula.
    """
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    for day in days:
        row = {name: getattr(day, name) for name in _COLUMNS}
        for name in ("up_at", "to_bed_at"):
            row[name] = row[name] and row[name][:19].replace("T", " ")
        writer.writerow(row | {"unusual": " ".join(day.unusual)})
    return text.getvalue().encode()
