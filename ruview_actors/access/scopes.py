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
    ACKNOWLEDGE = "acknowledge"
    HISTORY = "history"
    SUBSCRIBE = "subscribe"
    FLEET = "fleet"
    AUDIT = "audit"
    PAUSE = "pause"
    # Names for sets of the above.
    VITALS = "vitals"
    ALL = "all"
    OCCUPANCY = "occupancy"
    CARER = "carer"
    RESIDENT = "resident"


DEFAULT_SCOPES = (Scope.PRESENCE, Scope.NODES, Scope.PRIMITIVES)
BIOMETRIC_SCOPES = frozenset(
    {Scope.BREATHING, Scope.HEART_RATE, Scope.POSE, Scope.BFLD, Scope.VECTORS}
)
_OCCUPANCY = (Scope.PRESENCE, Scope.NODES, Scope.FLEET)
_CARER = (*_OCCUPANCY, Scope.PRIMITIVES, Scope.EVENTS, Scope.HISTORY, Scope.SUBSCRIBE)
ROLES: dict[Scope, tuple[Scope, ...]] = {
    Scope.OCCUPANCY: _OCCUPANCY,
    Scope.CARER: _CARER,
    # Whoever is sensed may see what a carer sees and who has asked, say "I am fine", and stop it.
    Scope.RESIDENT: (*_CARER, Scope.ACKNOWLEDGE, Scope.AUDIT, Scope.PAUSE),
}
EVERY_SCOPE = (Scope.ALL, Scope.AUDIT, Scope.PAUSE)
_BUNDLES = {
    Scope.ALL: tuple(s for s in Scope if s not in (*EVERY_SCOPE, Scope.VITALS, *ROLES)),
    Scope.VITALS: (Scope.BREATHING, Scope.HEART_RATE),
}
_PARTS = _BUNDLES | ROLES


def expand(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    """Replace `vitals`, `all` and roles with the scopes they stand for."""
    return tuple(dict.fromkeys(part for scope in scopes for part in _PARTS.get(scope, (scope,))))


def abbreviate(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    """The reverse of `expand`, but it names no role."""
    names = expand(scopes)
    for bundle, parts in _BUNDLES.items():
        if set(parts) <= set(names):
            names = (bundle, *(name for name in names if name not in parts))
    return names
