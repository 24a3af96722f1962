"""`policy`: who may know what."""

import time
from collections.abc import Callable, Iterator

import attrs
import click

from ruview_actors.access import edits
from ruview_actors.access.document import EVERYONE, Document, Grant, render
from ruview_actors.access.policy_file import edit_policy, read_policy
from ruview_actors.access.scopes import Scope
from ruview_actors.cli.owner import AGENT, Parsed, owner_settings, record_owner_action
from ruview_actors.model.errors import SetupError
from ruview_actors.model.structuring import structure
from ruview_actors.model.text import printable
from ruview_actors.model.times import iso_utc, now_ms, parse_duration

_LONGEST_S = 100 * 365 * 86_400


def _duration(text: str) -> float:
    if not 0 < (seconds := parse_duration(text)) <= _LONGEST_S:
        raise ValueError("the duration must be above 0 and at most 100 years")
    return seconds


def _scopes(text: str) -> tuple[Scope, ...]:
    return tuple(structure(word, Scope) for word in text.replace(",", " ").split() or [text])


_DURATION = Parsed("duration", _duration)
_SCOPES = Parsed("scope", _scopes)


def change_policy(action: str, summary: str, change: Callable[[Document], Document]) -> Document:
    settings = owner_settings()
    settings.home.create()
    document = edit_policy(settings.home.policy_file, change)
    record_owner_action(settings, action, summary)
    return document


@click.group()
def policy() -> None:
    """Decide who may know what. Running servers follow within a second."""


@policy.command(epilog=f"Scopes: {', '.join(Scope)}.")
@click.argument("agent", type=AGENT)
@click.argument("scopes", type=_SCOPES, nargs=-1, required=True, metavar="SCOPE...")
@click.option("--node", "nodes", multiple=True, metavar="ID", help="Only this node. Repeatable.")
@click.option("--for", "lasting_s", type=_DURATION, help="Expire after this long, such as 2h.")
@click.option("--max-subscription", type=_DURATION, help="The longest subscription.  [default: 1h]")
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
    node_ids = tuple(dict.fromkeys(map(owner_settings().layout.node_id, nodes)))
    expires = None if lasting_s is None else iso_utc(now_ms() + int(lasting_s * 1000))
    new = Grant(sum(scopes, ()), node_ids or None, expires, max_subscription)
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
def pause() -> None:
    """Stop all sensing answers, deliveries, alerts and recording."""
    change_policy("policy.pause", "paused", lambda document: attrs.evolve(document, paused=True))
    click.echo(
        "Paused. Falls are neither recorded nor alerted until `ruview-actors policy resume`."
    )


@policy.command()
def resume() -> None:
    """End a pause."""
    change_policy("policy.resume", "resumed", lambda document: attrs.evolve(document, paused=False))
    click.echo("Resumed.")


@policy.command()
@click.option("--json", "as_json", is_flag=True, help="In the format of policy.json.")
def show(as_json: bool) -> None:
    """Print every agent's grants."""
    document = read_policy(owner_settings().home.policy_file)
    click.echo(render(document).rstrip() if as_json else "\n".join(_lines(document)))


def _lines(document: Document) -> Iterator[str]:
    if document.paused:
        yield "PAUSED: nothing is answered, alerted or recorded.\n"
    yield EVERYONE
    yield from (f"  {line}" for line in [*map(_described, document.everyone)] or ["nothing"])
    for name, agent in document.agents.items():
        yield f"{name} (tokens: {len(agent.tokens)})" if agent.tokens else name
        yield from (f"  {_described(grant)}" for grant in agent.grants)
        if agent.revoked:
            yield f"  not as everyone: {', '.join(agent.revoked)}"


def _described(grant: Grant) -> str:
    text = ", ".join(grant.scopes)
    text += " on every node" if grant.nodes is None else f" on node {', '.join(grant.nodes)}"
    if (expiry := grant.expiry()) is not None:
        text += f", {'until' if time.time() < expiry else 'EXPIRED at'} {grant.expires}"
    if grant.max_subscription_s:
        text += f", subscriptions up to {grant.max_subscription_s:g} s"
    return printable(text)
