"""The kinds of knowledge that the owner grants."""

from collections.abc import Iterable
from enum import StrEnum


class Scope(StrEnum):
    PRESENCE = "presence"
    NODES = "nodes"
    PRIMITIVES = "primitives"
    BREATHING = "breathing"
    HEART_RATE = "heart_rate"
    POSE = "pose"
    BFLD = "bfld"
    VECTORS = "vectors"
    EVENTS = "events"
    HISTORY = "history"
    SUBSCRIBE = "subscribe"
    FLEET = "fleet"
    AUDIT = "audit"
    VITALS = "vitals"
    ALL = "all"


DEFAULT_SCOPES = (Scope.PRESENCE, Scope.NODES, Scope.PRIMITIVES)
BIOMETRIC_SCOPES = frozenset(
    {Scope.BREATHING, Scope.HEART_RATE, Scope.POSE, Scope.BFLD, Scope.VECTORS}
)
_BUNDLES = {
    Scope.ALL: tuple(s for s in Scope if s not in (Scope.AUDIT, Scope.VITALS, Scope.ALL)),
    Scope.VITALS: (Scope.BREATHING, Scope.HEART_RATE),
}


def expand(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    """Replace `vitals` and `all` with the scopes they stand for."""
    return tuple(dict.fromkeys(part for scope in scopes for part in _BUNDLES.get(scope, (scope,))))


def abbreviate(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    """The reverse of `expand`."""
    names = expand(scopes)
    for bundle, parts in _BUNDLES.items():
        if set(parts) <= set(names):
            names = (bundle, *(name for name in names if name not in parts))
    return names
