"""The result of one check. It holds no reading, no secret and none of upstream's own text."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field

from ruview_actors.household.snapshot import Ability
from ruview_actors.model.nodes import NodeId
from ruview_actors.model.readings import HOME_ASSISTANT
from ruview_actors.sensing.observations import Observation

Status = Literal["ok", "warning", "problem"]


class Finding(Struct, frozen=True):
    status: Status
    code: str  # stable, for scripts
    subject: str
    message: str
    fix: str | None = None


class LinkCheck(Struct):
    """What came of listening to one server or broker."""

    server: str  # whose nodes it carries
    findings: list[Finding] = field(default_factory=list)
    reached: bool = False
    live: set[str] = field(default_factory=set)  # upstream's ids of the real nodes with new data
    simulating: bool = False
    abilities: dict[str, set[Ability]] = field(default_factory=dict)  # by upstream's id

    def ids(self, nodes: Collection[str]) -> set[str]:
        return set(map(self.id_of, nodes))

    def id_of(self, node: str) -> str:
        return node if self.server == HOME_ASSISTANT else str(NodeId(self.server, node))

    def note(self, seen: Observation) -> None:
        """Take in what a live packet shows that its node can tell."""
        shown = {
            Ability.PRESENCE: seen.present is not None,
            Ability.STILLNESS: seen.present and seen.motion is False,
            Ability.RATES: any(rate and rate.bpm for rate in (seen.breathing, seen.heart_rate)),
            Ability.FALLS: seen.fall,
        }
        if not seen.free_id:  # which may be a MAC
            self.abilities.setdefault(seen.node, set()).update(a for a in shown if shown[a])
