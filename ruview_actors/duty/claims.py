"""Where the processes of one machine publish their claims. Everything here blocks.

Each has a small file that it overwrites in place and never syncs, which works on a disk that is
full or that hangs in fsync. A lock beside it tells at once when its process has been killed.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec
from filelock import BaseFileLock, FileLock

from ruview_actors.directories import create_file, readable_run_directories, remove
from ruview_actors.duty.handover import Claim
from ruview_actors.storage.sql import Connection

_SIZE = 1024
_decode = msgspec.json.Decoder(Claim).decode


class Deposed(Exception):
    """Another process has the lease."""


class Board(Protocol):
    def exchange(self, name: str, claim: Claim) -> tuple[dict[str, Claim], bool]:
        """Publish the claim, and only then read the others'. Also whether it may have duty."""

    def fence(self, name: str, history: Connection) -> None:
        """Keep the lease from passing on until that transaction ends. Raises Deposed."""

    def withdraw(self) -> None: ...


class ClaimFiles:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._own: tuple[Path, BaseFileLock] | None = None

    def exchange(self, name: str, claim: Claim) -> tuple[dict[str, Claim], bool]:
        self._publish(name, msgspec.json.encode(claim).ljust(_SIZE))
        return dict(read_claims(self._data_dir, but=name)), True

    def fence(self, name: str, history: Connection) -> None:
        """SQLite's write lock is never taken from a frozen process."""

    def withdraw(self) -> None:
        if self._own:
            (path, lock), self._own = self._own, None
            remove(str(path))
            lock.release()
            remove(lock.lock_file)

    def _publish(self, name: str, content: bytes) -> None:
        if self._own:
            with suppress(OSError), self._own[0].open("r+b", buffering=0) as file:
                file.write(content)
                return
            self.withdraw()
        draft = Path(create_file(str(self._data_dir), f"{name}.draft", content))
        self._own = draft.with_suffix(".claim"), _lock_of(draft)
        self._own[1].acquire(blocking=False)
        draft.replace(self._own[0])


def read_claims(data_dir: Path, *, but: str = "") -> Iterator[tuple[str, Claim]]:
    """Those of the processes that have not ended."""
    for place in readable_run_directories(str(data_dir)):
        for path in Path(place).glob("*.claim"):
            if path.stem == but or _clear_if_ended(path):
                continue
            try:
                yield path.stem, _decode(path.read_bytes())
            except msgspec.DecodeError:  # half written: count it as a bid, until it stands still
                yield path.stem, Claim()
            except FileNotFoundError:
                continue


def _clear_if_ended(path: Path) -> bool:
    lock = _lock_of(path)
    try:
        lock.acquire(blocking=False)
    except OSError:  # held, or out of reach
        return False
    remove(str(path))
    lock.release()
    remove(lock.lock_file)
    return True


def _lock_of(path: Path) -> BaseFileLock:
    return FileLock(path.with_suffix(".lock"), mode=0o600, thread_local=False)
