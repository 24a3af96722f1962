"""A progress bar on stderr for work that is measured in time."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from ruview_actors.model.text import printable


@contextmanager
def timed_bar(label: str, seconds: float) -> Iterator[Callable[[str], None]]:
    """Yields a function that changes the label. Shows nothing unless stderr is a terminal."""
    if not sys.stderr.isatty():  # a script should not wait for rich to load
        yield lambda text: None
        return
    from rich.console import Console, RenderableType
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    class Timed(Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            for task in self.tasks:
                # It never reads as finished, since only the work knows when it is.
                self.update(task.id, completed=min(task.elapsed or 0, seconds * 0.99))
            return super().get_renderables()

    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Timed(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=seconds if 0 < seconds < math.inf else None)
        yield lambda text: bar.update(task, description=printable(text))
