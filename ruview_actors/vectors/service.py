"""The vector actors: `store` is the one writer of poses, and `index` builds their graphs.

Searches read the collection directly. NumPy and hnswlib stay unimported until the first one.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import attrs
import trio

from ruview_actors.access.policy import Policy
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.readings import Poses
from ruview_actors.sensing.cache import Cache
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import Unavailable
from ruview_actors.storage.worker import Hung, Worker
from ruview_actors.vectors.collection import Collection
from ruview_actors.vectors.entry import PoseEntry, View
from ruview_actors.vectors.live import LivePoses
from ruview_actors.vectors.purges import PurgeLog
from ruview_actors.vectors.stores import FileStore, MemoryStore
from supervisors import Backoff, Child, Context, Ref, Reply, Supervisor

if TYPE_CHECKING:
    from ruview_actors.vectors.index import Index

logger = logging.getLogger(__name__)

ROUND_S = 1.0
RETRY_S = 60.0  # after a storage fault; a call retries at once
WAIT_S = 30.0
_LOG_DEADLINE_S = 5.0


@attrs.frozen
class _Request:
    entry: PoseEntry | None  # None only asks for the collection to be brought up to date
    reply: Reply[bool]  # whether there was room


class Vectors:
    """The collection outlives the actors, so their crash loses no pose."""

    def __init__(self, settings: Settings, cache: Cache, policy: Policy) -> None:
        capacity, path = settings.config.vectors.capacity, settings.vector_file
        self._url = settings.home.data_url
        self._store = MemoryStore(capacity)
        if place := self._url or path:
            self._store = FileStore(capacity, place, keeps_live=bool(path))
        self._cache = cache
        self._policy = policy
        self._live = LivePoses()
        self._purge_log = PurgeLog(settings.home)
        self._log_worker = Worker(_LOG_DEADLINE_S)
        self._purges_read: int | None = None
        self._ref: Ref[_Request] = Ref(capacity=256)
        self._failure: str | None = None
        self._searched = trio.Event()
        self._one_search_at_a_time = trio.Lock()
        self._index_class: type[Index] | None = None
        self._indexing = trio.CancelScope()
        self.index: Index | None = None

    def child(self) -> Supervisor:
        store = Child("store", self._run_store, ref=self._ref, shutdown_timeout=0.5)
        children = [store, Child("index", self._run_index)]
        # With these delays, no run of crashes can reach the rest of the tree.
        return Supervisor("vector", children, max_restarts=1000, backoff=Backoff(0.01, 0.2))

    async def collection(self) -> Collection:
        """Waits until it is loaded and purged. Raises Refusal or CallError."""
        if self._url:  # another machine may have just stored or purged
            await self._ref.call(partial(_Request, None), timeout=WAIT_S)
        while not (await self._has_every_purge() and self._store.complete):
            await self._ref.call(partial(_Request, None), timeout=WAIT_S)
        return self._store.collection

    async def _has_every_purge(self) -> bool:
        """Asked at each call, so that no answer holds a pose after `purge` has returned."""
        try:
            return await self._log_worker.run(self._purge_log.end) == self._purges_read
        except (Hung, OSError):  # the store's actor meets the same, and names it
            return False

    async def store(self, entry: PoseEntry) -> None:
        """Returns once the pose is kept: on disk, if there is a file."""
        if not await self._ref.call(partial(_Request, entry), timeout=WAIT_S):
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"The store is full, with {self._store.collection.capacity} supplied poses. The "
                "owner can raise [vectors] capacity in config.toml, or run `ruview-actors purge`.",
            )

    async def search(
        self, embedding: list[float], k: int, view_of: Callable[[Collection], View]
    ) -> tuple[View, list[tuple[float, PoseEntry]]]:
        """`view_of` is asked once the waiting is over, so that it can apply current policy."""
        with trio.move_on_after(WAIT_S):
            # Scans yield between slices; taking turns keeps their slices from adding up.
            async with self._one_search_at_a_time:
                if self._index_class is None:
                    self._index_class = await trio.to_thread.run_sync(_import_index)
                collection = await self.collection()
                self._drop_outdated_index()
                self.index = self.index or self._index_class(collection)
                self._searched.set()
                view = view_of(collection)
                return view, await self.index.search(embedding, k, view)
        message = "The pose index is still loading, or busy. Try again."
        raise Refusal(Code.STORAGE_UNAVAILABLE, message, retry_after_ms=1000)

    async def _run_store(self, context: Context[_Request]) -> None:
        try:
            with self._cache.changes.listening(Poses, self._live.notice):
                context.started()
                next_round = trio.current_time()
                while (requests := await context.receive_batch(next_round)) is not None:
                    round_is_due = trio.current_time() >= next_round
                    await self._serve(requests, with_live=round_is_due)
                    soon = trio.current_time() + ROUND_S
                    if self._failure:
                        next_round = trio.current_time() + RETRY_S
                    else:
                        next_round = soon if round_is_due else min(next_round, soon)
        finally:
            with trio.CancelScope(shield=True):
                await self._store.close()

    async def _serve(self, requests: list[_Request], *, with_live: bool) -> None:
        stores = [request for request in requests if request.entry]
        try:
            known = self._store.collection
            await self._store.refresh()
            if self._url and self._store.collection is not known:
                self._live.forget()
            await self._apply_purges()
            entries = [request.entry for request in stores if request.entry]
            entries += await self._take_live() if with_live else []
            kept = await self._store.write(entries) if entries else []
        except (Unavailable, Hung, OSError) as error:
            await trio.lowlevel.checkpoint_if_cancelled()  # which is what interrupts SQLite
            await self._fail(requests, str(error.__cause__ or error) or "the disk does not answer")
            return
        finally:
            self._drop_outdated_index()
        self._failure = None
        for request, has_room in zip(stores, kept, strict=False):
            request.reply.set(has_room)
        for request in requests:
            request.reply.set(True)

    async def _apply_purges(self) -> None:
        if self._purges_read is None:
            self._purges_read = await self._log_worker.run(self._purge_log.end)
        read = partial(self._purge_log.read, self._purges_read)
        purges, offset = await self._log_worker.run(read)
        for purge in purges:
            self._live.forget()
            await self._store.purge(purge)
        self._purges_read = offset

    async def _take_live(self) -> list[PoseEntry]:
        entries = []
        for node_id in self._live.round():
            entries += self._live.take(node_id)
            await trio.lowlevel.checkpoint()
        if self._policy.rules.paused:
            self._live.forget()
            return []
        return entries

    async def _fail(self, requests: list[_Request], failure: str) -> None:
        if failure != self._failure:
            logger.error("poses are unavailable, and their file is left as it is: %s", failure)
        self._failure = failure
        await self._store.close()
        message = (
            "The vector file is damaged or out of reach, and was left as it is. The server's log "
            "names the cause; the owner can restore the file, or move it away to start afresh."
        )
        if self._url:
            message = "The database of poses is out of reach. The server's log names the cause."
        for request in requests:
            request.reply.fail(Refusal(Code.STORAGE_UNAVAILABLE, message))

    def _drop_outdated_index(self) -> None:
        if self.index and self.index.collection is not self._store.collection:
            self.index = None
            self._indexing.cancel()

    async def _run_index(self, context: Context[None]) -> None:
        try:
            context.started()
            await self._searched.wait()
            while True:
                with trio.CancelScope() as self._indexing:
                    if self.index:
                        await self.index.maintain()
                await trio.sleep(ROUND_S)
        finally:
            self.index = None


def _import_index() -> "type[Index]":
    from ruview_actors.vectors.index import Index

    return Index
