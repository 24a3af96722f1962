"""`token`: each agent's credential for HTTP."""

import click

from ruview_actors.access import edits
from ruview_actors.access.document import EVERYONE
from ruview_actors.access.policy_file import read_policy
from ruview_actors.access.scopes import ROLES
from ruview_actors.cli.owner import AGENT, owner_settings
from ruview_actors.cli.policy import change_policy
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import printable

ROLE = click.Choice([role.value for role in ROLES], case_sensitive=False)


def check_holder(agent: str) -> None:
    if agent in (EVERYONE, "anonymous"):
        raise SetupError(
            f"`{agent}` is not one agent, so it cannot have a token or a role; choose a name."
        )


def create_token(agent: str) -> str:
    check_holder(agent)
    secret = edits.new_token()
    change_policy("token.create", agent, lambda document: edits.add_token(document, agent, secret))
    return secret


@click.group()
def token() -> None:
    """Manage the tokens that tell HTTP agents apart. Once one exists, every request needs one."""


@token.command()
@click.argument("agent", type=AGENT)
def create(agent: str) -> None:
    """Print a new token for AGENT. Only its hash is kept, so it is shown this once."""
    click.echo(create_token(agent))


@token.command("list")
def list_tokens() -> None:
    """List who has a token, and since when."""
    settings = owner_settings()
    lines = [
        f"{name:<24} {printable(stored.created or '')}"
        + (f"  OAuth: {printable(stored.client)}" if stored.client else "")
        for name, agent in read_policy(settings.home).agents.items()
        for stored in agent.tokens
    ]
    if settings.bearer_token:
        lines.append(f"{'default':<24} from RUVIEW_BEARER_TOKEN")
    click.echo("\n".join(lines) or "No agent has a token.")


@token.command()
@click.argument("agent", type=AGENT)
def revoke(agent: str) -> None:
    """Revoke every token and OAuth sign-in of AGENT, and so end its sessions."""
    change_policy("token.revoke", agent, lambda document: edits.revoke_tokens(document, agent))
    click.echo(f"Revoked the tokens of {agent}.")
