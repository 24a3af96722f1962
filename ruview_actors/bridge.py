"""Builds the actor tree and runs it."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from ruview_actors.access.audit import Audit
from ruview_actors.access.authority import Authority
from ruview_actors.access.document import agent_name
from ruview_actors.access.policy import Policy
from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.access.trail import OWNER
from ruview_actors.alerts.actor import Alerts
from ruview_actors.alerts.readiness import Readiness
from ruview_actors.alerts.routes import RouteTable, routes_of
from ruview_actors.duty.clock import Clock
from ruview_actors.duty.config_follower import ConfigFollower
from ruview_actors.history.backlog import Backlog
from ruview_actors.history.pauses import pause_recorder
from ruview_actors.history.service import History
from ruview_actors.household.actor import Household
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.text import comma_list, quoted
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.tree import RESTART_BACKOFF, sensing_tree
from ruview_actors.sessions.fan_out import FanOut
from ruview_actors.sessions.registry import Sessions
from ruview_actors.sessions.subscription import Subscriptions
from ruview_actors.settings.resolved import Settings, load_settings
from ruview_actors.storage.file_notices import file_notices
from ruview_actors.tools.catalogue import Catalogue, load_catalogue, spellings
from ruview_actors.tools.gate.gate import Gate, result_of
from ruview_actors.tools.waiting import Waits
from ruview_actors.vectors.service import Vectors
from supervisors import Child, DynamicSupervisor, Event, Supervisor, Tree, open_tree

if TYPE_CHECKING:
    from ruview_actors.model.events import Event as HomeEvent
    from ruview_actors.plugins import Actor, Plugins
    from ruview_actors.tools.gate.declarations import Tool

logger = logging.getLogger(__name__)

MAX_RESTARTS = 10
RESTART_PERIOD_S = 5.0


class Bridge:
    """A running bridge. Its calls pass the same gate as any client's."""

    tree: Tree

    def __init__(self, settings: Settings, *, plugins: "Plugins | None", exposed: bool) -> None:
        limits = settings.config.limits
        routes, backlog = RouteTable(routes_of(settings)), Backlog()
        self.settings = settings
        self.clock = Clock(settings.home)
        self.audit = Audit(settings, self.clock)
        self.policy = Policy(
            settings,
            clock=self.clock,
            exposed=exposed,
            on_load=lambda outcome: self.audit.record(OWNER, "policy.load", None, True, outcome),
        )
        self.cache = Cache()
        self.household = Household(settings, self.cache, self.policy, backlog.add)
        self.history = History(settings, self.household, backlog, routes, self.clock)
        self.alerts = Alerts(routes, self.history.writer, self.policy)
        self.readiness = Readiness(self.history.writer, self.policy, self.alerts.problems)
        self.config = ConfigFollower(settings, routes_of, self._reconfigure)
        self.vectors = Vectors(settings, self.cache, self.policy)
        self.sessions = Sessions(limits, self.policy)
        authority = Authority(self.policy, self.audit, self.cache.peers_of)
        fan_out = FanOut(self.cache, self.household, demo=settings.demo)
        self.subscriptions = Subscriptions(limits, authority, fan_out, self.sessions)
        self._waits, self._plugins = Waits(self.household, self.policy), plugins
        parts = (self._waits, self.history, self.alerts, self.vectors, self.subscriptions, self)
        self.gate = Gate(settings, self.cache, self.household, authority, (*parts, self.config))
        self.started = trio.Event()  # from then on, `tree` is set
        self.catalogue = load_catalogue(settings.tools, plugins.tools if plugins else ())
        self._tools = {
            name: tool for tool in self.catalogue.tools for name in (tool.name, *spellings(tool))
        }

    async def call(
        self, tool: str, arguments: Mapping[str, object] | None = None, *, agent: str = "local"
    ) -> Any:
        """The result of a tool, such as `presence.now`. Raises Refusal."""
        return await self.call_as(Identity(agent_name(agent), LOCAL), tool, arguments)

    def events(self, *, agent: str = "local") -> AbstractContextManager[AsyncIterator["HomeEvent"]]:
        """Each new event that the agent is granted, for the length of a block. Raises Refusal."""
        from ruview_actors.plugins import following_events

        return following_events(self, agent)

    def catalogue_of(self, tools: str) -> Catalogue:
        """What `--tools` would offer. Raises SetupError."""
        return load_catalogue(comma_list(tools), self._plugins.tools if self._plugins else ())

    def find_tool(self, name: str) -> "Tool":
        if name not in self._tools:
            raise Refusal(Code.INVALID_PARAMS, f"There is no tool {quoted(name)}.")
        return self._tools[name]

    async def call_as(
        self, who: Identity, tool: str, arguments: Mapping[str, object] | None
    ) -> Any:
        self.sessions.touch_agent(who)
        outcome = self.gate.run(self.find_tool(tool), who, None, dict(arguments or {}))
        result = outcome if isinstance(outcome, bytes) else await result_of(outcome)
        return msgspec.json.decode(result)

    def _reconfigure(self) -> None:
        self.audit.record(OWNER, "config.load", None, True, "loaded")
        self.policy.reconfigure()
        self.household.reconfigure()
        self.alerts.reconfigure(routes_of(self.settings))

    def _root(self, transports: Sequence[Child]) -> Supervisor:
        """Stopped in reverse, so each part outlives those that write to it."""
        children: list[Child | Supervisor | DynamicSupervisor] = [
            self.clock.child(),
            self.audit.child(),
            self.policy.child(),
            self.history.child(),
            self._notices(),
            self.cache.child(),
            self.household.child(),
            pause_recorder(self.policy, self.history.writer),
            self.alerts.child(),
            self.vectors.child(),
            sensing_tree(
                self.settings, self.cache, self.policy, self.clock, self.history.unwatched_since_ms
            ),
            self.readiness.child(),
            self.config.child(),
            self._waits.child(),
            self.sessions.child(),
            *self._publishing(),
            *(self._plugins.children() if self._plugins else []),
            *transports,
        ]
        return Supervisor(
            "root",
            children,
            max_restarts=MAX_RESTARTS,
            period=RESTART_PERIOD_S,
            backoff=RESTART_BACKOFF,
        )

    def _notices(self) -> Child:
        home, wake_history = self.settings.home, self.history.writer.look_again
        if home.config_url:
            from ruview_actors.storage.notices import notices

            wake = {"ruview_policy": self.policy.wake, "ruview_history": wake_history}
            return notices(home.config_url, wake)
        history = [home.history_file, Path(f"{home.history_file}-wal")]
        return file_notices({self.policy.wake: [home.policy_file], wake_history: history})

    def _publishing(self) -> list[Child]:
        if (broker := self.settings.publishing_broker) is None:
            return []
        from ruview_actors.publishing.publisher import Publisher

        problems = self.readiness.problems
        return [Publisher(broker, self.gate, self.household, self.history, problems).child()]

    def _on_event(self, event: Event) -> None:
        # The root's own failure is raised to whoever opened the bridge.
        if event.kind in ("crashed", "gave_up") and event.path != ".":
            self.gate.usage.restarts[event.path.partition("/")[0]] += 1
            logger.error("%s %s", event.path, event.kind.replace("_", " "), exc_info=event.error)


