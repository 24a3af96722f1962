"""A fixed list of children: started in order, restarted by a strategy, stopped in reverse."""

import enum
import math
from collections.abc import Sequence

import trio

from ._child import Child
from ._dynamic import DynamicSupervisor
from ._errors import supervisor_failure
from ._restarts import Backoff, Intensity, Restart, check_intensity
from ._run import ROOT_PATH, Run, Spec, Supervision


class Strategy(enum.Enum):
    """Who restarts along with a child."""

    ONE_FOR_ONE = "one_for_one"  # nobody
    REST_FOR_ONE = "rest_for_one"  # the children after it
    ONE_FOR_ALL = "one_for_all"  # all its siblings


class Supervisor(Spec):
    """Keeps `children` running, and gives up past `max_restarts` in `period` seconds.

    With a `backoff`, a restart waits. Meanwhile other children are restarted as usual.
    """

    __slots__ = ("backoff", "children", "max_restarts", "period", "strategy")

    kind = "supervisor"

    def __init__(
        self,
        name: str,
        children: Sequence["Child | Supervisor | DynamicSupervisor"],
        *,
        strategy: Strategy = Strategy.ONE_FOR_ONE,
        max_restarts: int = 3,
        period: float = 5.0,
        backoff: Backoff | None = None,
        restart: Restart = Restart.PERMANENT,
        significant: bool = False,
    ) -> None:
        check_intensity(name, max_restarts, period)
        names = [child.name for child in children]
        for child_name in names:
            if child_name in ("", ROOT_PATH) or "/" in child_name:
                raise ValueError(f"{name}: {child_name!r} cannot be part of a path")
            if names.count(child_name) > 1:
                raise ValueError(f"{name}: two children are named {child_name!r}")
        super().__init__(name, restart, significant)
        self.children = tuple(children)
        self.strategy = strategy
        self.max_restarts = max_restarts
        self.period = period
        self.backoff = backoff

    async def _live(self, run: Run) -> None:
        async with trio.open_nursery() as nursery:
            supervision = _StaticSupervision(self, run, nursery)
            try:
                await supervision.supervise()
            finally:
                await supervision.shut_down()


class _StaticSupervision(Supervision):
    def __init__(self, spec: Supervisor, run: Run, nursery: trio.Nursery) -> None:
        super().__init__(run, nursery, spec.backoff, spec.period)
        self._spec = spec
        self._exits = trio.lowlevel.ParkingLot()
        self._work_is_done = False
        self._restart_at: dict[str, float] = {}

    def child_ended(self, child: Run) -> None:
        if child.spec.significant and not child.stop_requested:
            self._work_is_done |= child.error is None or not child.wants_restart
            if child.error is not None and child.started and not child.wants_restart:
                self.run.abort(supervisor_failure(f"{child.path} crashed", child.error))
        if child.wants_restart:
            self._restart_at[child.spec.name] = trio.current_time() + self.delay_after(child)
        self._exits.unpark()

    async def supervise(self) -> None:
        if (failed := await self._start(self._spec.children)) is not None:
            self.run.abort(failed.start_failure())
            return
        self.run.mark_started()
        intensity = Intensity(self._spec.max_restarts, self._spec.period)
        while not self._work_is_done:
            await trio.lowlevel.checkpoint_if_cancelled()
            # Earliest first, so children that fell together share one group restart.
            ended = [run for run in self.children.values() if run.wants_restart]
            dues = {run: self._restart_at[run.spec.name] for run in ended}
            child = next((run for run in ended if dues[run] <= trio.current_time()), None)
            if child is None:
                with trio.move_on_at(min(dues.values(), default=math.inf)):
                    await self._exits.park()
            elif intensity.allows_restart(trio.current_time()):
                await self._restart(child.spec)
            else:
                self.give_up(child, intensity)
                return

    async def shut_down(self) -> None:
        try:
            with trio.CancelScope(shield=True):
                await self._stop(self._spec.children)
        finally:
            # If a KeyboardInterrupt lands above, the shielded rest would never end.
            for child in self.children.values():
                child.request_stop()

    async def _stop(self, specs: Sequence[Spec]) -> None:
        for spec in reversed(specs):
            if (child := self.children.get(spec.name)) is not None:
                await child.stop()

    async def _start(self, specs: Sequence[Spec]) -> Run | None:
        """Start each in turn, up to the first that fails, and return that one."""
        for spec in specs:
            await trio.lowlevel.checkpoint_if_cancelled()
            child = self.launch(spec)
            if not await child.wait_started():
                return child
        return None

    async def _restart(self, spec: Spec) -> None:
        siblings: Sequence[Spec] = self._spec.children
        match self._spec.strategy:
            case Strategy.ONE_FOR_ONE:
                group: Sequence[Spec] = [spec]
            case Strategy.REST_FOR_ONE:
                group = siblings[siblings.index(spec) :]
            case Strategy.ONE_FOR_ALL:
                group = siblings
        await self._stop(group)
        if not self._work_is_done:
            # A failed start is one more crash, which the next round finds and counts.
            await self._start([each for each in group if each.restart is not Restart.TEMPORARY])
