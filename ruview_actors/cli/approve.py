"""`approve`: the owner lets in the OAuth client that shows a code."""

import secrets
import time
from contextlib import closing

import click

from ruview_actors.access import edits
from ruview_actors.access.document import Document
from ruview_actors.access.scopes import Scope, abbreviate, expand
from ruview_actors.access.sign_ins import (
    APPROVAL_S,
    MAX_SIGN_INS,
    SignIn,
    SignInFile,
    digest,
)
from ruview_actors.cli.owner import AGENT, owner_settings
from ruview_actors.cli.policy import change_policy
from ruview_actors.cli.token import ROLE, check_holder
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import quoted
from ruview_actors.storage.database import FAULTS
from ruview_actors.storage.sql import is_absent


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="CODE")
@click.option("--agent", type=AGENT, required=True, help="The name that it will have here.")
@click.option("--role", type=ROLE, help="What it may know. Omit to keep what the agent has.")
def approve(words: tuple[str, ...], agent: str, role: str | None) -> None:
    """Let in the client whose sign-in page shows CODE. It needs `serve --oauth`.

    Approve only a code that you see on the page yourself, or that someone whom you trust reads
    to you: whoever has that page open gets in.

    \b
      ruview-actors approve K7QF2-M9XWD --agent anna-phone --role carer
    """
    check_holder(agent)
    home, typed = owner_settings().home, " ".join(words)
    if is_absent(home.sign_ins):
        raise SetupError(f"no `serve --oauth` has run for {home.config_dir}.")
    try:
        with closing(SignInFile(home)) as file, file.changing() as sign_ins:
            if (code := file.codes.read(typed)) is None:
                raise SetupError(
                    f"{quoted(typed)} is mistyped or too old. Copy the code that the page shows."
                )
            new = SignIn(secrets.token_hex(32), digest(code), time.time() + APPROVAL_S)
            summary = f"{agent}, as {role}" if role else agent
            change_policy("approve", summary, lambda old: _admit(old, sign_ins, new, agent, role))
    except FAULTS as error:
        raise SetupError(f"cannot approve: {error}") from None
    click.echo(f"Approved {summary}. To end it: ruview-actors token revoke {agent}")


def _admit(
    document: Document, sign_ins: dict[str, SignIn], new: SignIn, agent: str, role: str | None
) -> Document:
    """Also clears away what was revoked, has lapsed, or approved the same code before."""
    listed = {token.sha256 for each in document.agents.values() for token in each.tokens}
    for old in list(sign_ins.values()):
        is_over = old.id not in listed or old.expires < time.time()
        if is_over or old.consent_code == new.consent_code:
            del sign_ins[old.id]
            document = edits.change_credential(document, old.id, lambda token: None)
    if len(sign_ins) >= MAX_SIGN_INS:
        raise ValueError(f"{MAX_SIGN_INS} clients are signed in; first `token revoke` some.")
    if role:
        document = edits.give_role(document, agent, Scope(role))
        held = (scope for grant in document.agents[agent].grants for scope in grant.scopes)
        if more := abbreviate(s for s in expand(held) if s not in expand([Scope(role)])):
            raise ValueError(
                f"{agent} also has {', '.join(more)}, which is more than the role {role}. "
                "Choose another --agent, or leave out --role to let the client have that too."
            )
    elif agent not in document.agents:
        raise ValueError(f"{agent} is a new agent, so give it a role, such as --role carer.")
    sign_ins[new.id] = new
    return edits.add_credential(document, agent, new.id, "not yet signed in")
