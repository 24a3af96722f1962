"""Builds the actor tree and runs it."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import msgspec
import trio

from ruview_actors.access.audit import Audit
from ruview_actors.access.authority import Authority
from ruview_actors.access.document import agent_name
from ruview_actors.access.policy import Policy
from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.access.trail import OWNER
from ruview_actors.history.service import Recorder
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.text import quoted
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.tree import sensing_tree
from ruview_actors.sessions.fan_out import FanOut
from ruview_actors.sessions.follower import SubscriptionAccess
from ruview_actors.sessions.quota import Handles, Quota
from ruview_actors.sessions.registry import Sessions
from ruview_actors.settings.resolved import Settings, load_settings
from ruview_actors.tools.catalogue import load_catalogue, spellings
from ruview_actors.tools.gate.gate import Gate, LongPoll
from ruview_actors.tools.gate.services import Services
from ruview_actors.tools.gate.usage import Usage
from ruview_actors.vectors.service import Vectors
from supervisors import Child, DynamicSupervisor, Event, Supervisor, Tree, open_tree

logger = logging.getLogger(__name__)

MAX_RESTARTS = 10
RESTART_PERIOD_S = 5.0
MAX_CALLBACKS = 32
MAX_CALLBACKS_PER_AGENT = 8


class Bridge:
    """A running bridge. Its calls pass the same gate as any client's."""

    tree: Tree

    def __init__(self, settings: Settings, *, exposed: bool) -> None:
        limits = settings.config.limits
        cache, audit = Cache(), Audit(settings)
        policy = Policy(
            settings,
            exposed=exposed,
            on_load=lambda outcome: audit.record(OWNER, "policy.load", None, True, outcome),
        )
        authority = Authority(policy, audit, cache)
        subscriptions = Quota(
            "subscriptions", total=limits.subscriptions, per_agent=limits.subscriptions_per_agent
        )
        self.services = Services(
            settings=settings,
            cache=cache,
            policy=policy,
            audit=audit,
            authority=authority,
            sessions=Sessions(limits, policy),
            access=SubscriptionAccess(policy, authority, audit, FanOut(cache, demo=settings.demo)),
            subscriptions=Handles("sub", subscriptions),
            callbacks=Quota("callbacks", total=MAX_CALLBACKS, per_agent=MAX_CALLBACKS_PER_AGENT),
            vectors=Vectors(settings, cache, policy),
            recorder=Recorder(settings, cache, policy),
            usage=Usage(),
            supervision=lambda: self.tree.snapshot(),
        )
        self.started = trio.Event()  # from then on, `tree` is set
        self.catalogue = load_catalogue(settings.tools)
        self.gate = Gate(self.services)
        self._tools = {
            name: tool for tool in self.catalogue.tools for name in (tool.name, *spellings(tool))
        }

    async def call(
        self, tool: str, arguments: Mapping[str, object] | None = None, *, agent: str = "local"
    ) -> Any:
        """The result of a tool, such as `presence.now`. Raises Refusal."""
        if tool not in self._tools:
            raise Refusal(Code.INVALID_PARAMS, f"There is no tool {quoted(tool)}.")
        who = Identity(agent_name(agent), LOCAL)
        self.services.sessions.touch_agent(who)
        outcome = self.gate.run(self._tools[tool], who, None, dict(arguments or {}))
        result = outcome if isinstance(outcome, bytes) else await outcome()
        if isinstance(result, LongPoll):
            result = await result.finish(result.seconds)
        return msgspec.json.decode(result)

    def _root(self, transport: Child | None) -> Supervisor:
        """Stopped in reverse, so each part outlives those that write to it."""
        services = self.services
        children: list[Child | Supervisor | DynamicSupervisor] = [
            services.audit.child(),
            services.policy.child(),
            services.cache.child(),
            services.recorder.child(),
            services.vectors.child(),
            sensing_tree(services.settings, services.cache),
            services.sessions.child(),
            *([transport] if transport else []),
        ]
        return Supervisor("root", children, max_restarts=MAX_RESTARTS, period=RESTART_PERIOD_S)

    def _on_event(self, event: Event) -> None:
        # The root's own failure is raised to whoever opened the bridge.
        if event.kind in ("crashed", "gave_up") and event.path != ".":
            self.services.usage.restarts[event.path.partition("/")[0]] += 1
            logger.error("%s %s", event.path, event.kind.replace("_", " "), exc_info=event.error)


@asynccontextmanager
async def open_bridge(
    settings: Settings | None = None,
    *,
    transport: Callable[[Bridge], Child] | None = None,
    exposed: bool = False,
) -> AsyncIterator[Bridge]:
    """Run a bridge on `settings`, by default the owner's. It does not wait for any upstream.

    Raises SetupError for a bad setting, and `supervisors.SupervisorFailed` after a crash loop.
    """
    settings = settings or load_settings(os.environ)
    settings.home.create()
    bridge = Bridge(settings, exposed=exposed)
    root = bridge._root(transport(bridge) if transport else None)
    async with open_tree(root, on_event=bridge._on_event) as bridge.tree:
        bridge.started.set()
        yield bridge
