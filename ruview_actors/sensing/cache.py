"""The cache: the latest of what each sensor said, written by one actor and read by anyone."""

import logging
from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct

from ruview_actors.model.nodes import natural_order
from ruview_actors.model.readings import Node, Poses, Upstream
from supervisors import Child, Context, NotRunning, Ref

logger = logging.getLogger(__name__)

Record = Node | Poses | Upstream
# Called with the record that was replaced, if any, and the new one, which has the same type.
Listener = Callable[[Any, Any], None]


class Changes:
    """Tells listeners of each record that is replaced, by its type.

    They run in the writer's task, so they only pass the record on: they hold no state to corrupt.
    """

    def __init__(self) -> None:
        self._listeners: dict[type, dict[Listener, None]] = {}

    @contextmanager
    def listening(self, topic: type, listener: Listener) -> Iterator[None]:
        self._listeners.setdefault(topic, {})[listener] = None
        try:
            yield
        finally:
            del self._listeners[topic][listener]

    def notify(self, old: object, new: object) -> None:
        for listener in tuple(self._listeners.get(type(new), ())):
            try:
                listener(old, new)
            except Exception:
                # One listener's bug must not keep a fall from the others.
                logger.exception("a listener failed")


class Roster(Struct, frozen=True):
    """The household's word on nodes that exist though they have not reported, or no longer do."""

    known: Sequence[str] = ()
    forgotten: Sequence[str] = ()


class Cache:
    """The tables outlive the actor, so its crash loses no reading.

    Writers `await cache.ref.deliver(record)`; a full mailbox makes them wait and drops nothing.
    A write replaces one immutable record, so it costs the same in a fleet of any size.
    """

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.ordered_ids: list[str] = []
        self.poses: dict[tuple[str, bool], Poses] = {}
        self.upstreams: dict[tuple[str, str], Upstream] = {}
        self.ids_by_server: dict[tuple[str, bool], set[str]] = {}
        # Links count "frames", "malformed", "repeats" and the like here, for /metrics.
        self.counts: Counter[str] = Counter()
        self.ref: Ref[Record | Roster] = Ref(capacity=1024)
        self.changes = Changes()
        self.follower: Ref[Any] | None = None  # is sent each Node and Upstream, while it runs

    def child(self) -> Child:
        return Child("cache", self._run, ref=self.ref)

    def poses_of(self, node: Node) -> Poses | None:
        return self.poses.get((node.server, node.simulator))

    def peers_of(self, node_id: str) -> set[str] | None:
        """The nodes that share this one's server, and so its poses. None for an unknown node."""
        node = self.nodes.get(node_id)
        return self.ids_by_server[node.server, node.simulator] if node else None

    def write(self, record: Record) -> None:
        """What the actor does with each record."""
        old: Record | None
        if isinstance(record, Node):
            old = self.nodes.get(record.node_id)
            self.nodes[record.node_id] = record
            if old is None or old.server != record.server:
                peers = self.ids_by_server.setdefault((record.server, record.simulator), set())
                peers.add(record.node_id)
                if old:  # a sensor, which the roster named before its link did
                    self.ids_by_server[old.server, old.simulator].remove(old.node_id)
                else:
                    insort(self.ordered_ids, record.node_id, key=natural_order)
        elif isinstance(record, Poses):
            old = self.poses.get((record.server, record.simulator))
            self.poses[record.server, record.simulator] = record
        else:
            old = self.upstreams.get((record.kind, record.name))
            self.upstreams[record.kind, record.name] = record
        self.changes.notify(old, record)

    def _follow(self, roster: Roster) -> None:
        for node_id in roster.known:
            if node_id not in self.nodes:
                self.write(Node.unheard(node_id))
        for node_id in roster.forgotten:
            if peers := self.peers_of(node_id):
                peers.remove(node_id)
                self.ordered_ids.remove(node_id)
                del self.nodes[node_id]

    async def _run(self, context: Context[Record | Roster]) -> None:
        context.started()
        async for batch in context.batches():
            for record in batch:
                if isinstance(record, Roster):
                    self._follow(record)
                    continue
                self.write(record)
                follower = self.follower
                if follower and not isinstance(record, Poses) and not follower.offer(record):
                    with suppress(NotRunning):  # its next run reads the tables
                        await follower.send(record)
