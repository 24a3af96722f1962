"""One actor for each alert rule: at least once, and again while a fall stays open."""

import contextlib
import logging
import math
from functools import partial

import attrs
import trio

from ruview_actors.access.policy import Policy
from ruview_actors.alerts.routes import Route, RouteTable
from ruview_actors.alerts.senders import Send, Undelivered, open_sender
from ruview_actors.history.backlog import MAX_INCIDENTS
from ruview_actors.history.store import Store
from ruview_actors.history.writer import HistoryWriter, Role
from ruview_actors.model.events import Event
from ruview_actors.model.times import now_ms
from ruview_actors.sensing.tree import RESTART_BACKOFF
from ruview_actors.storage.database import Unavailable
from supervisors import Child, Context, Supervisor

logger = logging.getLogger(__name__)

FIRST_RETRY_S = 1.0
MAX_RETRY_S = 30.0
_FALLS_IN_HAND = 100

Delivery = tuple[Event, int | None]  # and when it was last sent


class Alerts:
    def __init__(self, table: RouteTable, writer: HistoryWriter, policy: Policy) -> None:
        self._routes, self._writer, self._policy = table.routes, writer, policy
        self._outcomes = {route.name: _Outcomes() for route in table.routes}

    def child(self) -> Supervisor:
        children = [Child(r.name.replace(" ", "-"), partial(self._run, r)) for r in self._routes]
        return Supervisor("alerts", children, max_restarts=10, backoff=RESTART_BACKOFF)

    def problems(self) -> list[str]:
        return [f"{name}: {each.problem}" for name, each in self._outcomes.items() if each.problem]

    async def _run(self, route: Route, context: Context[None]) -> None:
        context.started()
        with self._policy.listening(lambda: self._writer.announce()):  # a pause may have ended
            await _Alerter(route, self._writer, self._policy, self._outcomes[route.name]).run()


@attrs.define
class _Outcomes:
    """What must survive a restart of a rule's actor."""

    problem: str | None = None  # why the last attempt failed
    unnoted: dict[str, int] = attrs.Factory(dict)  # when events were sent, if the file is not told


class _Alerter:
    def __init__(
        self, route: Route, writer: HistoryWriter, policy: Policy, outcomes: _Outcomes
    ) -> None:
        self.route, self._writer, self._policy = route, writer, policy
        self._outcomes, self._unnoted = outcomes, outcomes.unnoted

    async def run(self) -> None:
        while self._writer.role is Role.STANDING_BY:
            await self._writer.next_change().wait()
        async with open_sender(self.route) as send, trio.open_nursery() as nursery:
            # Falls have their own lane, so that they never queue behind other events.
            if self.route.wants_falls:
                nursery.start_soon(self._lane, send, True)
            await self._lane(send, False)

    async def _lane(self, send: Send, falls: bool) -> None:
        retries: dict[str, tuple[float, float]] = {}  # by event id: when, and after what delay
        while True:
            change = self._writer.next_change()
            waiting = await self._waiting(falls)
            ids = [event.event_id for event, _ in waiting]
            retries = {event_id: retries[event_id] for event_id in ids if event_id in retries}
            dues = [
                retries[event.event_id][0] if event.event_id in retries else self._due(event, sent)
                for event, sent in waiting
            ]
            if (due := min(dues, default=math.inf)) > trio.current_time():
                with trio.move_on_at(due):
                    await change.wait()
            elif self._is_on_duty():
                event, sent_ms = waiting[dues.index(due)]
                _, delay = retries.pop(event.event_id, (0, FIRST_RETRY_S / 2))
                if not await self._deliver(send, event, sent_ms is not None):
                    delay = min(delay * 2, MAX_RETRY_S)
                    retries[event.event_id] = (trio.current_time() + delay, delay)

    def _is_on_duty(self) -> bool:
        return not self._policy.rules.paused and self._writer.role is not Role.STANDING_BY

    async def _waiting(self, falls: bool) -> list[Delivery]:
        if not self._is_on_duty():
            return []

        def read(store: Store) -> list[Delivery]:
            limit = _FALLS_IN_HAND if falls else 1  # the others go strictly in order
            return store.journal.deliveries(self.route.key, falls=falls, limit=limit)

        waiting: list[Delivery] = []
        if not self._writer.problem:
            for event_id in tuple(self._unnoted):
                await self._note(event_id)
        elif falls:
            # Better an alert that the file may never hold than none.
            unstored = self._writer.backlog.unstored_incidents()[-_FALLS_IN_HAND:]
            waiting = [(fall.shown(self._writer.settings.time_zone), None) for fall in unstored]
        # A locked file makes each read wait, and a fall that nobody has heard of cannot.
        if all(event.event_id in self._unnoted for event, _ in waiting) or self._outcomes.problem:
            with contextlib.suppress(Unavailable):  # the writer reports it
                waiting += await self._writer.database.use(read)
        return [(event, self._unnoted.get(event.event_id, sent)) for event, sent in waiting]

    def _due(self, event: Event, sent_ms: int | None) -> float:
        if sent_ms is None or sent_ms > now_ms():  # the latter when the clock was set back
            return -math.inf
        if not event.is_open:
            return math.inf
        return trio.current_time() + self.route.rule.repeat_s - (now_ms() - sent_ms) / 1000

    async def _deliver(self, send: Send, event: Event, repeat: bool) -> bool:
        try:
            await send(event, repeat)
        except Undelivered as error:
            if str(error) != self._outcomes.problem:
                logger.error("%s cannot deliver, and will keep trying: %s", self.route.name, error)
            self._outcomes.problem = str(error)
            return False
        self._outcomes.problem = None
        self._unnoted[event.event_id] = now_ms()
        if len(self._unnoted) > MAX_INCIDENTS:
            del self._unnoted[next(iter(self._unnoted))]
        if event.is_stored:
            await self._note(event.event_id)
        return True

    async def _note(self, event_id: str) -> None:
        if (sent_ms := self._unnoted.get(event_id)) is not None:
            with contextlib.suppress(Unavailable):
                await self._writer.database.use(
                    lambda store: store.journal.delivered(self.route.key, event_id, sent_ms)
                )
                self._unnoted.pop(event_id, None)
