"""What `backtest` and `import` share: a file of Home Assistant's history, and a progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ruview_actors.history.sensor_csv import SensorHistory, read_sensor_history
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import first_of, printable
from ruview_actors.settings.resolved import Settings

file_argument = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
dates_option = click.option(
    "--dates",
    type=click.Choice(["day-first", "month-first"]),
    help="How to read 01/02/2027, if no date in FILE shows it.",
)


def load_sensor_history(settings: Settings, file: Path, dates: str | None) -> SensorHistory:
    """Says on stderr what it leaves out or supposes. Raises SetupError."""
    day_first = None if dates is None else dates == "day-first"
    try:
        export = read_sensor_history(file, settings.config.sensors, settings.time_zone, day_first)
    except OSError as error:
        raise SetupError(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise SetupError(f"{file}: {printable(str(error))}") from None
    unmatched = printable(first_of(export.unmatched))
    if not export.changes:
        raise SetupError(
            f"{file} has no row of any [sensors.NAME] in {settings.home.config_file}. "
            f"Its entities: {unmatched or 'none'}"
        )
    if unmatched:
        click.echo(f"Left out, as no [sensors.NAME] has them: {unmatched}", err=True)
    if export.missing:
        click.echo(f"Sensors with no row, taken as silent: {first_of(export.missing)}", err=True)
    if export.has_local_times:
        click.echo(f"Times with no offset are read as {settings.time_zone}.", err=True)
    return export


@contextmanager
def row_bar(label: str, rows: int) -> Iterator[Callable[[int], None]]:
    """Shows nothing unless stderr is a terminal."""
    stderr = sys.stderr
    with click.progressbar(
        length=rows, label=label, file=stderr, hidden=not stderr.isatty()
    ) as bar:
        yield bar.update
