"""The links that carry the nodes, as far as they bear on what is known of the home."""

import math
from collections.abc import Iterator

from msgspec import Struct

from ruview_actors.model.events import EventKind
from ruview_actors.model.readings import ROUND_S, LinkState, Upstream

LINK_GRACE_S = 5.0  # a link that is back sooner than this was never lost


class LinkStates(Struct):
    """Only `told_lost` is saved."""

    told_lost: set[str] = set()
    states: dict[str, tuple[Upstream, float]] = {}  # by name, with when it came up or went down

    def note(self, link: Upstream, now: float) -> None:
        if link.optional and link.state is LinkState.CONNECTING:
            return  # nobody asked for it, and it has never been there
        name = f"{link.kind} {link.name}".strip()
        known = self.states.get(name)
        self.states[name] = link, known[1] if known and known[0].state is link.state else now

    def restart(self, now: float) -> None:
        self.states = {name: (link, now) for name, (link, _) in self.states.items()}

    def changes(self, now: float) -> Iterator[tuple[EventKind, str, Upstream, float]]:
        """Each loss or return that has not been told, and when it happened."""
        for name, (link, since) in self.states.items():
            if link.state is LinkState.CONNECTED:
                if name in self.told_lost:
                    self.told_lost.discard(name)
                    yield EventKind.UPSTREAM_BACK, name, link, now
            elif now >= since + LINK_GRACE_S and name not in self.told_lost:
                self.told_lost.add(name)
                yield EventKind.UPSTREAM_LOST, name, link, since

    def unreached(self, now: float) -> list[str]:
        """Those that have yet to bring word of all their nodes."""
        return [
            link.address
            for link, since in self.states.values()
            if link.state is LinkState.CONNECTING
            or (link.state is LinkState.CONNECTED and now < since + ROUND_S and not link.optional)
        ]

    def due_at(self, now: float) -> float:
        moments = (since + s for _, since in self.states.values() for s in (ROUND_S, LINK_GRACE_S))
        return min((at for at in moments if at > now), default=math.inf)
