"""Children that come and go, keyed by name. Each costs one task, and no step scans them."""

import trio

from ._errors import NotRunning, TooManyChildren
from ._events import Event
from ._restarts import Backoff, Intensity, Restart, check_intensity
from ._run import Run, Spec, Supervision


class DynamicSupervisor(Spec):
    """Starts children on demand, restarts them one for one, and stops them all at once.

    The object outlives its own restarts; its children do not. With `isolate`, intensity is
    counted per child, and one that exceeds it is dropped while its siblings carry on. During a
    `backoff`, the child's ref already takes messages for its next run.
    """

    __slots__ = ("_current", "backoff", "isolate", "max_children", "max_restarts", "period")

    kind = "dynamic_supervisor"

    def __init__(
        self,
        name: str,
        *,
        max_children: int,
        max_restarts: int = 3,
        period: float = 5.0,
        backoff: Backoff | None = None,
        isolate: bool = False,
    ) -> None:
        check_intensity(name, max_restarts, period)
        if max_children < 0:
            raise ValueError(f"{name}: max_children must be 0 or more")
        super().__init__(name, Restart.PERMANENT, significant=False)
        self.max_children = max_children
        self.max_restarts = max_restarts
        self.period = period
        self.backoff = backoff
        self.isolate = isolate
        self._current: _DynamicSupervision | None = None

    @property
    def running(self) -> bool:
        return self._current is not None and self._current.accepting

    def __contains__(self, name: str) -> bool:
        return self._current is not None and name in self._current.children

    def __len__(self) -> int:
        return 0 if self._current is None else len(self._current.children)

    def start_child_nowait(self, child: Spec) -> None:
        """Launch `child`; its ref takes messages at once. A failed start counts as a crash.

        Raises `NotRunning`, `TooManyChildren`, or `ValueError` if the name is taken.
        """
        self._launch(child)

    async def start_child(self, child: Spec) -> None:
        """Launch `child` and return once it has started. If cancelled, the child is stopped.

        Raises as `start_child_nowait` does, or `SupervisorFailed` if the child fails to start,
        in which case it is not retried.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        supervision, run = self._launch(child)
        try:
            started = await run.wait_started()
        except BaseException:
            supervision.dismiss(run)
            raise
        if started:
            return
        if run.error is None:
            raise NotRunning(f"{run.path} was stopped before it started")
        raise run.start_failure()

    def stop_child_nowait(self, name: str) -> None:
        """Ask the child to stop, if there is one. Its name and place are free at once."""
        if self._current is not None and (run := self._current.children.get(name)) is not None:
            self._current.dismiss(run)

    async def stop_child(self, name: str) -> None:
        """Stop the child, if there is one, and wait for its exit. Cancelling ends only the wait."""
        self.stop_child_nowait(name)
        if self._current is not None and (run := self._current.leaving.get(name)) is not None:
            await run.monitor.wait()
        else:
            await trio.lowlevel.checkpoint()

    def _launch(self, child: Spec) -> tuple["_DynamicSupervision", Run]:
        if self._current is None or not self._current.accepting:
            raise NotRunning(f"{self.name} is not running")
        if child.significant:
            raise ValueError(f"{self.name}: a dynamic child cannot be significant")
        if child.name in self:
            raise ValueError(f"{self.name} already has a child named {child.name!r}")
        if len(self) >= self.max_children:
            raise TooManyChildren(f"{self.name} is at its limit of {self.max_children} children")
        return self._current, self._current.launch(child)

    async def _live(self, run: Run) -> None:
        if self._current is not None:
            raise ValueError(f"{self.name} already runs as {self._current.run.path}")
        try:
            async with trio.open_nursery() as nursery:
                supervision = self._current = _DynamicSupervision(self, run, nursery)
                try:
                    run.mark_started()
                    await trio.sleep_forever()
                finally:
                    for child in list(supervision.children.values()):
                        supervision.dismiss(child)
        finally:
            self._current = None


class _DynamicSupervision(Supervision):
    def __init__(self, spec: DynamicSupervisor, run: Run, nursery: trio.Nursery) -> None:
        super().__init__(run, nursery, spec.backoff, spec.period)
        self.leaving: dict[str, Run] = {}
        self._spec = spec
        self._shared_intensity = Intensity(spec.max_restarts, spec.period)
        self._own_intensities: dict[str, Intensity] = {}  # only of children that have restarted

    @property
    def accepting(self) -> bool:
        return self.run.active and not self.nursery.cancel_scope.cancel_called

    def dismiss(self, child: Run) -> None:
        if self.children.get(child.spec.name) is child:
            self._forget(child)
            self.leaving[child.spec.name] = child
            child.request_stop()

    def child_ended(self, child: Run) -> None:
        name = child.spec.name
        if self.children.get(name) is not child:
            if self.leaving.get(name) is child:
                del self.leaving[name]
        elif self.accepting and child.wants_restart and not child.start_is_awaited:
            self._restart(child)
        else:
            self._forget(child)

    def _restart(self, child: Run) -> None:
        spec, intensity = self._spec, self._shared_intensity
        if spec.isolate:
            fresh = Intensity(spec.max_restarts, spec.period)
            intensity = self._own_intensities.setdefault(child.spec.name, fresh)
        if intensity.allows_restart(trio.current_time()):
            self.launch(child.spec, self.delay_after(child))
            return
        self._forget(child)
        if spec.isolate:
            self.emit(Event("gave_up", child.path, child.restart_failure(spec.name, intensity)))
        else:
            self.give_up(child, intensity)

    def _forget(self, child: Run) -> None:
        del self.children[child.spec.name]
        self._own_intensities.pop(child.spec.name, None)
