"""Decides what one rule is to send next.

It has three lanes, so that an incident never queues behind anything else: incidents with their
reminders and all-clears; other events, in order; and bulletins, which no event stands for.
"""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

import attrs
import msgspec
import trio

from ruview_actors.access.policy import Policy
from ruview_actors.alerts import messages
from ruview_actors.alerts.courier import Courier, DestinationState, Job
from ruview_actors.alerts.ledger import Ledger
from ruview_actors.alerts.links import AcknowledgeLinks, Ticket
from ruview_actors.alerts.messages import Alert
from ruview_actors.alerts.outages import Outages, Silences, bygone, joined, unwatched
from ruview_actors.alerts.routes import OUTAGE, PAUSES
from ruview_actors.alerts.senders import Send, open_sender
from ruview_actors.alerts.summary import night_summary, summary_due
from ruview_actors.history.deliveries import Delivery
from ruview_actors.history.writer import HistoryWriter, Role
from ruview_actors.model.events import INCIDENTS, Event, EventKind, Fault
from ruview_actors.model.times import now_ms
from ruview_actors.storage.database import Unavailable

SLOWEST_REMINDER_S = 3600.0
_LOOK_AGAIN_S = 30.0  # the wall clock may have been set, or quiet hours have ended
_WATCH_EVERY_S = 1.0
_SUMMARY, _UNWATCHED, _BYGONE = "summary", "unwatched", "bygone"


