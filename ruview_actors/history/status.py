"""Whether the home is being recorded, in words for whoever reads an answer."""

from typing import Literal

from msgspec import Struct

from ruview_actors.duty.claim_table import is_running
from ruview_actors.history.store import Coverage
from ruview_actors.household.machine import CHECKPOINT_S
from ruview_actors.model.times import iso_utc, now_ms, spoken_duration, to_ms
from ruview_actors.settings.home import Home

# A recording process writes at every checkpoint, so one that has missed three has stopped.
STALLED_MS = int(3 * CHECKPOINT_S * 1000)


class RecordingStatus(Struct, kw_only=True, gc=False):
    by: Literal["this_process", "another_process", "nobody"]
    since_ms: int | None  # with no break
    note: str | None  # the last time that nothing was recording
    problem: str | None

    def caveat(self) -> str | None:
        return f"Note: {self.problem}." if self.problem else self.note


def last_break(coverage: Coverage) -> str:
    start = f"from {iso_utc(coverage.previous_ms)} " if coverage.previous_ms else ""
    pause, gap_ms = coverage.last_pause, coverage.since_ms - coverage.previous_ms
    paused_ms = pause.overlap_ms(coverage.previous_ms, coverage.since_ms) if pause else 0
    is_pause = paused_ms and gap_ms - paused_ms < STALLED_MS
    cause = "Sensing was paused" if is_pause else "Nothing was recording"
    return f"{cause} {start}until {iso_utc(coverage.since_ms)}: that time is unknown."


def is_current(coverage: Coverage) -> bool:
    return abs(now_ms() - coverage.written_ms) < STALLED_MS


def as_left(coverage: Coverage) -> RecordingStatus:
    """As seen by a process that is not recording."""
    if is_current(coverage):
        note = last_break(coverage)
        return RecordingStatus(
            by="another_process", since_ms=coverage.since_ms, note=note, problem=None
        )
    return _by_nobody(coverage)


def seen_from_outside(home: Home, coverage: Coverage) -> RecordingStatus:
    """For a command that has no recorder. Blocks."""
    return as_left(coverage) if is_running(home) else _by_nobody(coverage)


def outage(coverage: Coverage, watching_since_at: float) -> str | None:
    """For a process that takes over, if nobody was watching before it began to."""
    gap_ms = (to_ms(watching_since_at) or now_ms()) - coverage.written_ms
    pause = coverage.last_pause
    paused_ms = pause.overlap_ms(coverage.written_ms, coverage.written_ms + gap_ms) if pause else 0
    if not coverage.written_ms or gap_ms - paused_ms < STALLED_MS:
        return None
    length = spoken_duration(gap_ms / 1000)
    return f"the home went unwatched for {length}, from {iso_utc(coverage.written_ms)}"


def _by_nobody(coverage: Coverage) -> RecordingStatus:
    since = f"since {iso_utc(coverage.written_ms)}" if coverage.written_ms else "yet"
    problem = f"nothing has been recorded {since}"
    if coverage.last_pause and coverage.last_pause.overlap_ms(now_ms(), now_ms() + 1):
        problem = f"sensing is paused, so {problem}"
    return RecordingStatus(by="nobody", since_ms=None, note=None, problem=problem)
