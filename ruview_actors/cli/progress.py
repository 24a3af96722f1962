"""A progress bar on stderr for work that is measured in time."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ruview_actors.model.text import printable


@contextmanager
def timed_bar(label: str, seconds: float) -> Iterator[Callable[[str], None]]:
    """Yields a function that changes the label. Shows nothing unless stderr is a terminal."""

    class Timed(Progress):
        def get_renderables(self) -> Iterable[RenderableType]:
            for task in self.tasks:
                # It never reads as finished, since only the work knows when it is.
                self.update(task.id, completed=min(task.elapsed or 0, seconds * 0.99))
            return super().get_renderables()

    console = Console(stderr=True)
    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Timed(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_interactive,
    ) as bar:
        task = bar.add_task(label, total=seconds if 0 < seconds < math.inf else None)
        yield lambda text: bar.update(task, description=printable(text))
