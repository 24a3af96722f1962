"""The cache actor and the tables it writes."""

import logging
from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ruview_actors.model.readings import Node, Poses, Upstream
from supervisors import Child, Context, Ref

logger = logging.getLogger(__name__)

Record = Node | Poses | Upstream
# Called with the record that was replaced, if any, and the new one, which has the same type.
Listener = Callable[[Record | None, Record], None]


class Cache:
    """The tables outlive the actor, so its crash loses no reading.

    Writers `await cache.ref.send(record)`; a full mailbox makes them wait and drops nothing.
    A write replaces one immutable record, so it costs the same in a fleet of any size.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.ordered_ids: list[str] = []  # by server, and then as people count
        self.poses: dict[tuple[str, bool], Poses] = {}
        self.upstreams: dict[tuple[str, str], Upstream] = {}
        self.ids_by_server: dict[tuple[str, bool], set[str]] = {}
        # Links count "frames", "malformed", "repeats" and the like here, for /metrics.
        self.counts: Counter[str] = Counter()
        self.ref: Ref[Record] = Ref(capacity=1024)
        self._listeners: dict[type[Record], dict[Listener, None]] = {}

    def child(self) -> Child:
        return Child("cache", self._run, ref=self.ref)

    def poses_of(self, node: Node) -> Poses | None:
        return self.poses.get((node.server, node.simulator))

    @contextmanager
    def listening(self, topic: type[Record], listener: Listener) -> Iterator[None]:
        """Call `listener` after each write of a type of record.

        It runs inside the cache actor, so it must be quick and cannot wait.
        """
        self._listeners.setdefault(topic, {})[listener] = None
        try:
            yield
        finally:
            del self._listeners[topic][listener]
            if not self._listeners[topic]:
                del self._listeners[topic]

    def write(self, record: Record) -> None:
        """What the actor does with each message."""
        old: Record | None
        if isinstance(record, Node):
            old = self.nodes.get(record.node_id)
            self.nodes[record.node_id] = record
            if old is None:
                peers = self.ids_by_server.setdefault((record.server, record.simulator), set())
                peers.add(record.node_id)
                insort(self.ordered_ids, record.node_id, key=self._natural_order)
        elif isinstance(record, Poses):
            old = self.poses.get((record.server, record.simulator))
            self.poses[record.server, record.simulator] = record
        else:
            old = self.upstreams.get((record.kind, record.name))
            self.upstreams[record.kind, record.name] = record
        self._notify(old, record)

    def _natural_order(self, node_id: str) -> tuple[str, int, str]:
        return self.nodes[node_id].server, len(node_id), node_id

    def _notify(self, old: Record | None, new: Record) -> None:
        for listener in tuple(self._listeners.get(type(new), ())):
            try:
                listener(old, new)
            except Exception:
                # One listener's bug must not keep a fall from the others.
                logger.exception("a cache listener failed")

    async def _run(self, context: Context[Record]) -> None:
        context.started()
        async for batch in context.batches():
            for record in batch:
                self.write(record)
