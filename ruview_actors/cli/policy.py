"""`policy`: who may know what."""

import time
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import partial
from typing import BinaryIO

import click

from ruview_actors.access import edits
from ruview_actors.access.document import (
    EVERYONE,
    MAX_FILE_BYTES,
    BrokenPolicy,
    Document,
    Grant,
    parse,
    render,
)
from ruview_actors.access.policy_file import edit_policy, read_policy, replace_policy, stored_policy
from ruview_actors.access.scopes import Scope
from ruview_actors.access.switches import Switch, running
from ruview_actors.cli.owner import AGENT, Parsed, owner_settings, record_owner_action
from ruview_actors.model.errors import SetupError
from ruview_actors.model.structuring import structure
from ruview_actors.model.text import printable
from ruview_actors.model.times import iso_utc, now_ms, parse_duration
from ruview_actors.storage.sql import StorageError

_LONGEST_S = 100 * 365 * 86_400


def _duration(text: str) -> float:
    if not 0 < (seconds := parse_duration(text)) <= _LONGEST_S:
        raise ValueError("the duration must be above 0 and at most 100 years")
    return seconds


def _scopes(text: str) -> tuple[Scope, ...]:
    return tuple(structure(word, Scope) for word in text.replace(",", " ").split() or [text])


DURATION = Parsed("duration", _duration)
_SCOPES = Parsed("scope", _scopes)


def change_policy(action: str, summary: str, change: Callable[[Document], Document]) -> Document:
    settings = owner_settings()
    settings.home.create()
    document = edit_policy(settings.home, change)
    record_owner_action(settings, action, summary)
    return document


@click.group()
def policy() -> None:
    """Decide who may know what. Running servers follow within a second."""


@policy.command(epilog=f"Scopes: {', '.join(Scope)}.")
@click.argument("agent", type=AGENT)
@click.argument("scopes", type=_SCOPES, nargs=-1, required=True, metavar="SCOPE...")
@click.option(
    "--node", "nodes", multiple=True, metavar="ID", help="Only this node or room. Repeatable."
)
@click.option("--for", "lasting_s", type=DURATION, help="Expire after this long, such as 2h.")
@click.option("--max-subscription", type=DURATION, help="The longest subscription.  [default: 1h]")
def grant(
    agent: str,
    scopes: tuple[tuple[Scope, ...], ...],
    nodes: tuple[str, ...],
    lasting_s: float | None,
    max_subscription: float | None,
) -> None:
    """Let AGENT, or `everyone`, use these scopes."""
    if not all(node.strip() for node in nodes):
        raise SetupError("--node is empty; give a node's id or name, or leave it out for all.")
    # Stored as ids, so that giving a name to another node later cannot move the grant.
    node_ids = owner_settings().layout.nodes_meant(*nodes)
    expires = None if lasting_s is None else iso_utc(now_ms() + int(lasting_s * 1000))
    new = Grant(sum(scopes, ()), node_ids if nodes else None, expires, max_subscription)
    summary = f"{agent}: {_described(new)}"
    change_policy("policy.grant", summary, lambda document: edits.grant(document, agent, new))
    click.echo(f"Granted to {summary}")


@policy.command()
@click.argument("agent", type=AGENT)
@click.argument("scopes", type=_SCOPES, nargs=-1, metavar="[SCOPE]...")
def revoke(agent: str, scopes: tuple[tuple[Scope, ...], ...]) -> None:
    """Take these scopes from AGENT or `everyone`; with none named, take all."""
    named = sum(scopes, ())
    summary = f"{agent}: {', '.join(named) or 'every scope'}"
    change_policy("policy.revoke", summary, lambda document: edits.revoke(document, agent, named))
    click.echo(f"Revoked from {summary}")
    if agent == EVERYONE:
        click.echo("Grants to named agents still hold; see `ruview-actors policy show`.")


