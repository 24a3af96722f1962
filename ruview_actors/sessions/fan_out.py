"""Turns each change into notifications once, and hands them to everyone who may have them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Protocol

import attrs

from ruview_actors.access.redaction import encode_redacted
from ruview_actors.household.actor import Household
from ruview_actors.household.snapshot import NodeView
from ruview_actors.model.events import Event
from ruview_actors.model.nodes import NodeFilter
from ruview_actors.model.readings import Node, Poses
from ruview_actors.sensing.cache import Cache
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
        suits: Callable[[NodeFilter, bool], bool] | None = None,
    ) -> None:
        self.node_id = node_id
        self.level = level
        self.label = label  # what a subscription can filter on
        self.is_frame = is_frame  # the node's next frame makes it worthless
        # Whether it is for a subscriber with these nodes, who follows them all or only this one.
        self.suits = suits
        self._content = content

    @cached_property
    def json(self) -> bytes:
        return encode_redacted(self._content())


@attrs.frozen
class Change:
    old: object
    new: object
    node_id: str | None  # the node of which the subscriber asked
    simulated: bool


@attrs.frozen(eq=False)
class Feed:
    sources: tuple[type, ...]  # records of the cache or the household
    events: Callable[[Change], Sequence[Notification]]
    server_wide: bool = False  # the grant must cover all nodes of the server


class Subscriber(Protocol):
    viewpoint: Hashable  # subscribers that share one get the same policy decisions

    def granted(self) -> NodeFilter: ...

    def allows(self, node_id: str | None) -> bool: ...

    def deliver(self, event: Notification) -> None:
        """Must not wait."""


Alike = dict[Subscriber, None]  # they share a viewpoint
Audience = dict[str | None, dict[Hashable, Alike]]  # by node id (None: every node) and viewpoint


class FanOut:
    def __init__(self, cache: Cache, household: Household, *, demo: bool) -> None:
        self._cache, self._household = cache, household
        self._demo = demo
        self._feeds: dict[Feed, tuple[Audience, ExitStack]] = {}

    @contextmanager
    def subscribed(self, feed: Feed, node_id: str | None, subscriber: Subscriber) -> Iterator[None]:
        """A feed costs nothing while nobody follows it."""
        if feed not in self._feeds:
            audience, listening = self._feeds[feed] = {}, ExitStack()
            for source in feed.sources:
                listener = partial(self._on_write, feed, audience)
                owner = self._household if source in (NodeView, Event) else self._cache
                listening.enter_context(owner.changes.listening(source, listener))
        audience, listening = self._feeds[feed]
        alike = audience.setdefault(node_id, {}).setdefault(subscriber.viewpoint, {})
        alike[subscriber] = None
        try:
            yield
        finally:
            del alike[subscriber]
            if not alike:
                del audience[node_id][subscriber.viewpoint]
            if not audience[node_id]:
                del audience[node_id]
            if not audience:
                del self._feeds[feed]
                listening.close()

    def _on_write(self, feed: Feed, audience: Audience, old: object, new: object) -> None:
        origin, simulated = None, self._demo
        node_ids: set[str | None] = set()
        if isinstance(new, Node | NodeView | Poses):
            origin, simulated = new.node_id, simulated or new.simulator
        elif isinstance(new, Event) and new.node_ids:
            origin = new.node_ids[-1]  # of a fall, the last node to join it
        if isinstance(new, Poses):
            node_ids |= audience.keys() & self._cache.ids_by_server.get(
                (new.server, new.simulator), set()
            )
        if origin in audience or None in audience:
            node_ids.add(origin)
        for node_id in node_ids:
            if events := feed.events(Change(old, new, node_id, simulated)):
                for followed in {node_id, None} if node_id == origin else {node_id}:
                    for alike in tuple(audience.get(followed, {}).values()):
                        _deliver(events, node_id, tuple(alike), follows_all=followed is None)


def _deliver(
    events: Sequence[Notification],
    node_id: str | None,
    alike: Sequence[Subscriber],
    *,
    follows_all: bool,
) -> None:
    """The policy is asked once for all who share a viewpoint."""
    first = alike[0]
    own = [e for e in events if not e.suits or e.suits(first.granted(), follows_all)]
    for event in own if own and first.allows(node_id) else ():
        for subscriber in alike:
            subscriber.deliver(event)
