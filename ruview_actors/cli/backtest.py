"""`backtest`: what this configuration would have said of a sensor history."""

import os
from bisect import bisect_right
from pathlib import Path

import click
import msgspec

from ruview_actors.cli.days import day_lines
from ruview_actors.cli.owner import time_option
from ruview_actors.cli.sensor_history import (
    dates_option,
    file_argument,
    load_sensor_history,
    row_bar,
)
from ruview_actors.history.sensor_csv import MAX_DAYS
from ruview_actors.household.playback import days_of, incidents_of
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import printable
from ruview_actors.model.times import local_time, to_ms
from ruview_actors.settings.resolved import load_settings


@click.command()
@file_argument
@click.option("--until", help="Run the clock to this ISO time or Unix ms. Default: the last row.")
@dates_option
@click.option("--json", "as_json", is_flag=True, help="Print incidents, days and usual as JSON.")
def backtest(file: Path, until: str | None, dates: str | None, as_json: bool) -> None:
    """Play a CSV from Home Assistant's History page through your rooms and rules.

    It stores and sends nothing.
    """
    settings = load_settings(os.environ)
    zone, export = settings.time_zone, load_sensor_history(settings, file, dates)
    changes, first_at = export.changes, export.changes[0][0]
    until_at = changes[-1][0] if until is None else time_option("--until", until, settings) / 1000
    if not 0 <= until_at - first_at <= MAX_DAYS * 86_400:
        first = local_time(to_ms(first_at), zone)
        raise SetupError(f"--until must be within 10 years after the first row, at {first}")
    del changes[bisect_right(changes, until_at, key=lambda change: change[0]) :]
    with row_bar("Playing", len(changes)) as advance:
        incidents = [
            each.shown(zone) for each in incidents_of(settings, changes, until_at, advance)
        ]
        days, usual = days_of(settings, changes, until_at)
    if as_json:
        result = {"incidents": incidents, "days": days, "usual": usual}
        click.echo(msgspec.json.encode(result | {"unmatched_entities": export.unmatched}))
        return
    for line in day_lines(days, usual):
        click.echo(line)
    click.echo(f"\nIncidents in {len(days)} days: {len(incidents) or 'none'}")
    for each in incidents:
        line = (
            f"{local_time(each.timestamp_ms, zone, 'minutes')}  {each.kind:<10} {each.describe()}"
        )
        click.echo(printable(line).encode())
