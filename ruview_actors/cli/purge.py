"""`purge`: make the home forget."""

import os
from collections.abc import Callable, Iterator
from itertools import product

import attrs
import click

from ruview_actors.cli.history import owner_store
from ruview_actors.cli.owner import record_owner_action, time_option
from ruview_actors.model.errors import SetupError
from ruview_actors.model.nodes import named_nodes
from ruview_actors.model.text import printable
from ruview_actors.model.times import iso_utc
from ruview_actors.settings.resolved import Settings, load_settings
from ruview_actors.storage.archive import SAVED_BY_RESTORE
from ruview_actors.storage.sql import StorageError
from ruview_actors.vectors.purges import purge_vectors


@click.command()
@click.option("--node", help="Only this node or room.")
@click.option("--before", help="Only what is older: an ISO time, Unix ms, or an age such as 7d.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def purge(node: str | None, before: str | None, yes: bool) -> None:
    """Erase stored events, history and poses for good. The audit trail is kept."""
    settings = load_settings(os.environ)
    node_ids = (None,) if node is None else settings.layout.nodes_meant(printable(node))
    if "" in node_ids or not node_ids:
        raise SetupError("--node is empty; leave it out to erase every node")
    before_ms = None if before is None else time_option("--before", before, settings)
    extent = "all nodes" if node is None else named_nodes(list(filter(None, node_ids)))
    extent += ", at any time" if before_ms is None else f", before {iso_utc(before_ms)}"
    if not yes:
        question = f"Erase the events (open falls too), history and poses of {extent}?"
        click.confirm(question, abort=True, err=True)

    # Trouble with one file must not leave the other's data in place.
    failures = []
    for node_id, (erase, whose) in product(node_ids, _erasures(settings)):
        try:
            click.echo(erase(whose, node_id, before_ms))
        except (SetupError, StorageError) as error:
            failures.append(str(error))
    for copy in settings.home.data_dir.glob(SAVED_BY_RESTORE):
        try:
            copy.unlink()
            click.echo(f"Deleted {copy}, which `restore` had saved.")
        except OSError as error:
            failures.append(f"cannot delete {copy}: {error.strerror}")
    record_owner_action(settings, "purge", f"{extent}{', incomplete' if failures else ''}")
    if failures:
        raise SetupError(f"the purge is incomplete: {'; '.join(failures)}")


def _erasures(settings: Settings) -> Iterator[tuple[Callable[..., str], Settings]]:
    yield from ((_erase_history, settings), (_erase_poses, settings))
    if settings.home.data_url:  # files from before the home moved to PostgreSQL
        left = attrs.evolve(settings, home=attrs.evolve(settings.home, data_url=None))
        for erase, path in (
            (_erase_history, left.home.history_file),
            (_erase_poses, left.vector_file),
        ):
            if path and path.exists():
                yield erase, left


def _erase_history(settings: Settings, node_id: str | None, before_ms: int | None) -> str:
    with owner_store(settings) as store:
        events, days = store.purge(node_id, before_ms)
        store.scrub()
    return f"Events erased: {events}. Node-days of history erased: {days}."


def _erase_poses(settings: Settings, node_id: str | None, before_ms: int | None) -> str:
    count = purge_vectors(settings, node_id=node_id, before_ms=before_ms)
    where = settings.home.data_url or "the file"
    return f"Poses erased from {where}: {count}. Running servers forget those in memory too."
