"""The owner's changes, as pure functions from one policy document to the next."""

import hashlib
import secrets
from collections.abc import Callable, Iterable

import attrs

from ruview_actors.access.document import EVERYONE, Agent, Document, Grant, Token
from ruview_actors.access.scopes import EVERY_SCOPE, Scope, abbreviate, expand
from ruview_actors.access.switches import Switch
from ruview_actors.model.times import iso_utc, now_ms


def grant(document: Document, agent: str, new: Grant) -> Document:
    """What an older grant said of the same scopes on the same nodes is replaced."""

    def added(grants: tuple[Grant, ...]) -> tuple[Grant, ...]:
        same = [old for old in grants if set(old.nodes or "") == set(new.nodes or "")]
        return (*(old for old in grants if old not in same), *_without(same, new.scopes), new)

    if agent == EVERYONE:
        return attrs.evolve(document, everyone=added(document.everyone))
    entry = document.agents.get(agent, Agent())
    return _with_agent(document, agent, attrs.evolve(entry, grants=added(entry.grants)))


def revoke(document: Document, agent: str, scopes: tuple[Scope, ...]) -> Document:
    """Take `scopes` away however they were held. No scopes means every one."""
    scopes = scopes or EVERY_SCOPE
    if agent == EVERYONE:
        return attrs.evolve(document, everyone=_without(document.everyone, scopes))
    entry = document.agents.get(agent, Agent())
    entry = attrs.evolve(
        entry, grants=_without(entry.grants, scopes), revoked=abbreviate(entry.revoked + scopes)
    )
    return _with_agent(document, agent, entry)


def give_role(document: Document, agent: str, role: Scope) -> Document:
    """It replaces the agent's earlier role, and leaves its other grants."""
    entry = document.agents.get(agent, Agent())
    others = tuple(old for old in entry.grants if old.scopes != (entry.role,))
    document = _with_agent(document, agent, attrs.evolve(entry, role=role, grants=others))
    return grant(document, agent, Grant((role,)))


def pause(document: Document, terms: Switch | None) -> Document:
    """None resumes."""
    return attrs.evolve(document, paused=bool(terms and terms.until is None), pause=terms)


def new_token() -> str:
    return f"rva_{secrets.token_urlsafe(32)}"


def add_token(document: Document, agent: str, token: str) -> Document:
    return add_credential(document, agent, hashlib.sha256(token.encode()).hexdigest())


def add_credential(
    document: Document, agent: str, sha256: str, client: str | None = None
) -> Document:
    stored = Token(sha256, iso_utc(now_ms()), client)
    entry = document.agents.get(agent, Agent())
    entry = attrs.evolve(entry, tokens=(*entry.tokens, stored))
    return attrs.evolve(_with_agent(document, agent, entry), require_token=True)


def change_credential(
    document: Document, sha256: str, change: Callable[[Token], Token | None]
) -> Document:
    """None removes it."""

    def changed(agent: Agent) -> Agent:
        tokens = (change(token) if token.sha256 == sha256 else token for token in agent.tokens)
        return attrs.evolve(agent, tokens=tuple(filter(None, tokens)))

    return attrs.evolve(document, agents={k: changed(v) for k, v in document.agents.items()})


def revoke_tokens(document: Document, agent: str) -> Document:
    entry = document.agents.get(agent, Agent())
    if not entry.tokens:
        raise ValueError(f"{agent} has no token; `token list` shows who has")
    document = _with_agent(document, agent, attrs.evolve(entry, tokens=()))
    return attrs.evolve(document, require_token=True)


def _with_agent(document: Document, name: str, agent: Agent) -> Document:
    return attrs.evolve(document, agents={**document.agents, name: agent})


def _without(grants: Iterable[Grant], scopes: tuple[Scope, ...]) -> tuple[Grant, ...]:
    removed = expand(scopes)
    narrowed = (
        old
        if set(removed).isdisjoint(expand(old.scopes))
        else attrs.evolve(old, scopes=abbreviate(s for s in expand(old.scopes) if s not in removed))
        for old in grants
    )
    return tuple(kept for kept in narrowed if kept.scopes)


def keep_revocations(backup: Document, present: Document) -> Document:
    """`backup` without the tokens and scopes that the owner has taken away since."""

    def lost(old: Iterable[Grant], new: Iterable[Grant]) -> set[Scope]:
        held, kept = (expand(s for grant in each for s in grant.scopes) for each in (old, new))
        return set(held) - set(kept)

    if present.everyone != Document().everyone and (
        scopes := lost(backup.everyone, present.everyone)
    ):
        backup = revoke(backup, EVERYONE, tuple(scopes))
    for name in backup.agents.keys() & present.agents.keys():
        old, new = backup.agents[name], present.agents[name]
        listed = {token.sha256 for token in new.tokens}
        tokens = tuple(token for token in old.tokens if token.sha256 in listed)
        backup = _with_agent(backup, name, attrs.evolve(old, tokens=tokens))
        revoked = set(expand(new.revoked))
        if scopes := revoked & lost(old.grants, new.grants) | (revoked - set(expand(old.revoked))):
            backup = revoke(backup, name, tuple(sorted(scopes)))
    return attrs.evolve(backup, require_token=backup.require_token or present.require_token)
