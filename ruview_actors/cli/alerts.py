"""`alerts`: try the way from the home to those who must be told."""

import os
import sys

import click

from ruview_actors.cli.owner import record_owner_action
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.resolved import Settings, load_settings


@click.group()
def alerts() -> None:
    """Try the [[alerts]] rules of config.toml."""


@alerts.command()
def test() -> None:
    """Send a marked drill through every destination. Exits with 1 if one fails.

    On a terminal it asks whether each drill arrived, since a wrong address can still answer 200.
    """
    ask = sys.stdin.isatty() and sys.stdout.isatty()
    raise SystemExit(0 if run_drill(load_settings(os.environ), ask=ask) else 1)


def run_drill(settings: Settings, *, ask: bool) -> bool:
    """Print each destination's outcome, and return whether all went well. Raises SetupError."""
    from ruview_actors.alerts.drill import Outcome, record_drill, send_drill
    from ruview_actors.storage.database import FAULTS

    if not settings.config.alerts:
        raise SetupError(f"{settings.home.config_file} has no [[alerts]] rule, so nobody is told.")
    drill, sent = send_drill(settings)
    outcomes = []
    for route, problem in sent:
        name = f"{route.name} ({route.destination.label})"
        click.echo(f"{name}: {f'FAILED: {problem}' if problem else 'accepted'}")
        if ask and not problem and not click.confirm("  Did the drill arrive there?", default=None):
            problem = "it did not arrive"
            click.echo("  FAILED: check the address. Home Assistant accepts any webhook id.")
        outcomes.append(Outcome(route, problem))
    try:
        record_drill(settings, drill, outcomes)
    except FAULTS as error:
        click.echo(f"Warning: the drill is not on record: {error}", err=True)
    failed = sum(problem is not None for _, problem in outcomes)
    record_owner_action(settings, "alerts.test", f"{drill.event_id}, failures: {failed}")
    if drill.is_stored and failed < len(outcomes):
        by_link = "open its link while `serve` runs, or " if settings.config.http.public_url else ""
        click.echo(
            f"To acknowledge it, {by_link}run: ruview-actors events acknowledge {drill.event_id}"
        )
    return not failed