@asynccontextmanager
async def open_bridge(
    settings: Settings | None = None,
    *,
    tools: Sequence["Tool"] = (),
    children: Sequence["Actor"] = (),
    transport: Callable[[Bridge], Child] | None = None,
    local_port: Callable[[Bridge], Child] | None = None,
    exposed: bool = False,
) -> AsyncIterator[Bridge]:
    """Run a bridge on `settings`, by default the owner's. It does not wait for any upstream.

    Raises SetupError for a bad setting, and `supervisors.SupervisorFailed` after a crash loop.
    """
    settings = settings or load_settings(os.environ)
    settings.home.create()
    await trio.to_thread.run_sync(lambda: settings.time_zone)  # its first use reads files
    plugins = None
    if tools or children or settings.config.plugins.modules:
        from ruview_actors.plugins import Plugins

        plugins = Plugins()
        plugins.add(tools, children)
        await plugins.load(settings)
    bridge = Bridge(settings, plugins=plugins, exposed=exposed)
    if plugins:
        plugins.bridge = bridge
    bridge.history.writer.serves = local_port is not None
    root = bridge._root([make(bridge) for make in (local_port, transport) if make])
    async with open_tree(root, on_event=bridge._on_event) as bridge.tree:
        bridge.started.set()
        yield bridge
