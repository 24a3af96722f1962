"""Running a whole tree, and looking into it."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Callable

import attrs
import trio

from ._dynamic import DynamicSupervisor
from ._errors import Killed, NotRunning, SupervisorFailed, supervisor_failure
from ._events import Event, Monitor
from ._run import ROOT_PATH, Kind, Parent, Run
from ._supervisor import Supervisor


@attrs.frozen
class Snapshot:
    """A child and everything below it, at one moment."""

    name: str
    kind: Kind
    running: bool
    restarts: int  # within the current life of its supervisor
    depth: int  # of its mailbox, as is `dropped`; 0 without one
    dropped: int
    child_count: int
    children: tuple["Snapshot", ...]


class Tree:
    """A handle on a running tree. Paths are relative to the root, which is `"."`."""

    def __init__(self, root: Run) -> None:
        self._root = root

    async def wait_stopped(self) -> None:
        """Return once a significant child has ended the root."""
        await self._root.monitor.wait()
        await trio.lowlevel.checkpoint()  # a root that failed has cancelled the body by now

    def snapshot(self, *, max_children: int = 50) -> Snapshot:
        """Describe the tree, listing the oldest `max_children` of each dynamic supervisor."""
        return _snapshot(self._root, max_children)

    def kill(self, path: str) -> None:
        """Cancel the current run at `path` and treat it as a crash, with `Killed` as its reason.

        Raises `NotRunning` if there is no such run.
        """
        self._find(path).abort(Killed())

    def monitor(self, path: str) -> Monitor:
        """Watch the current run at `path`. Raises `NotRunning` if there is none."""
        return self._find(path).monitor

    def _find(self, path: str) -> Run:
        run: Run | None = self._root
        rest = "" if path == ROOT_PATH else path
        while run is not None and rest:
            # The longest name that fits, since that of a dynamic child may hold a slash.
            name = rest
            while name and name not in run.children:
                name = name.rpartition("/")[0]
            run, rest = run.children.get(name), rest[len(name) + 1 :]
        if run is None or run.ended:
            raise NotRunning(f"nothing is running at {path!r}")
        return run


def _snapshot(run: Run, max_children: int) -> Snapshot:
    spec = run.spec
    limit = max_children if spec.kind == "dynamic_supervisor" else None
    listed = itertools.islice(run.children.values(), limit)
    mailbox = None if spec.ref is None else spec.ref.statistics()
    return Snapshot(
        name=spec.name,
        kind=spec.kind,
        running=run.started and run.active,
        restarts=run.restarts,
        depth=0 if mailbox is None else mailbox.depth,
        dropped=0 if mailbox is None else mailbox.dropped,
        child_count=len(run.children),
        children=tuple(_snapshot(child, max_children) for child in listed),
    )


class _Top(Parent):
    """Stands above the root and restarts nothing."""

    failure: SupervisorFailed | None = None

    def path_of(self, name: str) -> str:
        return ROOT_PATH

    def child_ended(self, child: Run) -> None:
        if isinstance(child.error, SupervisorFailed):
            self.failure = child.error
        elif child.error is not None:
            self.failure = supervisor_failure(f"{child.spec.name} crashed", child.error)
        if self.failure is not None:
            self.nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def open_tree(
    root: Supervisor | DynamicSupervisor, *, on_event: Callable[[Event], None] | None = None
) -> AsyncIterator[Tree]:
    """Start `root` in order on entry, and stop it in reverse on exit, also when cancelled.

    If a child fails its first start or the root gives up, the body is cancelled and
    `SupervisorFailed` is raised. Neither that nor the body's own exception comes in a group.
    `on_event` is called synchronously and must not block.
    """
    raised: BaseException | None = None
    try:
        async with trio.open_nursery() as nursery:
            top = _Top(nursery, on_event)
            run = Run(root, top)
            try:
                if await run.wait_started():
                    yield Tree(run)
            finally:
                run.request_stop()
    except trio.Cancelled as cancelled:
        raised = cancelled
    except BaseExceptionGroup as group:
        # Cancellation is raised again at the next checkpoint, so it may yield to an error.
        errors = [error for error in group.exceptions if not isinstance(error, trio.Cancelled)]
        raised = errors[0] if len(errors) == 1 else group
    # What the body suffered while the tree was going down is a symptom; the failure is the cause.
    if top.failure is not None and isinstance(raised, Exception | trio.Cancelled | None):
        raise top.failure
    if raised is not None:
        raise raised
