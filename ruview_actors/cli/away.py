"""`away`: an empty home is no cause for alarm."""

from functools import partial

import attrs
import click

from ruview_actors.access.switches import Switch
from ruview_actors.cli.owner import owner_settings
from ruview_actors.cli.policy import DURATION, change_policy
from ruview_actors.model.errors import SetupError


@click.command()
@click.option("--for", "lasting_s", type=DURATION, help="End after this long at most, such as 7d.")
@click.option("--end", is_flag=True, help="End it now.")
def away(lasting_s: float | None, end: bool) -> None:
    """Say that the resident is away, so that an empty home raises no incident.

    Falls still alert. It ends when someone is sensed again.
    """
    if end and lasting_s:
        raise SetupError("give --for or --end, not both.")
    switch = None if end else Switch.from_now(lasting_s)
    summary = f"away until {switch.until or 'sensed'}" if switch else "ended"
    change_policy("home.away", summary, partial(attrs.evolve, away=switch))
    if switch is None:
        click.echo("No longer away.")
    else:
        ending = switch.ending(owner_settings().time_zone, "`ruview-actors away --end`")
        click.echo(f"Away {ending}, or until someone is sensed again. Falls still alert.")