class Alerter:
    """One run of a rule's actor."""

    def __init__(
        self,
        ledger: Ledger,
        destination: DestinationState,
        writer: HistoryWriter,
        policy: Policy,
        links: AcknowledgeLinks,
    ) -> None:
        self._ledger, self._destination, self._route = ledger, destination, ledger.route
        self._writer, self._policy, self._links = writer, policy, links
        self._settings = self._writer.settings
        self._outages = Outages(self._route.outage_after_s)
        self._patient_until = trio.current_time() + _LOOK_AGAIN_S
        self._recalled: dict[str, str] = {}
        self._bulletins: dict[str, tuple[object, Job]] = {}  # each with what it is about

    async def run(self) -> None:
        while not self._is_on_duty():
            change = self._writer.next_change()
            await self._stand_by()
            await change.wait()
        route, changes = self._route, self._writer.next_change
        async with open_sender(route.destination) as send, trio.open_nursery() as nursery:
            nursery.start_soon(self._lane, send, self._incident_jobs, changes, _LOOK_AGAIN_S)
            nursery.start_soon(self._lane, send, self._event_jobs, changes, _LOOK_AGAIN_S)
            if OUTAGE in route.kinds or route.summary_minute is not None:
                await self._lane(send, self._bulletin_jobs, trio.Event, _WATCH_EVERY_S)

    async def _lane(
        self,
        send: Send,
        plan: Callable[[], Awaitable[list[Job]]],
        next_change: Callable[[], trio.Event],
        every_s: float,
    ) -> None:
        courier = Courier(send, self._destination, self._ledger)
        while True:
            change = next_change()
            due, job = courier.next_of(await plan())
            if job and due <= trio.current_time() and self._is_on_duty():
                await courier.attempt(job)
                continue
            later = trio.current_time() + every_s
            with trio.move_on_at(min(due, later) if self._is_on_duty() else later):
                await change.wait()

    def _is_on_duty(self) -> bool:
        return self._writer.role is not Role.STANDING_BY

    async def _stand_by(self) -> None:
        if not self._writer.problem:
            await self._destination.stand_by(self._ledger)

    async def _incident_jobs(self) -> list[Job]:
        if not self._is_on_duty():
            await self._stand_by()
            return []
        self._destination.problem_elsewhere = None
        await self._links.load()
        kinds = {*self._route.kinds.intersection(INCIDENTS), EventKind.DRILL}
        if not self._writer.problem:
            await self._destination.notice_drill(self._ledger)
        hurry = not (self._destination.problem or self._route.after_s)
        waiting = await self._ledger.waiting(kinds, hurry=hurry)
        rules = self._policy.rules

        def may_alert(event: Event) -> bool:
            return not rules.paused or (rules.keep_falls and event.kind is EventKind.FALL)

        untold = [event for event, sent_ms in waiting if sent_ms is None and may_alert(event)]
        told = [each for each in waiting if each.sent_ms is not None]
        still_open = [each for each in told if each.event.is_open]
        untold.sort(key=lambda event: event.timestamp_ms, reverse=True)
        jobs = [await self._first_word(event) for event in untold]
        if to_repeat := [each for each in still_open if may_alert(each.event)]:
            jobs.append(self._reminder(to_repeat))
        jobs += [await self._all_clear(e, len(still_open)) for e, _ in told if e.acknowledged]
        return [job for job in jobs if job]

    async def _first_word(self, event: Event) -> Job | None:
        after_s, ledger = self._route.after_s, self._ledger
        if event.acknowledged and after_s:
            await ledger.finish(event)  # someone answered in time
            return None

        def message() -> Alert:
            word = messages.first_word(event, self._settings, escalated=after_s > 0)
            return self._linked(word) if event.is_open else word

        done = partial(ledger.sent, event) if event.is_open else partial(ledger.finish, event)
        due = _after(event.timestamp_ms, after_s)
        return Job(event.event_id, message, done, due, vital=True)

    def _reminder(self, told: list[Delivery]) -> Job:
        """Each wait is half as long as the newest incident has been known, within its limits."""
        events = sorted((event for event, _ in told), key=lambda e: e.timestamp_ms, reverse=True)
        sent_ms = max(each.sent_ms or 0 for each in told)
        known_s = (sent_ms - events[0].timestamp_ms) / 1000 - self._route.after_s
        wait_s = max(self._route.repeat_s, min(known_s / 2, SLOWEST_REMINDER_S))
        return Job(
            "reminder",
            lambda: self._linked(messages.reminder(events, self._settings)),
            partial(self._ledger.sent, *events),
            _after(sent_ms, wait_s),
            vital=True,
        )

    async def _all_clear(self, event: Event, still_open: int) -> Job | None:
        finish = partial(self._ledger.finish, event)
        # Of rules that share a destination, the first to get here tells it.
        if self._destination.clear(event.event_id, self._route.key):
            message = partial(messages.all_clear, event, self._settings, still_open)
            return Job(f"{event.event_id} cleared", message, finish)
        await finish()
        return None

    def _linked(self, message: Alert) -> Alert:
        link = self._links.make(Ticket(message.event_id, self._route.key))
        return attrs.evolve(message, acknowledge_url=link)

    async def _event_jobs(self) -> list[Job]:
        kinds = self._route.kinds.difference(INCIDENTS, [OUTAGE])
        if self._policy.rules.paused:
            kinds &= PAUSES
        if not (kinds and self._is_on_duty()) or self._route.is_quiet(time.time()):
            return []
        jobs = []
        for event, _ in await self._ledger.waiting(kinds, hurry=False):
            finish = partial(self._ledger.finish, event)
            if self._is_part_of_an_outage(event):
                await finish()
            else:
                message = partial(messages.first_word, event, self._settings)
                jobs.append(Job(event.event_id, message, finish))
        return jobs

    def _is_part_of_an_outage(self, event: Event) -> bool:
        """A rule whose sensors are silent now is named in that one message, if they stay so."""
        if event.fault is not Fault.RULE_BLIND or OUTAGE not in self._route.kinds:
            return False
        nodes = self._writer.household.snapshot(trio.current_time()).nodes
        return any(not nodes[key].heard for key in event.node_ids if key in nodes)

    async def _bulletin_jobs(self) -> list[Job]:
        if not self._is_on_duty():
            self._recalled = {}  # the process on duty may change it
        if self._policy.rules.paused or not self._is_on_duty():
            self._outages.forget()
            outage = None
        else:
            outage = await self._outage()
        if not self._is_on_duty() or self._route.is_quiet(time.time()):
            return []
        jobs = (await self._unwatched(), await self._bygone(), outage, await self._summary())
        return [job for job in jobs if job]

    async def _outage(self) -> Job | None:
        if OUTAGE not in self._route.kinds:
            return None
        told, now = frozenset((await self._recall(OUTAGE)).splitlines()), trio.current_time()
        news = self._outages.news(self._writer.household.snapshot(now), told, now)
        if untold := self._outages.take_untold():
            silences = joined(await self._untold_silences(), untold)
            await self._remember(_BYGONE, msgspec.json.encode(silences).decode())
        if news is None:
            self._bulletins.pop(OUTAGE, None)
            return None
        return self._bulletin(
            OUTAGE, "".join(f"{key}\n" for key in sorted(news.told)), news.message
        )

    async def _bygone(self) -> Job | None:
        if OUTAGE not in self._route.kinds or not (silences := await self._untold_silences()):
            self._bulletins.pop(_BYGONE, None)
            return None
        snapshot = self._writer.household.snapshot(trio.current_time())
        return self._bulletin(_BYGONE, "", bygone(snapshot, silences), about=silences)

    async def _untold_silences(self) -> Silences:
        return msgspec.json.decode(await self._recall(_BYGONE) or "{}", type=Silences)

    async def _unwatched(self) -> Job | None:
        route, coverage = self._route, self._writer.view.coverage
        message = unwatched(coverage, route.outage_after_s, self._settings.time_zone)
        if message is None or OUTAGE not in route.kinds:
            return None
        state = str(coverage.previous_ms)
        is_told = state == await self._recall(_UNWATCHED)
        return None if is_told else self._bulletin(_UNWATCHED, state, message)

    async def _summary(self) -> Job | None:
        date = summary_due(self._route, time.time())
        if date is None or date == await self._recall(_SUMMARY):
            return None
        if _SUMMARY not in self._recalled and trio.current_time() < self._patient_until:
            return None  # the file may yet say that it has gone
        about, job = self._bulletins.get(_SUMMARY, (None, None))
        if about == date:
            return job
        return self._bulletin(_SUMMARY, date, await night_summary(self._writer, self._policy, date))

    def _bulletin(self, name: str, state: str, message: Alert, about: object = None) -> Job:
        """The same job for the same news, so that a retry has the same id.

        `state` is remembered once it is sent, and stands for the news unless `about` is given.
        """
        about = about or state
        if self._bulletins.get(name, (None,))[0] != about:
            done = partial(self._remember, name, state)
            self._bulletins[name] = about, Job(name, lambda: message, done)
        return self._bulletins[name][1]

    async def _remember(self, name: str, state: str) -> None:
        self._recalled[name] = state
        await self._ledger.remember(self._key(name), state)

    def _key(self, name: str) -> str:
        return f"{self._route.key} {name}"

    async def _recall(self, name: str) -> str:
        if name not in self._recalled and not self._writer.problem:
            with contextlib.suppress(Unavailable):
                self._recalled[name] = await self._ledger.recall(self._key(name)) or ""
        return self._recalled.get(name, "")


def _after(unix_ms: int, wait_s: float) -> float:
    """On Trio's clock. A time in the future means that the clock was set back, so it is due."""
    age_s = (now_ms() - unix_ms) / 1000
    return trio.current_time() + wait_s - age_s if age_s >= -1 and wait_s else -math.inf
