"""The one function that says yes or no. The gate and the policy tools both ask it."""

import math
import shlex
import time
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct

from ruview_actors.access.audit import Audit
from ruview_actors.access.policy import UNCONFIRMED, Policy
from ruview_actors.access.rules import Identity, Rules
from ruview_actors.access.scopes import BIOMETRIC_SCOPES, Scope, abbreviate
from ruview_actors.model.nodes import NodeFilter

Needs = tuple[Scope, ...]  # unbundled scopes


class Denial(Struct, frozen=True, gc=False):
    reason: str  # for the audit trail
    message: str  # for the agent, with the remedy
    temporary: bool = False  # no grant is lacking, so a subscription outlives it


_TOKEN_REVOKED = Denial(
    "token revoked", "This credential is no longer accepted. Ask the owner for a token."
)
_ALLOWED_IN_A_PAUSE = frozenset({Scope.AUDIT, Scope.PAUSE, Scope.ACKNOWLEDGE})


class Authority:
    def __init__(
        self, policy: Policy, audit: Audit, peers_of: Callable[[str], Iterable[str] | None]
    ) -> None:
        """`peers_of` gives the nodes that share a node's server, or None for an unknown node."""
        self.policy = policy
        self.audit = audit
        self._peers_of = peers_of

    def deny(self, who: Identity, needs: Needs, node_id: str | None) -> Denial | None:
        """Why `who` may not use these scopes on this node (None: on any), or None if it may."""
        rules = self.policy.rules
        if who.credential not in rules.credentials:
            return _TOKEN_REVOKED
        now = time.time()
        # A process that was frozen has requests in hand before its policy actor has run.
        if rules.problem is not None or now > self.policy.trusted_until:
            message = f"Everything is denied: {rules.problem or UNCONFIRMED}."
            return Denial("policy unavailable", message, temporary=True)
        if not rules.grants(who.agent, needs, node_id, now):
            return _not_granted(rules, who.agent, needs, node_id, now)
        if rules.paused and needs and _ALLOWED_IN_A_PAUSE.isdisjoint(needs):
            return _paused(rules)
        if self.audit.failure is not None and not BIOMETRIC_SCOPES.isdisjoint(needs):
            message = (
                "Biometric data is withheld while the audit trail cannot be written "
                f"({self.audit.failure}). The owner can run `ruview-actors doctor`."
            )
            return Denial("audit trail unwritable", message, temporary=True)
        return None

    def deny_server(self, who: Identity, needs: Needs, node_id: str) -> Denial | None:
        """As `deny`, for data that upstream pools over all nodes of this node's server."""
        if denial := self.deny(who, needs, node_id):
            return denial
        peers = self._peers_of(node_id)
        for scope in needs:
            granted = self.granted(who.agent, (scope,))
            # The other nodes of a server that has not reported yet are unknown.
            if not (granted.is_all or (peers is not None and granted.covers(peers))):
                denial = _lacks(who.agent, (scope,), None)
                cause = "This data belongs to a whole server, so it needs all of its nodes. "
                return Denial(f"{denial.reason} for the whole server", cause + denial.message)
        return None

    def granted(self, agent: str, needs: Needs) -> NodeFilter:
        """The nodes that all of these scopes are granted for. `deny` still has the last word."""
        return self.policy.rules.granted(agent, needs, time.time())

    def visible(self, agent: str) -> NodeFilter:
        return self.policy.rules.visible(agent, time.time())

    def expiry(self, agent: str, needs: Needs, node_id: str | None) -> float:
        """Unix seconds at which the first of these scopes lapses; infinite if none does."""
        rules, now = self.policy.rules, time.time()
        lapses = (
            max((permit.expires for permit in rules.permits(agent, s, node_id, now)), default=now)
            for s in needs
        )
        return min(lapses, default=math.inf)

    def subscription_cap(self, agent: str, needs: Needs, node_id: str | None) -> float:
        """The longest subscription, in seconds, that these grants allow from now."""
        now = time.time()
        permits = self.policy.rules.permits(agent, Scope.SUBSCRIBE, node_id, now)
        cap = max((permit.max_subscription_s for permit in permits), default=0)
        return min(cap, self.expiry(agent, needs, node_id) - now)


def _paused(rules: Rules) -> Denial:
    until = f" until {rules.pause.until}" if rules.pause and rules.pause.until else ""
    message = (
        f"The owner has paused sensing answers{until}. "
        f"{'Falls still alert. ' * rules.keep_falls}`ruview-actors policy resume` ends the pause."
    )
    return Denial("paused", message, temporary=True)


def _not_granted(rules: Rules, agent: str, needs: Needs, node_id: str | None, now: float) -> Denial:
    return _lacks(
        agent, tuple(s for s in needs if not rules.permits(agent, s, node_id, now)), node_id
    )


@lru_cache(maxsize=4096)  # filtering a fleet meets the same denials again and again
def _lacks(agent: str, missing: Needs, node_id: str | None) -> Denial:
    scopes = " ".join(abbreviate(missing))
    command = f"ruview-actors policy grant {agent} {scopes}"
    if node_id is not None:
        command += f" --node {shlex.quote(node_id)}"
    return Denial(
        f"not granted: {scopes}",
        f"Agent {agent} has no grant for {scopes}. Ask the owner, who can run: {command}",
    )
