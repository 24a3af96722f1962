"""`events`: what happened in the home."""

import click
import msgspec

from ruview_actors.access.trail import OWNER
from ruview_actors.cli.history import owner_store
from ruview_actors.cli.owner import owner_settings, record_owner_action, time_option
from ruview_actors.history.journal import Selection
from ruview_actors.history.status import seen_from_outside
from ruview_actors.model.errors import SetupError
from ruview_actors.model.events import MAX_NOTE_LENGTH, Event, EventKind
from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.text import printable, quoted
from ruview_actors.storage.reserve import with_room

_KINDS = click.Choice([kind.value for kind in EventKind], case_sensitive=False)


@click.group(invoke_without_command=True)
@click.option("--node", help="Only this node, by id or name.")
@click.option("--kind", type=_KINDS, help="Only this kind.")
@click.option("--open", "open_only", is_flag=True, help="Only unacknowledged incidents.")
@click.option("--since", default="0", help="An ISO time, Unix ms, or an age such as 8h.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=50, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
@click.pass_context
def events(
    context: click.Context,
    node: str | None,
    kind: str | None,
    open_only: bool,
    since: str,
    limit: int,
    as_json: bool,
) -> None:
    """Show the newest incidents, arrivals and other events, oldest first."""
    if context.invoked_subcommand:
        return
    settings = owner_settings()
    selection = Selection(
        nodes=ALL_NODES
        if node is None
        else NodeFilter(frozenset(settings.layout.nodes_meant(node))),
        kind=None if kind is None else EventKind(kind),
        open_only=open_only,
        since_ms=time_option("--since", since, settings),
    )
    with owner_store(settings) as store:
        if node is not None and not store.journal.subjects(selection):
            click.echo(f"No event is stored for a node {quoted(node)}.", err=True)
        found = store.journal.page(selection, None, limit)
        recording = seen_from_outside(settings.home, store.coverage())
    for event in found:
        click.echo(msgspec.json.encode(event) if as_json else _line(event))
    if recording.problem or not found:
        click.echo(recording.caveat(), err=True)


@events.command()
@click.argument("event_id")
@click.option("--note", default="", help="What was found or done.")
def acknowledge(event_id: str, note: str) -> None:
    """Close an incident, which stops its repeated alerts."""
    if len(note) > MAX_NOTE_LENGTH:
        raise SetupError(f"--note: the limit is {MAX_NOTE_LENGTH} characters")
    settings = owner_settings()
    with owner_store(settings) as store:
        terms = (printable(event_id), ALL_NODES, OWNER, printable(note))
        event = with_room(settings.home.data_dir, lambda: store.journal.acknowledge(*terms))
    if event is None:
        raise SetupError(f"there is no event {quoted(event_id)}; `ruview-actors events` lists them")
    record_owner_action(settings, "events.acknowledge", event.event_id)
    click.echo(_line(event))


def _line(event: Event) -> str:
    line = f"{event.time}  {event.event_id}  {event.describe()}"
    if event.after_gap:
        line += "  (some time before; there was no data)"
    if event.is_open:
        line += "  [OPEN]"
    elif event.acknowledged:
        line += f"  [acknowledged by {event.acknowledged_by}]"
    return printable(f"{line} {event.note}" if event.note else line)
