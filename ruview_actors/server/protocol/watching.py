"""Resource subscriptions: resources/subscribe in sessions, and subscriptions/listen without."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

import msgspec
import trio

from ruview_actors.household.snapshot import NodeView
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.readings import Node, Poses, Upstream
from ruview_actors.server.protocol.exchange import Exchange, Peer, Work
from ruview_actors.server.protocol.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    Request,
    RpcError,
    table_param,
    text_param,
)
from ruview_actors.server.protocol.resources import Resources
from ruview_actors.server.protocol.versions import SERVER_META
from ruview_actors.sessions.fan_out import Change, Feed, Notification
from ruview_actors.sessions.follower import Follower, Terms
from ruview_actors.sessions.outlet import Level, notification
from ruview_actors.sessions.registry import Sessions
from ruview_actors.sessions.subscription import Subscriptions
from ruview_actors.tools.gate.declarations import Resource
from ruview_actors.tools.gate.following import admit_follower
from ruview_actors.tools.gate.gate import Gate

MAX_LISTENED_URIS = 256
_UPDATED = "notifications/resources/updated"
_TAG = "io.modelcontextprotocol/subscriptionId"
_SIGNAL = (Notification(None, dict),)  # an update names the resource, and holds nothing else


class _Watch(Follower):
    def __init__(
        self, gate: Gate, subscriptions: Subscriptions, terms: Terms, tell: Callable[[], None]
    ) -> None:
        super().__init__(gate.authority, subscriptions.fan_out, terms, math.inf)
        self._quota = subscriptions.quota
        self._tell = tell

    def deliver(self, event: Notification) -> None:
        self._tell()

    def on_suspension(self, suspended: bool) -> None:
        if not suspended:
            self._tell()

    async def run(self, on_end: Callable[[], None], *, task_status: trio.TaskStatus[None]) -> None:
        with self._quota.taken(self.terms.who.agent):
            try:
                await self.follow(task_status)
            finally:
                on_end()


class Watching:
    def __init__(
        self, gate: Gate, resources: Resources, sessions: Sessions, subscriptions: Subscriptions
    ) -> None:
        self._sessions, self._subscriptions = sessions, subscriptions
        self._gate = gate
        self._resources = resources

    def subscribe(self, request: Request, peer: Peer) -> Work:
        uri, session = text_param(request.params, "uri"), peer.session
        if session is None or (outlet := session.outlet) is None:
            raise RpcError(INVALID_REQUEST, "Subscribing needs a session: send initialize first")
        key, update = ("resource", uri), notification(_UPDATED, {"uri": uri})
        terms = self._admit(uri, peer)
        tell = partial(
            outlet.push, update, partial(terms.allows, self._gate.authority, terms.node_id)
        )
        watch = _Watch(self._gate, self._subscriptions, terms, tell)

        def on_end() -> None:
            if session.cancellers.get(key) == watch.end:
                del session.cancellers[key]
            watch.announce_ending(outlet, uri)

        async def start(exchange: Exchange) -> bytes:
            await session.start(partial(watch.run, on_end))
            self.unsubscribe(request, peer)  # subscribing again renews
            if not watch.ending:
                session.cancellers[key] = watch.end
            return b"{}"

        return start

    def unsubscribe(self, request: Request, peer: Peer) -> bytes:
        key = ("resource", text_param(request.params, "uri"))
        if peer.session and (end := peer.session.cancellers.pop(key, None)):
            end()
        return b"{}"

    def listen(self, request: Request, peer: Peer) -> Work:
        uris = table_param(request.params, "notifications").get("resourceSubscriptions") or []
        if type(uris) is not list or not all(type(uri) is str for uri in uris):
            raise RpcError(INVALID_PARAMS, "resourceSubscriptions must be a list of URIs")
        if len(uris) > MAX_LISTENED_URIS:
            raise RpcError(INVALID_PARAMS, f"One stream follows up to {MAX_LISTENED_URIS} URIs")
        accepted: dict[str, Terms] = {}
        for uri in dict.fromkeys(uris):
            # The acknowledgement leaves out what is unknown or denied; reading it tells why.
            try:
                with suppress(RpcError):
                    accepted[uri] = self._admit(uri, peer)
            except Refusal as refusal:
                if refusal.code is Code.LIMIT_EXCEEDED:
                    raise
        return partial(self._listen, accepted)

    async def _listen(self, accepted: dict[str, Terms], exchange: Exchange) -> bytes:
        """Ends when any watch does, so that the client asks again and sees what is left."""
        peer = exchange.peer
        meta: dict[str, object] = {_TAG: exchange.request_id}
        session = peer.session or self._sessions.of_agent(peer.who)
        over, acknowledged = trio.Event(), trio.Event()
        watches = []

        def tell(update: bytes) -> None:
            if acknowledged.is_set():
                exchange.notify(update)

        async def notice_session_end(*, task_status: trio.TaskStatus[None]) -> None:
            task_status.started()
            try:
                await over.wait()
            finally:
                over.set()

        with exchange.waiting(), session.held():
            try:
                await session.start(notice_session_end)
                for uri, terms in accepted.items():
                    update = notification(_UPDATED, {"uri": uri, "_meta": meta})
                    watches.append(
                        _Watch(self._gate, self._subscriptions, terms, partial(tell, update))
                    )
                    await session.start(partial(watches[-1].run, over.set))
                subset = {"resourceSubscriptions": list(accepted)} if accepted else {}
                acknowledgement = {"notifications": subset, "_meta": meta}
                exchange.notify(
                    notification("notifications/subscriptions/acknowledged", acknowledgement)
                )
                acknowledged.set()
                await over.wait()
            finally:
                over.set()
                for watch in watches:
                    watch.end()
        return msgspec.json.encode({"resultType": "complete", "_meta": meta | SERVER_META})

    def _admit(self, uri: str, peer: Peer) -> Terms:
        question = self._resources.question(uri, peer.version)
        call = self._gate.receive(question, peer.who, peer.session)
        return admit_follower(call, _feed(question.operation))


def set_log_level(request: Request, peer: Peer) -> bytes:
    if (level := Level.__members__.get(text_param(request.params, "level"))) is None:
        raise RpcError(INVALID_PARAMS, f"params.level is one of: {', '.join(Level.__members__)}")
    if peer.session and peer.session.outlet:
        peer.session.outlet.min_level = level
    return b"{}"


@cache
def _feed(resource: Resource) -> Feed:
    def events(change: Change) -> Sequence[Notification]:
        return _SIGNAL if resource.changed and resource.changed(change.old, change.new) else ()

    sources = (Node, NodeView, Poses, Upstream) if resource.changed else ()
    return Feed(sources, events, server_wide=resource.server_wide)
