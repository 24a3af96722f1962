"""The policy actor: follows the stored policy and publishes immutable rules."""

import hashlib
import logging
import math
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

import attrs
import trio

from ruview_actors.access.document import BrokenPolicy, Document, Grant, parse
from ruview_actors.access.policy_file import (
    SCHEMA,
    edit_policy,
    last_pause,
    note_pause,
    read_content,
    read_row,
    refuse_if_left_behind,
)
from ruview_actors.access.rules import Rules
from ruview_actors.access.switches import running
from ruview_actors.duty.clock import Clock
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import Database, Unavailable
from ruview_actors.storage.file_notices import IDLE_POLL_S
from ruview_actors.storage.sql import Connection, open_store
from ruview_actors.storage.worker import Hung, Worker
from supervisors import Child, Context

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.25
_CHANGE_PATIENCE_S = 10.0
_READ_PATIENCE_S = 5.0
TRUST_S = 10.0  # in what PostgreSQL last said; after that, a revocation may have been missed
UNCONFIRMED = "the policy cannot be confirmed"


class Policy:
    """`rules` denies everything whenever the actor is not running, or the file is broken.

    `rules.paused` is then that of the last good file: a typo must not withhold a fall's alert.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        clock: Clock | None = None,
        exposed: bool = False,
        on_load: Callable[[str], None] = lambda description: None,
    ) -> None:
        self._settings = settings
        self._exposed = exposed
        self._clock = clock or Clock(settings.home)
        self._worker = Worker(_READ_PATIENCE_S)
        url = settings.home.config_url
        self._name = "the policy in PostgreSQL" if url else "policy.json"
        self._database = url and Database(url, partial(open_store, url, SCHEMA), deadline_s=3)
        self._row: tuple[object, bytes | None] = None, None  # its version and its content
        self.trusted_until = self._confirmed_at = -math.inf if url else math.inf  # Unix seconds
        self._expiries: list[float] = []  # of the grants, in order
        self._expired = 0
        self._doubted: list[float] = []  # those that may have passed, though the clock says not
        self._is_outdated = False
        self._on_load = on_load
        self._listeners: dict[Callable[[], None], None] = {}
        self._file_has_existed = False
        self._document = Document()  # the last good one
        self._poll_now, self._next_poll = trio.Event(), trio.Event()
        self.rules = attrs.evolve(self._compile(Document()), problem="the policy is not loaded")
        self.resumed_at = -math.inf  # on Trio's clock; what was sensed before it is paused
        self.keeps_falls = False  # of the pause in force or, after it, of the last one

    def child(self) -> Child:
        return Child("policy", self._run)

    @contextmanager
    def listening(self, listener: Callable[[], None]) -> Iterator[None]:
        """Call `listener` after each change of `rules`. It must be quick and cannot wait."""
        self._listeners[listener] = None
        try:
            yield
        finally:
            del self._listeners[listener]

    def reconfigure(self) -> None:
        """The names of nodes and rooms, which grants may use, have changed."""
        self._is_outdated = True
        self.wake()

    def wake(self) -> None:
        self._poll_now.set()

    async def change(self, edit: Callable[[Document], Document]) -> None:
        """Edit it, and return once `rules` follow. Raises SetupError."""
        home = self._settings.home
        with trio.move_on_after(_CHANGE_PATIENCE_S):
            await trio.to_thread.run_sync(edit_policy, home, edit, abandon_on_cancel=True)
            self.wake()
            return await self._next_poll.wait()
        raise SetupError(f"cannot change {self._name}: its storage does not answer")

    async def _run(self, context: Context[None]) -> None:
        try:
            content = await self._content()
            if not self._file_has_existed:
                path = self._settings.home.policy_file
                self._document = await trio.to_thread.run_sync(last_pause, path)
            await self._load(content)
            await self._follow_clock()
            context.started()
            while True:
                with trio.move_on_after(self._rest_s()):
                    await self._poll_now.wait()
                polled, self._poll_now, self._next_poll = (
                    self._next_poll,
                    trio.Event(),
                    trio.Event(),
                )
                if (rules := self._switched(self.rules)) is not self.rules:
                    self._publish(rules)
                # Compared by content: two quick edits can leave the same size and mtime.
                previous, content = content, await self._content()
                if content != previous:
                    await self._load(content)
                elif self.trusted_until < time.time() < self._confirmed_at + TRUST_S:
                    self._publish(self.rules)  # to those who were denied meanwhile
                self.trusted_until = self._confirmed_at + TRUST_S
                await self._follow_clock()
                polled.set()
        finally:
            # Listeners are not told: a restart takes milliseconds, and ends no subscription.
            self.rules = attrs.evolve(self.rules, problem="the policy is being reloaded; try again")
            if self._database:
                await self._database.aclose()

    def _rest_s(self) -> float:
        """A switch or a grant may end by the clock, and a database must be heard from."""
        document, now = self._document, time.time()
        ends = [switch.until_at for switch in (document.pause, document.away) if switch]
        is_near = any(0 < at - now <= IDLE_POLL_S for at in (*ends, *self._expiries))
        return POLL_INTERVAL_S if is_near or self._database or self.rules.problem else IDLE_POLL_S

    async def _follow_clock(self) -> None:
        """A grant that has expired stays so, when the clock is set back."""
        now, expiries = time.time(), self._expiries
        if self._expired != (expired := bisect_right(expiries, now)):
            self._expired = expired
            self._clock.save_soon()
        reached_at = self._clock.calendar.may_have_reached(now)
        doubted = expiries[expired : bisect_right(expiries, reached_at)]
        if self.rules.problem is None and (doubted != self._doubted or self._is_outdated):
            self._doubted, self._is_outdated = doubted, False
            rules = await trio.to_thread.run_sync(self._compile, self._document)
            self._publish(self._switched(rules))

    async def _content(self) -> bytes | str | None:
        if self._database:
            return await self._confirmed(self._database)
        try:
            return await self._worker.run(self._read)
        except Hung:
            return "policy.json cannot be read (the disk does not answer)"

    async def _confirmed(self, database: Database[Connection]) -> bytes | str | None:
        asked_at = time.time()
        try:
            self._row = await database.use(self._read_row)
        except Unavailable as error:
            if not 0 <= time.time() - self._confirmed_at < TRUST_S:
                return f"{UNCONFIRMED}: {error}"
        else:
            self._confirmed_at = asked_at
        return self._row[1]

    def _read_row(self, database: Connection) -> tuple[object, bytes | None]:
        if (version := database.version()) == self._row[0]:
            return self._row
        if (content := read_row(database)) is None:
            refuse_if_left_behind(self._settings.home)
        return version, content

    def _read(self) -> bytes | str | None:
        """The file's content, the reason why it cannot be read, or None if it is absent."""
        try:
            return read_content(self._settings.home.policy_file)
        except OSError as error:
            return f"policy.json cannot be read ({error.strerror})"

    async def _load(self, content: bytes | str | None) -> None:
        if content is None and self._file_has_existed:
            content = f"{self._name} was removed; restore it, or restart to use the defaults"
        self._file_has_existed |= isinstance(content, bytes)
        if isinstance(content, str):
            rules = self._denying(content, detail=content)
        else:
            try:
                self._document, rules = await trio.to_thread.run_sync(self._parse, content)
            except BrokenPolicy as error:
                home = self._settings.home
                # Callers get only the line: the rest may quote the file.
                rules = self._denying(
                    f"{self._name} is broken at line {error.line}; "
                    "the owner can run `ruview-actors policy show` for the details",
                    detail=f"{home.config_url or home.policy_file}: {error}",
                )
            else:
                if content is not None:
                    self._on_load(f"loaded, sha256 {hashlib.sha256(content).hexdigest()[:16]}")
        self._publish(self._switched(rules))

    def _switched(self, rules: Rules) -> Rules:
        """With the switches that are in force now, since they end by themselves."""
        now = time.time()
        pause, away = self._document.pause_at(now), running(self._document.away, now)
        if (pause, away) == (rules.pause, rules.away):
            return rules
        return attrs.evolve(rules, pause=pause, away=away)

    def _publish(self, rules: Rules) -> None:
        if self.rules.paused and not rules.paused:
            self.resumed_at = trio.current_time()
        self.rules, self.trusted_until = rules, self._confirmed_at + TRUST_S
        if rules.paused:
            self.keeps_falls = rules.keep_falls
        for listener in tuple(self._listeners):
            listener()

    def _parse(self, content: bytes | None) -> tuple[Document, Rules]:
        document = Document() if content is None else parse(content)
        note_pause(self._settings.home.policy_file, document)
        grants = chain(document.everyone, *(agent.grants for agent in document.agents.values()))
        self._expiries = sorted(filter(None, (grant.expiry() for grant in grants)))
        return document, self._compile(document)

    def _denying(self, problem: str, *, detail: str) -> Rules:
        logger.error("denying everything: %s", detail)
        self._on_load(problem)
        return attrs.evolve(self.rules, problem=problem)

    def _compile(self, document: Document) -> Rules:
        return Rules.compile(
            _without_grants_ending(document, set(self._doubted)) if self._doubted else document,
            self._settings.layout,
            default_token=self._settings.bearer_token,
            exposed=self._exposed,
        )


def _without_grants_ending(document: Document, expiries: set[float]) -> Document:
    def kept(grants: tuple[Grant, ...]) -> tuple[Grant, ...]:
        return tuple(grant for grant in grants if grant.expiry() not in expiries)

    agents = {name: attrs.evolve(a, grants=kept(a.grants)) for name, a in document.agents.items()}
    return attrs.evolve(document, everyone=kept(document.everyone), agents=agents)
