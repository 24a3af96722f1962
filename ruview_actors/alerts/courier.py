"""Gets one rule's messages to its destination, and answers each kind of failure in its own way."""

import contextlib
import logging
import math
from collections.abc import Awaitable, Callable, Sequence

import attrs
import trio

from ruview_actors.alerts.ledger import IN_HAND, Ledger
from ruview_actors.alerts.messages import Alert
from ruview_actors.alerts.senders import Send, Undelivered
from ruview_actors.storage.database import Unavailable

logger = logging.getLogger(__name__)

FIRST_RETRY_S = 1.0
MAX_RETRY_S = 30.0
_TRIES_BEFORE_OVERTAKEN = 3


@attrs.frozen
class Job:
    key: str
    message: Callable[[], Alert]
    done: Callable[[], Awaitable[None]]
    due: float = -math.inf  # on Trio's clock
    vital: bool = False  # it is never given up, and waits for no other


@attrs.define
class DestinationState:
    """What is known of a destination. Rules that share it share this, and it outlives them."""

    problem: str | None = None  # why the last attempt failed
    problem_elsewhere: str | None = None  # the same, of the process that is on duty instead
    closed_until: float = -math.inf  # by its own Retry-After
    _has_reported: bool = False
    _clearers: dict[str, str] = attrs.Factory(dict)

    async def report(self, problem: str | None, ledger: Ledger) -> None:
        """Keep an attempt's outcome, also in the file for `doctor`."""
        is_news, self.problem = problem != self.problem or not self._has_reported, problem
        if problem and not ledger.speaks_for_the_home:
            self._has_reported = False
        elif is_news:
            self._has_reported = True
            await ledger.remember(ledger.route.problem_key, problem or "")

    async def stand_by(self, ledger: Ledger) -> None:
        """Its own failures no longer count, as it will try nothing that could end them."""
        self.problem, self._has_reported = None, False
        await ledger.flush()  # what it sent while it could not tell the others
        with contextlib.suppress(Unavailable):
            self.problem_elsewhere = await ledger.recall(ledger.route.problem_key)

    async def notice_drill(self, ledger: Ledger) -> None:
        """One that got through, from another process, shows that the problem is over."""
        if problem := self.problem:
            with contextlib.suppress(Unavailable):
                if await ledger.recall(ledger.route.problem_key) == "" and self.problem is problem:
                    self.problem = None

    def clear(self, event_id: str, route_key: str) -> bool:
        """Whether this rule is the one to tell it that the incident is acknowledged."""
        if len(self._clearers) > 2 * IN_HAND:
            del self._clearers[next(iter(self._clearers))]
        return self._clearers.setdefault(event_id, route_key) == route_key


@attrs.frozen
class _Retry:
    at: float = -math.inf
    tries: int = 0
    blocks: bool = True  # those behind it keep their place


class Courier:
    """One lane of a rule, which sends one message at a time."""

    def __init__(self, send: Send, destination: DestinationState, ledger: Ledger) -> None:
        self._send, self._destination, self._ledger = send, destination, ledger
        self._retries: dict[str, _Retry] = {}

    def next_of(self, jobs: Sequence[Job]) -> tuple[float, Job | None]:
        """Which to try next, and when."""
        self._retries = {j.key: self._retries[j.key] for j in jobs if j.key in self._retries}
        first: tuple[float, Job | None] = math.inf, None
        for job in jobs:
            retry = self._retries.get(job.key, _Retry())
            if (due := max(job.due, retry.at)) < first[0]:
                first = due, job
            if retry.blocks and not job.vital:
                break
        return max(first[0], self._destination.closed_until), first[1]

    async def attempt(self, job: Job) -> None:
        try:
            await self._send(job.message())
        except Undelivered as error:
            await self._failed(job, error)
        else:
            self._retries.pop(job.key, None)
            await job.done()
            await self._destination.report(None, self._ledger)

    async def _failed(self, job: Job, error: Undelivered) -> None:
        name, now = self._ledger.route.name, trio.current_time()
        self._destination.closed_until = max(
            self._destination.closed_until, now + error.retry_after_s
        )
        if job.vital and not error.was_answered:
            self._ledger.note_no_answer()
        if error.is_refusal and not job.vital:
            logger.error("%s: a message was refused, and is given up: %s", name, error)
            await job.done()
        else:
            if str(error) != self._destination.problem:
                logger.error("%s cannot deliver, and will keep trying: %s", name, error)
            tries = self._retries.get(job.key, _Retry()).tries
            delay_s = min(FIRST_RETRY_S * 2 ** min(tries, 10), MAX_RETRY_S)
            overtaken = error.may_be_the_message and tries + 1 >= _TRIES_BEFORE_OVERTAKEN
            self._retries[job.key] = _Retry(now + delay_s, tries + 1, blocks=not overtaken)
        await self._destination.report(str(error), self._ledger)
