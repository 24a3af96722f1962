"""Turns each cache write into events once, and hands them to everyone who may have them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Protocol

import attrs

from ruview_actors.access.redaction import encode_redacted
from ruview_actors.model.readings import Node, Poses
from ruview_actors.sensing.cache import Cache, Record
from ruview_actors.sessions.outlet import Level


class Notification:
    """Shared by all subscribers, and encoded when the first one needs it."""

    def __init__(
        self,
        node_id: str | None,
        content: Callable[[], object],
        *,
        level: Level = Level.notice,
        label: str | None = None,
        is_frame: bool = False,
    ) -> None:
        self.node_id = node_id
        self.level = level
        self.label = label  # what a subscription can filter on
        self.is_frame = is_frame  # the node's next frame makes it worthless
        self._content = content

    @cached_property
    def json(self) -> bytes:
        return encode_redacted(self._content())


@attrs.frozen
class Change:
    old: Record | None
    new: Record
    node_id: str | None  # the node of which the subscriber asked
    simulated: bool


@attrs.frozen(eq=False)
class Feed:
    sources: tuple[type[Record], ...]
    events: Callable[[Change], Sequence[Notification]]
    server_wide: bool = False  # the grant must cover all nodes of the server


class Subscriber(Protocol):
    viewpoint: Hashable  # subscribers that share one get the same policy decisions

    def allows(self, node_id: str | None) -> bool: ...

    def deliver(self, event: Notification) -> None:
        """Must not wait."""


Audience = dict[str | None, dict[Subscriber, None]]  # by node id; None follows every node


class FanOut:
    def __init__(self, cache: Cache, *, demo: bool) -> None:
        self._cache = cache
        self._demo = demo
        self._feeds: dict[Feed, tuple[Audience, ExitStack]] = {}

    @contextmanager
    def subscribed(self, feed: Feed, node_id: str | None, subscriber: Subscriber) -> Iterator[None]:
        """A feed costs nothing while nobody follows it."""
        if feed not in self._feeds:
            audience, listening = self._feeds[feed] = {}, ExitStack()
            for source in feed.sources:
                listener = partial(self._on_write, feed, audience)
                listening.enter_context(self._cache.listening(source, listener))
        audience, listening = self._feeds[feed]
        audience.setdefault(node_id, {})[subscriber] = None
        try:
            yield
        finally:
            del audience[node_id][subscriber]
            if not audience[node_id]:
                del audience[node_id]
            if not audience:
                del self._feeds[feed]
                listening.close()

    def _on_write(self, feed: Feed, audience: Audience, old: Record | None, new: Record) -> None:
        origin, simulated = None, self._demo
        node_ids: set[str | None] = set()
        if isinstance(new, Node | Poses):
            origin, simulated = new.node_id, simulated or new.simulator
        if isinstance(new, Poses):
            node_ids |= audience.keys() & self._cache.ids_by_server.get(
                (new.server, new.simulator), set()
            )
        if origin in audience or None in audience:
            node_ids.add(origin)
        for node_id in node_ids:
            if events := feed.events(Change(old, new, node_id, simulated)):
                subscribers = dict(audience.get(node_id, {}))
                if node_id == origin:
                    subscribers.update(audience.get(None, {}))
                _deliver(events, node_id, subscribers)


def _deliver(
    events: Sequence[Notification], node_id: str | None, subscribers: dict[Subscriber, None]
) -> None:
    decisions: dict[Hashable, bool] = {}
    for subscriber in subscribers:
        if (allowed := decisions.get(subscriber.viewpoint)) is None:
            allowed = decisions[subscriber.viewpoint] = subscriber.allows(node_id)
        if allowed:
            for event in events:
                subscriber.deliver(event)
