"""One life of one child, worker or supervisor alike.

A run is one task inside one cancel scope. The scope is shielded, so cancelling a tree reaches no
child directly and each supervisor can stop its children in order. The supervisor holds the scope
from before the task begins; the start and shutdown timeouts are that scope's deadline, so they
need no task of their own.
"""

import abc
import logging
import math
from collections.abc import Awaitable, Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Literal

import trio

from ._errors import SupervisorFailed, supervisor_failure, unwrap
from ._events import Event, Monitor
from ._mailbox import Mailbox
from ._ref import Ref
from ._restarts import Backoff, Intensity, Restart

Kind = Literal["worker", "supervisor", "dynamic_supervisor"]

ROOT_PATH = "."
_NO_CHILDREN: Mapping[str, "Run"] = MappingProxyType({})
_logger = logging.getLogger("supervisors")


class Spec(abc.ABC):
    """What a supervisor needs to know of any child."""

    __slots__ = ("name", "ref", "restart", "shutdown_timeout", "significant", "start_timeout")

    kind: ClassVar[Kind]

    def __init__(self, name: str, restart: Restart, significant: bool) -> None:
        self.name = name
        self.restart = restart
        self.significant = significant
        self.ref: Ref[Any] | None = None
        self.start_timeout = math.inf
        self.shutdown_timeout = math.inf

    @abc.abstractmethod
    def _live(self, run: "Run") -> Awaitable[object]:
        """The whole of one run."""


class Parent(abc.ABC):
    """The owner of runs: one life of a supervisor, or the top of the tree."""

    def __init__(self, nursery: trio.Nursery, on_event: Callable[[Event], None] | None) -> None:
        self.nursery = nursery
        self.on_event = on_event

    @abc.abstractmethod
    def path_of(self, name: str) -> str: ...

    @abc.abstractmethod
    def child_ended(self, child: "Run") -> None:
        """Called in the child's task as its last act."""

    def emit(self, event: Event) -> None:
        if self.on_event is not None:
            try:
                self.on_event(event)
            except Exception:
                # A faulty observer must not leave a restart or a shutdown half done.
                _logger.exception("on_event failed on %s of %r", event.kind, event.path)


class Supervision(Parent):
    """What one life of a static and of a dynamic supervisor have in common."""

    def __init__(
        self, run: "Run", nursery: trio.Nursery, backoff: Backoff | None, period: float
    ) -> None:
        super().__init__(nursery, run.parent.on_event)
        self._backoff = backoff
        self._period = period
        self.run = run
        self.children: dict[str, Run] = {}
        run.children = self.children

    def path_of(self, name: str) -> str:
        return name if self.run.path == ROOT_PATH else f"{self.run.path}/{name}"

    def launch(self, spec: Spec, delay: float = 0) -> "Run":
        previous = self.children.get(spec.name)
        child = self.children[spec.name] = Run(spec, self, delay)
        if previous is not None:
            child.restarts, child.failures = previous.restarts + 1, previous.failures
        return child

    def delay_after(self, child: "Run") -> float:
        """Count the end of `child` as a failure. A run that lasted a period ends the streak."""
        if trio.current_time() - child.begins_at >= self._period:
            child.failures = 0
        child.failures += 1
        return self._backoff.delay(child.failures - 1) if self._backoff else 0

    def give_up(self, child: "Run", intensity: Intensity) -> None:
        failure = child.restart_failure(self.run.spec.name, intensity)
        self.emit(Event("gave_up", self.run.path, failure))
        self.run.abort(failure)


