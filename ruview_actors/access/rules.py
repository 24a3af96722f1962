"""An immutable rule set, and the pure questions that it answers."""

import hashlib
import hmac
import math
from collections.abc import Iterable, Mapping

import attrs
from msgspec import Struct

from ruview_actors.access.document import DEFAULT_SUBSCRIPTION_S, Document, Grant
from ruview_actors.access.scopes import Scope, expand
from ruview_actors.access.switches import Switch
from ruview_actors.model.nodes import ALL_NODES, NO_NODES, NodeFilter
from ruview_actors.settings.layout import Layout

# A credential is the SHA-256 of a token, the id of an OAuth approval, or one of these.
LOCAL = b"local"  # stdio and scripts: whoever started the process
ANONYMOUS = b"anonymous"  # a loopback caller, while no token is required
_LOOKUP_BYTES = 8
_ABOUT_NO_NODE = {Scope.FLEET, Scope.SUBSCRIBE, Scope.PAUSE}


class Identity(Struct, frozen=True, gc=False):
    """Who asks. It stays the same while an OAuth client's tokens come and go."""

    agent: str
    credential: bytes


class Permit(Struct, frozen=True, gc=False):
    nodes: NodeFilter
    expires: float  # Unix seconds; infinite if never
    max_subscription_s: float

    def covers(self, node_id: str | None, now: float) -> bool:
        ids = self.nodes.ids
        return now < self.expires and (ids is None or node_id is None or node_id in ids)


Permits = Mapping[Scope, tuple[Permit, ...]]
ANONYMOUS_IDENTITY = Identity("anonymous", ANONYMOUS)


@attrs.frozen
class Rules:
    everyone: Permits = attrs.Factory(dict)
    agents: Mapping[str, Permits] = attrs.Factory(dict)
    tokens: Mapping[bytes, Identity] = attrs.Factory(dict)  # by the start of the digest
    credentials: frozenset[bytes] = frozenset({LOCAL})
    pause: Switch | None = None  # each only while it is in force
    away: Switch | None = None
    paused: bool = attrs.field(init=False)
    keep_falls: bool = attrs.field(init=False)  # paused, but for falls
    problem: str | None = None  # why everything is denied; safe to show to any caller
    with_role: frozenset[str] = frozenset()

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "paused", self.pause is not None)
        object.__setattr__(self, "keep_falls", bool(self.pause and self.pause.keep_falls))

    @classmethod
    def compile(
        cls, document: Document, layout: Layout, *, default_token: str | None, exposed: bool
    ) -> "Rules":
        """`exposed` servers are reachable from other machines, so they always want a token."""
        everyone = _permits(document.everyone, layout)
        agents: dict[str, Permits] = {}
        identities = []
        for name, agent in document.agents.items():
            own = _permits(agent.grants, layout)
            for scope in () if agent.role else everyone.keys() - expand(agent.revoked):
                own[scope] = own.get(scope, ()) + everyone[scope]
            agents[name] = own
            identities += [Identity(name, bytes.fromhex(token.sha256)) for token in agent.tokens]
        if default_token:
            identities.append(Identity("default", hashlib.sha256(default_token.encode()).digest()))
        credentials = {LOCAL, *(identity.credential for identity in identities)}
        if not (identities or document.require_token or exposed):
            credentials.add(ANONYMOUS)
        tokens = {identity.credential[:_LOOKUP_BYTES]: identity for identity in identities}
        with_role = frozenset(name for name, agent in document.agents.items() if agent.role)
        return cls(everyone, agents, tokens, frozenset(credentials), with_role=with_role)

    def identify(self, token: bytes | None) -> Identity | None:
        if token is None:
            return ANONYMOUS_IDENTITY if ANONYMOUS in self.credentials else None
        # The lookup's timing depends on a hash, which tells nothing about any token.
        return self.holder_of(hashlib.sha256(token).digest())

    def holder_of(self, digest: bytes) -> Identity | None:
        identity = self.tokens.get(digest[:_LOOKUP_BYTES])
        return identity if identity and hmac.compare_digest(identity.credential, digest) else None

    def permits(self, agent: str, scope: Scope, node_id: str | None, now: float) -> list[Permit]:
        """The grants in force for one unbundled scope on this node or, for None, on any."""
        held = self.agents.get(agent, self.everyone).get(scope, ())
        return [permit for permit in held if permit.covers(node_id, now)]

    def grants(self, agent: str, scopes: Iterable[Scope], node_id: str | None, now: float) -> bool:
        """Whether each of these unbundled scopes has a grant in force."""
        held = self.agents.get(agent, self.everyone)
        for scope in scopes:
            for permit in held.get(scope, ()):
                if permit.covers(node_id, now):
                    break
            else:
                return False
        return True

    def granted(self, agent: str, scopes: Iterable[Scope], now: float) -> NodeFilter:
        """The nodes for which each of these unbundled scopes has a grant in force."""
        granted = ALL_NODES
        for scope in scopes:
            nodes = NO_NODES
            for permit in self.permits(agent, scope, None, now):
                nodes |= permit.nodes
            granted &= nodes
        return granted

    def visible(self, agent: str, now: float) -> NodeFilter:
        """The nodes of whose existence the agent may learn."""
        nodes = NO_NODES
        for scope in self.agents.get(agent, self.everyone).keys() - _ABOUT_NO_NODE:
            nodes |= self.granted(agent, (scope,), now)
        return nodes


def _permits(grants: Iterable[Grant], layout: Layout) -> dict[Scope, tuple[Permit, ...]]:
    permits: dict[Scope, tuple[Permit, ...]] = {}
    for grant in grants:
        if grant.nodes == ():
            continue
        expiry = grant.expiry()
        permit = Permit(
            ALL_NODES
            if grant.nodes is None
            else NodeFilter(frozenset(layout.nodes_meant(*grant.nodes))),
            math.inf if expiry is None else expiry,
            grant.max_subscription_s or DEFAULT_SUBSCRIPTION_S,
        )
        for scope in expand(grant.scopes):
            permits[scope] = (*permits.get(scope, ()), permit)
    return permits
