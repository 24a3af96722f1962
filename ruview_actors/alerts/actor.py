"""An actor for each alert rule, and what the rest of the program may ask of them."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import trio

from ruview_actors.access.policy import Policy
from ruview_actors.alerts.links import AcknowledgeLinks, Ticket
from ruview_actors.alerts.routes import MAX_RULES, Route, RouteTable
from ruview_actors.history.writer import HistoryWriter
from ruview_actors.sensing.tree import RESTART_BACKOFF
from supervisors import Child, Context, DynamicSupervisor, Strategy, Supervisor

if TYPE_CHECKING:
    from ruview_actors.alerts.courier import DestinationState
    from ruview_actors.alerts.ledger import Ledger


class Alerts:
    def __init__(self, table: RouteTable, writer: HistoryWriter, policy: Policy) -> None:
        self._table, self._writer, self._policy = table, writer, policy
        self.links = AcknowledgeLinks(writer)
        self._rules = DynamicSupervisor(
            "rules", max_children=MAX_RULES, max_restarts=10, backoff=RESTART_BACKOFF
        )
        self._ledgers: dict[str, Ledger] = {}
        self._destinations: dict[str, DestinationState] = {}
        self._reconfigured = trio.Event()

    def child(self) -> Supervisor:
        children = (self._rules, Child("keeper", self._keep))
        return Supervisor(
            "alerts", children, strategy=Strategy.ONE_FOR_ALL, backoff=RESTART_BACKOFF
        )

    def reconfigure(self, routes: Sequence[Route]) -> None:
        """Only the rules that changed are restarted, and none forgets what it has sent."""
        self._table.routes = routes
        self._reconfigured.set()
        self._writer.reconfigure()

    def problems(self) -> list[str]:
        """By number, as a rule's name may be a person's, and any caller may read these."""
        return [
            f"alert rule {route.number}: {problem}"
            for route in self._table.routes
            if (destination := self._destinations.get(route.destination_key))
            and (problem := destination.problem or destination.problem_elsewhere)
        ]

    def route_of(self, ticket: Ticket) -> Route | None:
        """None once its rule has been removed, which ends its links."""
        return next((route for route in self._table.routes if route.key == ticket.route_key), None)

    async def _keep(self, context: Context[None]) -> None:
        running: list[Route] = []
        with self._policy.listening(lambda: self._writer.announce()):  # a pause may have ended
            running = await self._follow(running)
            context.started()
            while True:
                await self._reconfigured.wait()
                running = await self._follow(running)

    async def _follow(self, running: list[Route]) -> list[Route]:
        routes, self._reconfigured = list(self._table.routes), trio.Event()
        if not (routes or running):
            return []  # so that a home with no rule does not wait for these imports
        from ruview_actors.alerts.courier import DestinationState
        from ruview_actors.alerts.ledger import Ledger

        for route in running:
            if route not in routes:
                await self._rules.stop_child(_name(route))
        self._ledgers = {r.key: self._ledgers.get(r.key) or Ledger(r, self._writer) for r in routes}
        self._destinations = {
            r.destination_key: self._destinations.get(r.destination_key, DestinationState())
            for r in routes
        }
        for route in routes:
            if _name(route) not in self._rules:
                ledger, destination = (
                    self._ledgers[route.key],
                    self._destinations[route.destination_key],
                )
                ledger.route = route
                child = Child(_name(route), partial(self._run, ledger, destination))
                self._rules.start_child_nowait(child)
        return routes

    async def _run(
        self, ledger: "Ledger", destination: "DestinationState", context: Context[None]
    ) -> None:
        from ruview_actors.alerts.alerter import Alerter

        context.started()
        await Alerter(ledger, destination, self._writer, self._policy, self.links).run()


def _name(route: Route) -> str:
    return f"alert-rule-{route.number}"