@policy.command()
@click.option("--for", "lasting_s", type=DURATION, help="Resume after this long, such as 2h.")
@click.option("--keep-falls", is_flag=True, help="Still record and alert falls.")
def pause(lasting_s: float | None, keep_falls: bool) -> None:
    """Stop all sensing answers, deliveries, alerts and recording.

    Those who get alerts are told when the pause begins and ends.
    """
    terms = Switch.from_now(lasting_s, keep_falls=keep_falls)
    summary = (
        f"paused{f' until {terms.until}' if terms.until else ''}{', keeping falls' * keep_falls}"
    )
    change_policy("policy.pause", summary, partial(edits.pause, terms=terms))
    click.echo(f"Paused {describe_pause(terms, owner_settings().time_zone)}.")


def describe_pause(terms: Switch, zone: tzinfo) -> str:
    falls = "still recorded and alerted" if terms.keep_falls else "neither recorded nor alerted"
    return f"{terms.ending(zone, '`ruview-actors policy resume`')}. Falls are {falls}"


@policy.command()
def resume() -> None:
    """End a pause."""
    change_policy("policy.resume", "resumed", partial(edits.pause, terms=None))
    click.echo("Resumed.")


@policy.command()
@click.option("--json", "as_json", is_flag=True, help="In the format of policy.json.")
def show(as_json: bool) -> None:
    """Print every agent's grants."""
    settings = owner_settings()
    document = read_policy(settings.home)
    click.echo(
        render(document).rstrip() if as_json else "\n".join(_lines(document, settings.time_zone))
    )


@policy.command()
def export() -> None:
    """Print the policy as JSON, to be edited and given to `policy import`."""
    home = owner_settings().home
    try:
        click.echo(stored_policy(home) or render(read_policy(home)), nl=False)
    except (OSError, StorageError) as error:
        raise SetupError(str(error)) from None


@policy.command("import")
@click.argument("file", type=click.File("rb"))
def import_(file: BinaryIO) -> None:
    """Replace all grants, tokens and switches with those in FILE, or in stdin for `-`."""
    try:
        document = parse(file.read(MAX_FILE_BYTES + 1))
    except BrokenPolicy as error:
        raise SetupError(f"{file.name}: {error}. The policy is unchanged.") from None
    settings = owner_settings()
    settings.home.create()
    replace_policy(settings.home, lambda _: render(document))
    tokens = sum(len(agent.tokens) for agent in document.agents.values())
    summary = f"named agents: {len(document.agents)}, tokens: {tokens}"
    record_owner_action(settings, "policy.import", summary)
    click.echo(f"Imported; {summary}.")


def _lines(document: Document, zone: tzinfo) -> Iterator[str]:
    if terms := document.pause_at(time.time()):
        yield f"PAUSED {describe_pause(terms, zone)}.\n"
    if away := running(document.away, time.time()):
        yield f"AWAY {away.ending(zone, 'it is ended')}, unless someone has been sensed since.\n"
    yield EVERYONE
    yield from (f"  {line}" for line in [*map(_described, document.everyone)] or ["nothing"])
    for name, agent in document.agents.items():
        yield f"{name} (tokens: {len(agent.tokens)})" if agent.tokens else name
        yield from (f"  {_described(grant)}" for grant in agent.grants)
        yield from (f"  OAuth: {printable(t.client)}" for t in agent.tokens if t.client)
        if agent.role:
            yield f"  in the role {agent.role}, so not as everyone"
        elif agent.revoked:
            yield f"  not as everyone: {', '.join(agent.revoked)}"


def _described(grant: Grant) -> str:
    text = ", ".join(grant.scopes)
    text += " on every node" if grant.nodes is None else f" on node {', '.join(grant.nodes)}"
    if (expiry := grant.expiry()) is not None:
        text += f", {'until' if time.time() < expiry else 'EXPIRED at'} {grant.expires}"
    if grant.max_subscription_s:
        text += f", subscriptions up to {grant.max_subscription_s:g} s"
    return printable(text)
