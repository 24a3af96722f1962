"""Keeps the collection, in step with the vector file if there is one."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import trio

from ruview_actors.model.database_url import Place
from ruview_actors.storage.database import Database
from ruview_actors.vectors.collection import Collection
from ruview_actors.vectors.entry import PoseEntry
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

    async def write(self, entries: Sequence[PoseEntry]) -> list[bool]:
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

    Without `keeps_live`, live ones stay in this process. Its methods raise Unavailable.
    """

    def __init__(self, capacity: int, place: Place, *, keeps_live: bool = True) -> None:
        super().__init__(capacity)
        self.complete = False
        self._keeps_live = keeps_live
        opening = partial(VectorFile, place, trio.from_thread.check_cancelled)
        self._database = Database(place, opening)
        # The open file that the collection was begun from, and its count of purges then.
        self._origin: tuple[VectorFile, int] | None = None
        self._serial = 0

    async def refresh(self) -> None:
        more = True
        while more:
            origin, entries, serial = await self._database.use(self._read)
            if origin != self._origin:
                self.complete = False
                self.collection = Collection(self.collection.capacity)
                self._origin = origin
            await _fill(self.collection, entries)
            self._serial = serial
            more = len(entries) == _ROWS_PER_READ
        self.complete = True

    async def write(self, entries: Sequence[PoseEntry]) -> list[bool]:
        capacity, purges = self.collection.capacity, self._origin[1] if self._origin else -1
        await _fill(self.collection, (e for e in entries if not (e.supplied or self._keeps_live)))
        if not (lasting := [e for e in entries if e.supplied or self._keeps_live]):
            return []
        kept = await self._database.use(lambda file: file.write(lasting, capacity, purges))
        await self.refresh()
        return kept

    async def purge(self, purge: Purge) -> None:
        # The command has usually done this, but its shell may not have known of our file.
        # What was stored since, perhaps through another process, has to stay.
        before_ms = min(ms for ms in (purge.before_ms, purge.posted_ms) if ms is not None)

        def erase(file: VectorFile) -> None:
            if file.delete(purge.node_id, before_ms):
                file.scrub()

        await self._database.use(erase)
        await self.refresh()

    async def close(self) -> None:
        self.complete = False
        await self._database.aclose()

    def _read(self, file: VectorFile) -> tuple[tuple[VectorFile, int], list[PoseEntry], int]:
        origin = file, file.purges()
        return origin, *file.read(self._serial if origin == self._origin else 0, _ROWS_PER_READ)


async def _fill(
    collection: Collection,
    entries: Iterable[PoseEntry],
    unless: Callable[[PoseEntry], bool] | None = None,
) -> None:
    for count, entry in enumerate(entries, start=1):
        if not (unless and unless(entry)):
            collection.add(entry)
        if count % _ADDS_PER_CHECKPOINT == 0:
            await trio.lowlevel.checkpoint()
