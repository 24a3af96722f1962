"""Turns the household's stretches of time into the whole seconds that history counts."""

from collections import defaultdict

from ruview_actors.history.minutes import RECORDER, SECONDS, Figure, Slice
from ruview_actors.household.reports import Checkpoint, Stretch, Vacancy
from ruview_actors.model.times import to_ms


class Runs:
    """A growing set of whole Unix seconds. No second is counted twice."""

    __slots__ = ("_closed", "_end", "_start")

    def __init__(self) -> None:
        self._closed: list[tuple[int, int]] = []
        self._start = self._end = 0

    def cover(self, start: int, end: int) -> None:
        if end > self._end and end > start:
            if start > self._end:
                self._close(start)
            self._end = end

    def take(self) -> list[tuple[int, int]]:
        """The runs that were not taken before."""
        self._close(self._end)
        taken, self._closed = self._closed, []
        return taken

    def _close(self, next_start: int) -> None:
        if self._end > self._start:
            self._closed.append((self._start, self._end))
        self._start = next_start


class Means:
    """The mean of a rate in each minute."""

    __slots__ = ("_minute", "_seconds", "_total", "_untaken")

    def __init__(self) -> None:
        self._untaken: dict[int, float] = {}
        self._minute = 0
        self._total = self._seconds = 0.0

    def add(self, minute: int, bpm: float, seconds: float) -> None:
        if minute != self._minute:
            self._minute, self._seconds, self._total = minute, 0.0, 0.0
        self._seconds += seconds
        self._total += bpm * seconds
        self._untaken[minute] = self._total / self._seconds

    def take(self) -> dict[int, float]:
        taken, self._untaken = self._untaken, {}
        return taken


class _NodeCount:
    def __init__(self) -> None:
        self.runs = {figure: Runs() for figure in SECONDS}
        self.vacated: list[tuple[int, int]] = []
        self.means = {Figure.BREATHING: Means(), Figure.HEART_RATE: Means()}

    def add(self, stretch: Stretch, with_rates: bool) -> None:
        start, end, runs = _second(stretch.start_at), _second(stretch.end_at), self.runs
        runs[Figure.KNOWN].cover(start, end)
        if stretch.moving is False:
            runs[Figure.STILL].cover(start, end)
        if stretch.occupied:
            # Even a reading that lasts less than a second counts for one.
            end = _second_after(stretch.end_at)
            runs[Figure.OCCUPIED].cover(start, end)
            if stretch.moving:
                runs[Figure.MOVING].cover(start, end)
        if with_rates and stretch.end_at > stretch.start_at:
            for means, bpm in zip(
                self.means.values(), (stretch.breathing_bpm, stretch.heart_bpm), strict=True
            ):
                if bpm:
                    means.add(start // 60, bpm, stretch.end_at - stretch.start_at)

    def take(self, node_id: str, taken_ms: int) -> Slice:
        runs = {figure: taken for figure, of in self.runs.items() if (taken := of.take())}
        means = {figure: bpm for figure, of in self.means.items() if (bpm := of.take())}
        vacated, self.vacated = self.vacated, []
        return Slice(node_id, taken_ms, runs, means, vacated)


class SecondCounter:
    """Gathers the household's spans, and gives their seconds as slices at each checkpoint."""

    def __init__(self, *, with_rates: bool) -> None:
        self._with_rates = with_rates
        self._nodes: defaultdict[str, _NodeCount] = defaultdict(_NodeCount)
        self._since_at = 0.0

    def add(self, span: Stretch | Vacancy) -> None:
        if isinstance(span, Stretch):
            self._nodes[span.node_id].add(span, self._with_rates)
        else:
            run = _second_after(span.start_at), _second_after(span.end_at)
            self._nodes[span.node_id].vacated.append(run)

    def take(self, checkpoint: Checkpoint) -> list[Slice]:
        taken_ms = to_ms(checkpoint.until_at)
        watched = _second(checkpoint.previous_at), _second(checkpoint.until_at)
        slices = [Slice(RECORDER, taken_ms, {Figure.KNOWN: [watched]})]
        for node_id, count in self._nodes.items():
            piece = count.take(node_id, taken_ms)
            if piece.runs or piece.means or piece.vacated:
                slices.append(piece)
        if checkpoint.since_at != self._since_at:  # the clock may have been set back
            self._since_at = checkpoint.since_at
            self._nodes.clear()
        return slices


def _second(at: float) -> int:
    return to_ms(at) // 1000


def _second_after(at: float) -> int:
    return -(-to_ms(at) // 1000)
