"""`import`: store a sensor history, so that the routine is known from the first day."""

import os
import time
from pathlib import Path

import click

from ruview_actors.cli.history import owner_store
from ruview_actors.cli.owner import record_owner_action
from ruview_actors.cli.sensor_history import (
    dates_option,
    file_argument,
    load_sensor_history,
    row_bar,
)
from ruview_actors.history.importing import import_changes, within
from ruview_actors.household.routine import DAYS_TO_LEARN
from ruview_actors.model.errors import SetupError
from ruview_actors.model.times import DAY_S, local_time, spoken_duration, to_ms
from ruview_actors.settings.resolved import load_settings


@click.command("import")
@file_argument
@dates_option
def import_(file: Path, dates: str | None) -> None:
    """Store a CSV from Home Assistant's History page as history, and learn the routine from it.

    It opens no incident and sends nothing. What is stored already is kept.
    """
    settings = load_settings(os.environ)
    rows, now = load_sensor_history(settings, file, dates).changes, time.time()
    retention_days = settings.config.history.retention_days
    oldest_at = now - retention_days * DAY_S

    def span(first_at: float, last_at: float) -> str:
        zone = settings.time_zone
        return " to ".join(local_time(to_ms(at), zone, "minutes") for at in (first_at, last_at))

    kept = f"history is kept for the last {retention_days:g} days (retention_days)"
    if not (changes := within(rows, oldest_at, now)):
        raise SetupError(
            f"{file} runs from {span(rows[0][0], rows[-1][0])}, but {kept}. Try backtest."
        )
    if left_out := sum(not oldest_at <= at < now for at, _, _ in rows):
        click.echo(f"Left out {left_out:,} rows, as {kept}.", err=True)
    settings.home.create()
    with owner_store(settings) as store, row_bar("Importing", len(changes)) as advance:
        imported = import_changes(store, settings, changes, advance)
    covered = span(changes[0][0], changes[-1][0])
    record_owner_action(settings, "import", covered)
    new = spoken_duration(imported.minutes * 60) if imported.minutes else "none"
    click.echo(f"Imported {covered}, of which {new} was new.")
    click.echo(f"It teaches {imported.days_learnt} days of routine; {DAYS_TO_LEARN} are needed.")