class Run:
    """Launched on creation: its mailbox takes messages before its task has begun."""

    __slots__ = (
        "_ready",
        "_scope",
        "_stop_deadline",
        "begins_at",
        "children",
        "ended",
        "error",
        "failures",
        "mailbox",
        "monitor",
        "parent",
        "path",
        "restarts",
        "spec",
        "started",
        "stop_requested",
    )

    def __init__(self, spec: Spec, parent: Parent, delay: float = 0) -> None:
        self.spec = spec
        self.parent = parent
        self.restarts = self.failures = 0
        self.begins_at = trio.current_time() + delay
        self.path = parent.path_of(spec.name)
        self.children = _NO_CHILDREN
        self.started = self.stop_requested = self.ended = False
        self.error: Exception | None = None
        self.monitor = Monitor()
        self.mailbox: Mailbox[Any] | None = None
        if spec.ref is not None:
            self.mailbox = spec.ref._attach(self.path, self.monitor)
        self._scope = trio.CancelScope(shield=True)
        self._stop_deadline = math.inf
        self._ready: trio.Event | None = None
        # Not the launcher's context variables: it may be a caller, or the run that just crashed.
        context = parent.nursery.parent_task.context.copy()
        context.run(lambda: parent.nursery.start_soon(self._main, name=self.path))

    @property
    def active(self) -> bool:
        """Neither over nor on its way out."""
        return not (self.ended or self.stop_requested or self.error is not None)

    @property
    def wants_restart(self) -> bool:
        """It ended of itself, in a way that its restart type covers."""
        crashed = self.error is not None
        return self.ended and not self.stop_requested and self.spec.restart.applies(crashed=crashed)

    @property
    def start_is_awaited(self) -> bool:
        return self._ready is not None and not self.started

    def mark_started(self) -> None:
        if self.started:
            raise RuntimeError(f"{self.path} called started() twice")
        self._scope.deadline = self._stop_deadline
        if self._scope.cancel_called:
            return  # too late: it has timed out, or been stopped or killed
        self.started = True
        self.parent.emit(Event("started", self.path))
        if self._ready is not None:
            self._ready.set()

    async def wait_started(self) -> bool:
        """Return False if the run ended without starting. Call this right after the launch."""
        self._ready = trio.Event()
        await self._ready.wait()
        return self.started

    def request_stop(self) -> None:
        """Close the mailbox and cancel after `shutdown_timeout`; without one, cancel now."""
        if self.ended or self.stop_requested:
            return
        self.stop_requested = True
        if self.mailbox is None or trio.current_time() < self.begins_at:
            self._scope.cancel()
        else:
            self.mailbox.close()
            self._stop_deadline = trio.current_time() + self.spec.shutdown_timeout
            self._scope.deadline = min(self._scope.deadline, self._stop_deadline)

    async def stop(self) -> None:
        self.request_stop()
        await self.monitor.wait()

    def abort(self, reason: Exception) -> None:
        """End the run as a crash."""
        if self.error is None:
            self.error = reason
        self._scope.cancel()
        if self.mailbox is not None:
            self.mailbox.close()

    def start_failure(self) -> SupervisorFailed:
        if self.spec.kind != "worker" and isinstance(self.error, SupervisorFailed):
            return self.error  # it already names the worker at fault
        return supervisor_failure(f"{self.path} failed to start", self.error)

    def restart_failure(self, supervisor: str, intensity: Intensity) -> SupervisorFailed:
        ending = "exited" if self.error is None else "crashed"
        summary = f"{supervisor} gave up after {intensity}: {self.path} {ending}"
        return supervisor_failure(summary, self.error)

    async def _main(self) -> None:
        if self.mailbox is not None:
            self.mailbox.owner = trio.lowlevel.current_task()
        start_deadline = max(trio.current_time(), self.begins_at) + self.spec.start_timeout
        self._scope.deadline = min(start_deadline, self._stop_deadline)
        try:
            with self._scope:
                if trio.current_time() < self.begins_at:
                    await trio.sleep_until(self.begins_at)
                await self.spec._live(self)
        except BaseException as raised:
            error = unwrap(raised)
            if not isinstance(error, Exception):
                self.stop_requested = True  # KeyboardInterrupt and its kind end the whole tree
                raise error from error.__cause__
            self.error = error
        finally:
            self._finish()

    @trio.lowlevel.enable_ki_protection
    def _finish(self) -> None:
        self.ended = True
        if self.error is None and not (self.started or self.stop_requested):
            self.error = (
                TimeoutError(f"did not start within {self.spec.start_timeout:g} s")
                if self._scope.cancel_called
                else RuntimeError("returned without calling started()")
            )
        if self.mailbox is not None and self.spec.ref is not None:
            self.spec.ref._dropped += self.mailbox.discard(self.error)
        event = self._exit_event()
        self.parent.emit(event)
        self.monitor._notify(event)
        if self._ready is not None:
            self._ready.set()
        self.parent.child_ended(self)

    def _exit_event(self) -> Event:
        if self.error is not None:
            return Event("crashed", self.path, self.error)
        if self.mailbox is not None and self.started and self._scope.cancelled_caught:
            overrun = TimeoutError(f"did not stop within {self.spec.shutdown_timeout:g} s")
            return Event("exited", self.path, overrun)
        return Event("exited", self.path)
