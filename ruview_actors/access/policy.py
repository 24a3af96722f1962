"""The policy actor: follows policy.json and publishes immutable rules."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import attrs
import trio

from ruview_actors.access.document import BrokenPolicy, Document, parse
from ruview_actors.access.policy_file import note_pause, read_content, was_paused
from ruview_actors.access.rules import Rules
from ruview_actors.settings.resolved import Settings
from supervisors import Child, Context

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.25


class Policy:
    """`rules` denies everything whenever the actor is not running, or the file is broken.

    `rules.paused` is then that of the last good file: a typo must not withhold a fall's alert.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        exposed: bool = False,
        on_load: Callable[[str], None] = lambda description: None,
    ) -> None:
        self._settings = settings
        self._exposed = exposed
        self._on_load = on_load
        self._listeners: dict[Callable[[], None], None] = {}
        self._file_has_existed = False
        self.rules = attrs.evolve(self._compile(Document()), problem="the policy is not loaded")
        self.resumed_at = -math.inf  # on Trio's clock; what was sensed before it is paused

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

    async def _run(self, context: Context[None]) -> None:
        try:
            content = await trio.to_thread.run_sync(self._read)
            if await trio.to_thread.run_sync(was_paused, self._settings.home.policy_file):
                self.rules = attrs.evolve(self.rules, paused=True)
            await self._load(content)
            context.started()
            while True:
                await trio.sleep(POLL_INTERVAL_S)
                # Compared by content: two quick edits can leave the same size and mtime.
                previous, content = content, await trio.to_thread.run_sync(self._read)
                if content != previous:
                    await self._load(content)
        finally:
            # Listeners are not told: a restart takes milliseconds, and ends no subscription.
            self.rules = attrs.evolve(self.rules, problem="the policy is being reloaded; try again")

    def _read(self) -> bytes | str | None:
        """The file's content, the reason why it cannot be read, or None if it is absent."""
        try:
            return read_content(self._settings.home.policy_file)
        except OSError as error:
            return f"policy.json cannot be read ({error.strerror})"

    async def _load(self, content: bytes | str | None) -> None:
        if content is None and self._file_has_existed:
            content = "policy.json was removed; restore it, or restart to use the defaults"
        self._file_has_existed, paused = content is not None, self.rules.paused
        if isinstance(content, str):
            self._deny_all(content, detail=content)
        else:
            try:
                self.rules = await trio.to_thread.run_sync(self._parse, content)
            except BrokenPolicy as error:
                # Callers get only the line: the rest may quote the file.
                self._deny_all(
                    f"policy.json is broken at line {error.line}; "
                    "the owner can run `ruview-actors policy show` for the details",
                    detail=f"{self._settings.home.policy_file}: {error}",
                )
            else:
                if content is not None:
                    self._on_load(f"loaded, sha256 {hashlib.sha256(content).hexdigest()[:16]}")
        if paused and not self.rules.paused:
            self.resumed_at = trio.current_time()
        for listener in tuple(self._listeners):
            listener()

    def _parse(self, content: bytes | None) -> Rules:
        document = Document() if content is None else parse(content)
        note_pause(self._settings.home.policy_file, document.paused)
        return self._compile(document)

    def _deny_all(self, problem: str, *, detail: str) -> None:
        logger.error("denying everything: %s", detail)
        self.rules = attrs.evolve(self.rules, problem=problem)
        self._on_load(problem)

    def _compile(self, document: Document) -> Rules:
        return Rules.compile(
            document,
            self._settings.layout,
            default_token=self._settings.bearer_token,
            exposed=self._exposed,
        )
