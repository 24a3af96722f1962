"""`forget`: stop expecting a node that is gone for good."""

import os

import click

from ruview_actors.cli.history import owner_store
from ruview_actors.cli.owner import record_owner_action
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import printable, quoted
from ruview_actors.settings.resolved import load_settings


@click.command()
@click.argument("node")
def forget(node: str) -> None:
    """Stop expecting NODE, whose silence keeps the home from being called empty.

    Its events and history stay; `purge --node` erases those. If it reports again, it is back.
    """
    settings = load_settings(os.environ)
    node_id = settings.layout.node_id(printable(node))
    if node_id in settings.layout.node_ids:
        raise SetupError(
            f"{settings.home.config_file} names node {node_id}; remove it there first."
        )
    with owner_store(settings) as store:
        if not store.forget(node_id):
            raise SetupError(
                f"no node {quoted(node)} is remembered; `ruview-actors watch` lists them"
            )
    record_owner_action(settings, "forget", f"node {node_id}")
    click.echo(f"Node {node_id} is forgotten.")
