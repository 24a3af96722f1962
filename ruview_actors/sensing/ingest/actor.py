"""The ingest actor of one node."""

from collections import deque

import trio

from ruview_actors.model.readings import Node
from ruview_actors.sensing.cache import Cache
from ruview_actors.sensing.ingest.merge import Merger
from ruview_actors.sensing.ingest.poses import ServerPoses
from ruview_actors.sensing.observations import Observation
from ruview_actors.sensing.wire.values import Malformed
from supervisors import Child, Context, Ref

_CAPACITY = 256


class Ingest:
    """A full mailbox makes the link wait. Of a backlog only the newest record is published,
    besides each one that holds a fall, a change of presence or a published primitive.
    """

    def __init__(self, node: Node, cache: Cache, poses: ServerPoses) -> None:
        self.ref: Ref[Observation] = Ref(capacity=_CAPACITY)
        self.node = node  # as last published
        # Falls not yet published. They outlive the actor, whose mailbox does not.
        self.falls: deque[Observation] = deque(maxlen=2 * _CAPACITY + 2)
        self._cache, self._poses = cache, poses
        self._has_run = self._has_published = False

    def child(self) -> Child:
        return Child(self.node.node_id, self._run, ref=self.ref, shutdown_timeout=0.5)

    async def _run(self, context: Context[Observation]) -> None:
        context.started()
        merger = Merger(self.node)
        if self._has_run:
            await self._take(merger, self._lost_falls())
        self._has_run = True
        async for batch in context.batches():
            await self._take(merger, batch)

    def _lost_falls(self) -> list[Observation]:
        """Only the flag is replayed, as the rest may be what crashed the last run."""
        lost = []
        for _ in range(len(self.falls)):
            seen = self.falls.popleft()
            seen.fall = False  # it may also be in the new mailbox
            lost.append(
                Observation(
                    node=seen.node,
                    at=seen.at,
                    timestamp_ms=seen.timestamp_ms,
                    source=seen.source,
                    fall=True,
                    fell_s=seen.fell_s,
                )
            )
        self.falls += lost
        return lost

    async def _take(self, merger: Merger, batch: list[Observation]) -> None:
        now, counts = trio.current_time(), self._cache.counts
        posed = None
        for seen in batch:
            if seen.source and merger.node is not self.node:
                counts["coalesced"] += 1
            if merger.observe(seen):
                await self._publish(merger.node, now)
                if seen.fall and seen in self.falls:
                    self.falls.remove(seen)
            if seen.skeletons:
                posed = seen
        if merger.node is not self.node or (batch and not self._has_published):
            await self._publish(merger.node, now)
        if posed and posed.skeletons:
            try:
                if poses := self._poses.poses(self.node, posed, posed.skeletons):
                    await self._cache.ref.deliver(poses)
            except Malformed:
                counts["malformed"] += 1

    async def _publish(self, node: Node, now: float) -> None:
        self._poses.note(node, now)
        await self._cache.ref.deliver(node)
        self.node, self._has_published = node, True
