"""Opens, finds and ends sessions, within their caps."""

import secrets
from collections import OrderedDict
from collections.abc import Hashable
from functools import partial
from itertools import count

import trio

from ruview_actors.access.policy import Policy
from ruview_actors.access.rules import Identity
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.sessions.quota import Quota
from ruview_actors.sessions.session import Session
from ruview_actors.settings.config import Limits
from supervisors import Child, Context, DynamicSupervisor, Restart

# At the total cap, another agent's session gives way only after this long without a call.
ABANDONED_AFTER_S = 300.0


class Sessions:
    def __init__(self, limits: Limits, policy: Policy) -> None:
        self._limits = limits
        self._policy = policy
        self._supervisor = DynamicSupervisor("sessions", max_children=limits.sessions)
        self._by_key: dict[Hashable, Session] = {}
        self._by_agent: dict[str, OrderedDict[Session, None]] = {}  # longest idle first
        self._numbers = count(1)
        self.streams = Quota(
            "open streams and waiting calls",
            total=limits.streams,
            per_agent=limits.streams_per_agent,
        )

    def child(self) -> DynamicSupervisor:
        return self._supervisor

    def __len__(self) -> int:
        return len(self._by_key)

    def open(self, who: Identity) -> Session:
        """A session whose key is an `Mcp-Session-Id`. Raises Refusal at a cap."""
        return self._open(secrets.token_hex(16), who)

    def find(self, session_id: str, who: Identity) -> Session | None:
        session = self._by_key.get(session_id)
        return session if session and session.who.agent == who.agent else None

    def of_agent(self, who: Identity) -> Session:
        """The one session that owns what a sessionless client starts."""
        return self._by_key.get(who) or self._open(who, who)

    def touch_agent(self, who: Identity) -> None:
        if session := self._by_key.get(who):
            session.touch(trio.current_time())

    def close(self, session: Session) -> None:
        self._forget(session)
        self._supervisor.stop_child_nowait(session.name)

    def _open(self, key: Hashable, who: Identity) -> Session:
        if not self._supervisor.running:
            message = "Sessions are restarting. Try again."
            raise Refusal(Code.LIMIT_EXCEEDED, message, retry_after_ms=100)
        self._make_room(who.agent)
        own = self._by_agent.setdefault(who.agent, OrderedDict())
        session = self._by_key[key] = Session(key, f"session-{next(self._numbers)}", who, own)
        own[session] = None
        run = partial(self._run, session)
        self._supervisor.start_child_nowait(Child(session.name, run, restart=Restart.TEMPORARY))
        return session

    def _make_room(self, agent: str) -> None:
        own = self._by_agent.get(agent, OrderedDict())
        under_own_cap = len(own) < self._limits.sessions_per_agent
        if under_own_cap and len(self._supervisor) < self._limits.sessions:
            return
        victim = _longest_idle(own)
        if victim is None and under_own_cap:
            victim = _longest_idle(max(self._by_agent.values(), key=len, default=own))
            if victim and trio.current_time() - victim.last_active < ABANDONED_AFTER_S:
                victim = None
        if victim is None:
            message = "Too many sessions are in use. End one with DELETE, or try again later."
            raise Refusal(Code.LIMIT_EXCEEDED, message, retry_after_ms=1000)
        self.close(victim)

    async def _run(self, session: Session, context: Context[None]) -> None:
        try:
            with self._policy.listening(partial(self._check_credential, session)):
                context.started()
                await session.live(self._limits.session_ttl_s)
        finally:
            self._forget(session)

    def _check_credential(self, session: Session) -> None:
        if session.who.credential not in self._policy.rules.credentials:
            self.close(session)

    def _forget(self, session: Session) -> None:
        if self._by_key.get(session.key) is session:
            session.closed = True
            del self._by_key[session.key]
            own = self._by_agent[session.who.agent]
            del own[session]
            if not own:
                del self._by_agent[session.who.agent]
            if session.outlet:
                session.outlet.close()


def _longest_idle(sessions: OrderedDict[Session, None]) -> Session | None:
    return next((session for session in sessions if not session.holds), None)
