"""Someone who follows a feed for a while, and no longer than the grants behind that last."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from enum import StrEnum

import attrs
import trio

from ruview_actors.access.authority import Authority, Denial, Needs
from ruview_actors.access.rules import Identity
from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.times import now_ms
from ruview_actors.sessions.fan_out import FanOut, Feed, Notification
from ruview_actors.sessions.outlet import Level, Outlet, log_message


class Ending(StrEnum):
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    REVOKED = "revoked"
    SESSION_ENDED = "session_ended"


@attrs.frozen
class Terms:
    """Who follows what."""

    who: Identity
    name: str  # for the audit trail
    feed: Feed
    needs: Needs
    node_id: str | None  # None: every granted node
    within: NodeFilter = ALL_NODES

    def denial(self, authority: Authority, node_id: str | None) -> Denial | None:
        if self.feed.server_wide and node_id is not None:
            return authority.deny_server(self.who, self.needs, node_id)
        return authority.deny(self.who, self.needs, node_id)

    def allows(self, authority: Authority, node_id: str | None) -> bool:
        """Audited. An outlet keeps this for a replay; keeping a follower would make a cycle."""
        denial = self.denial(authority, node_id)
        reason = denial.reason if denial else "delivered"
        authority.audit.record(self.who.agent, self.name, node_id, not denial, reason)
        return denial is None

    def cap_s(self, authority: Authority) -> float:
        return authority.subscription_cap(self.who.agent, self.needs, self.node_id)


class Follower(ABC):
    def __init__(
        self, authority: Authority, fan_out: FanOut, terms: Terms, duration_s: float
    ) -> None:
        self.terms = terms
        self.viewpoint: Hashable = terms.who, terms.needs, terms.within
        self.ending: Ending | None = None
        self.started_at = now_ms()
        self._authority, self._fan_out = authority, fan_out
        self._began = trio.current_time()
        self._life = trio.CancelScope(
            deadline=self._began + min(duration_s, terms.cap_s(authority))
        )
        self._suspended = False

    @property
    def expires_at(self) -> int:
        return self.started_at + round((self._life.deadline - self._began) * 1000)

    @abstractmethod
    def deliver(self, event: Notification) -> None: ...

    @abstractmethod
    def on_suspension(self, suspended: bool) -> None:
        """Deliveries have stopped, or start again after missing whatever happened meanwhile."""

    async def serve(self) -> None:
        """Runs, and is cancelled, with it."""
        await trio.sleep_forever()

    def denial(self) -> Denial | None:
        return self.terms.denial(self._authority, self.terms.node_id)

    def granted(self) -> NodeFilter:
        return self._authority.granted(self.terms.who.agent, self.terms.needs) & self.terms.within

    def allows(self, node_id: str | None) -> bool:
        """Decide on and audit one delivery."""
        if node_id is not None and node_id not in self.terms.within:
            return False
        allowed = self.terms.allows(self._authority, node_id)
        if self._suspended or not allowed:
            self._review()  # a grant can lapse, or the audit trail fail, with no policy edit
        return allowed

    def end(self, ending: Ending = Ending.CANCELLED) -> None:
        self.ending = self.ending or ending
        self._life.cancel()

    def announce_ending(self, outlet: Outlet | None, source: str) -> None:
        """A client that did not end it itself would otherwise take the silence for calm."""
        if outlet and self.ending is not Ending.CANCELLED:
            ended = {"type": "ended", "reason": self.ending}
            outlet.push(log_message(Level.notice, source, ended), lambda: True)

    async def follow(self, task_status: trio.TaskStatus[None]) -> None:
        """Receive deliveries until `ending` is set."""
        terms = self.terms
        try:
            with (
                self._life,
                self._fan_out.subscribed(terms.feed, terms.node_id, self),
                self._authority.policy.listening(self._review),
            ):
                task_status.started()
                self._review()
                await self.serve()
        finally:
            self.end(Ending.EXPIRED if self._life.cancel_called else Ending.SESSION_ENDED)

    def _review(self) -> None:
        denial = self.denial()
        if denial and not denial.temporary:
            self.end(Ending.REVOKED)
            return
        if denial is None:
            cap_ends = trio.current_time() + self.terms.cap_s(self._authority)
            self._life.deadline = min(self._life.deadline, cap_ends)
        if self._suspended != bool(denial):
            self._suspended = bool(denial)
            self.on_suspension(self._suspended)
