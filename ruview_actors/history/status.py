"""Whether the home is being recorded, in words for whoever reads an answer."""

from typing import Literal

from filelock import BaseFileLock, FileLock, Timeout
from msgspec import Struct

from ruview_actors.history.rooms import Occupancy
from ruview_actors.history.store import Watch
from ruview_actors.history.watcher import FLUSH_INTERVAL_S
from ruview_actors.model.times import iso_utc, now_ms
from ruview_actors.settings.home import Home

# A recording process writes at every flush, so one that has missed three has stopped.
STALLED_MS = int(3 * FLUSH_INTERVAL_S * 1000)


class Recording(Struct, kw_only=True, gc=False):
    by: Literal["this_process", "another_process", "nobody"]
    since_ms: int | None  # with no break
    note: str | None  # the last time that nothing was recording
    problem: str | None

    def caveat(self) -> str | None:
        return f"Note: {self.problem}." if self.problem else self.note


class RoomStatus(Struct, kw_only=True, gc=False):
    room: str
    state: Occupancy
    since_ms: int | None
    since: str | None
    since_exact: bool  # False: it was already so then, and nothing is known of the time before
    n_persons: int | None  # the largest estimate among its nodes
    node_ids: tuple[str, ...]
    silent_node_ids: list[str]


def last_break(watch: Watch) -> str:
    start = f"from {iso_utc(watch.previous_ms)} " if watch.previous_ms else ""
    return f"Nothing was recording {start}until {iso_utc(watch.since_ms)}: that time is unknown."


def is_current(watch: Watch) -> bool:
    return now_ms() - watch.written_ms < STALLED_MS


def as_left(watch: Watch) -> Recording:
    """As seen by a process that is not recording."""
    if is_current(watch):
        note = last_break(watch)
        return Recording(by="another_process", since_ms=watch.since_ms, note=note, problem=None)
    return _by_nobody(watch)


def seen_from_outside(home: Home, watch: Watch) -> Recording:
    """For a command that has no recorder. Blocks."""
    try:
        with recording_lock(home).acquire(blocking=False):
            return _by_nobody(watch)
    except Timeout:
        return as_left(watch)


def recording_lock(home: Home) -> BaseFileLock:
    """Whoever holds it records. The system lets go of it for a process that is killed."""
    return FileLock(f"{home.history_file}.recorder", mode=0o600, thread_local=False)


def _by_nobody(watch: Watch) -> Recording:
    since = f"since {iso_utc(watch.written_ms)}" if watch.written_ms else "yet"
    problem = f"nothing has been recorded {since}"
    return Recording(by="nobody", since_ms=None, note=None, problem=problem)
