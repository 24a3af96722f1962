"""Keeps the collection, in step with the vector file if there is one."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import trio

from ruview_actors.vectors.collection import Collection
from ruview_actors.vectors.entry import Entry
from ruview_actors.vectors.file import VectorFile
from ruview_actors.vectors.purges import Purge

_ROWS_PER_READ = 4096
_ADDS_PER_CHECKPOINT = 32


class MemoryStore:
    """One task at a time may call a store. Being cancelled at any point loses nothing."""

    def __init__(self, capacity: int) -> None:
        self.collection = Collection(capacity)
        self.complete = True  # False while the collection lacks poses that are kept

    async def refresh(self) -> None:
        """Take in what other processes have done."""

    async def write(self, entries: Sequence[Entry]) -> list[bool]:
        """Keep the entries, and say which found room."""
        kept = []
        for entry in entries:
            kept.append(not entry.supplied or self.collection.has_room_for(entry))
            if kept[-1]:
                self.collection.add(entry)
            await trio.lowlevel.checkpoint()
        return kept

    async def purge(self, purge: Purge) -> None:
        # Copied, so that nothing stays behind in a vacant slot or in a graph.
        rest = Collection(self.collection.capacity)
        await _fill(rest, self.collection, unless=purge.covers)
        self.collection = rest

    async def close(self) -> None:
        """Let go of the file; the next `refresh` opens it again."""


class FileStore(MemoryStore):
    """Poses reach memory only by being read from the file, whichever process wrote them.

    Its methods raise StorageError.
    """

    def __init__(self, capacity: int, path: Path) -> None:
        super().__init__(capacity)
        self.complete = False
        self._path = path
        self._file: VectorFile | None = None
        self._purges: int | None = None  # the file's count when the collection was begun
        self._serial = 0

    async def refresh(self) -> None:
        more = True
        while more:
            purges, entries, serial = await trio.to_thread.run_sync(self._read)
            if purges != self._purges:
                self.complete = False
                self.collection = Collection(self.collection.capacity)
                self._purges = purges
            await _fill(self.collection, entries)
            self._serial = serial
            more = len(entries) == _ROWS_PER_READ
        self.complete = True

    async def write(self, entries: Sequence[Entry]) -> list[bool]:
        capacity = self.collection.capacity
        kept = await trio.to_thread.run_sync(lambda: self._open().write(entries, capacity))
        await self.refresh()
        return kept

    async def purge(self, purge: Purge) -> None:
        # The command has usually done this, but its shell may not have known of our file.
        # What was stored since, perhaps through another process, has to stay.
        before_ms = min(ms for ms in (purge.before_ms, purge.posted_ms) if ms is not None)

        def erase() -> None:
            if self._open().delete(purge.node_id, before_ms):
                self._open().scrub()

        await trio.to_thread.run_sync(erase)
        await self.refresh()

    async def close(self) -> None:
        self.complete = False
        await trio.to_thread.run_sync(self._close)

    def _read(self) -> tuple[int, list[Entry], int]:
        if self._file and self._file.was_replaced():
            self._close()
        file = self._open()
        purges = file.purges()
        return purges, *file.read(self._serial if purges == self._purges else 0, _ROWS_PER_READ)

    def _open(self) -> VectorFile:
        self._file = self._file or VectorFile(self._path, trio.from_thread.check_cancelled)
        return self._file

    def _close(self) -> None:
        # What is opened next may be another file, so it is read from its start.
        self._purges = None
        if self._file:
            self._file.close()
            self._file = None


async def _fill(
    collection: Collection, entries: Iterable[Entry], unless: Callable[[Entry], bool] | None = None
) -> None:
    for count, entry in enumerate(entries, start=1):
        if not (unless and unless(entry)):
            collection.add(entry)
        if count % _ADDS_PER_CHECKPOINT == 0:
            await trio.lowlevel.checkpoint()
