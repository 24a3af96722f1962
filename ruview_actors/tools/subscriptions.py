"""Tell me when something happens."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import attrs
from msgspec import Meta, Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.household.snapshot import NodeView
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.readings import Primitive
from ruview_actors.model.text import first_of
from ruview_actors.sessions.callbacks import check_callback, send_callbacks
from ruview_actors.sessions.fan_out import Feed
from ruview_actors.sessions.subscription import Page, Subscription, Subscriptions
from ruview_actors.tools import feeds
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Waiting, tool
from ruview_actors.tools.gate.following import admit_follower
from ruview_actors.tools.reading import OptionalNodeName

DEFAULT_WAIT_S = 25.0
MAX_WAIT_S = 50.0

Duration = Annotated[
    float, Meta(gt=0, description="Seconds. The policy may shorten it, by default to 3600.")
]
SubscriptionId = Annotated[str, Meta(max_length=80)]


@attrs.define(kw_only=True)
class SubscribeArguments:
    node_id: OptionalNodeName = None
    duration_s: Duration
    callback_url: Annotated[
        str | None, Meta(max_length=2000, description="Also POST events here, if the owner allows")
    ] = None


@attrs.define(kw_only=True)
class PrimitivesSubscribeArguments(SubscribeArguments):
    primitive: Annotated[Primitive | None, Meta(description="Omit for all")] = None


@attrs.define(kw_only=True)
class CancelArguments:
    subscription_id: SubscriptionId


@attrs.define(kw_only=True)
class NextArguments(CancelArguments):
    cursor: Annotated[int, Meta(ge=0, description="The last next_cursor; omit at first")] = 0
    wait_s: Annotated[
        float,
        Meta(ge=0, description="At most 50. 25 suits most clients; lower it if calls time out."),
    ] = DEFAULT_WAIT_S


@attrs.define(kw_only=True)
class _StillWaiting(NextArguments):
    subscription: Subscription  # its handle may be gone by the time the wait ends


class Subscribed(Struct):
    subscription_id: str
    node_id: str | None  # None: every granted node
    started_at: int
    expires_at: int
    caveats: list[str]  # why events may never come


class Cancelled(Struct):
    cancelled: bool


_subscribing = partial(tool, reach=Reach.GRANTED, read_only=False, idempotent=False)


@_subscribing("pose.subscribe", "Follow poses", Scope.POSE, Scope.SUBSCRIBE)
async def pose_subscribe(
    call: Call, arguments: SubscribeArguments, *, subscriptions: Subscriptions
) -> Subscribed:
    """Follow skeletons until `expires_at`; read them with ruview_subscription_next.

    Only the newest frame is kept, besides each moment at which people appear or leave.
    """
    return await _subscribe(call, subscriptions, feeds.POSE, arguments)


@_subscribing("primitives.subscribe", "Follow falls and states", Scope.PRIMITIVES, Scope.SUBSCRIBE)
async def primitives_subscribe(
    call: Call, arguments: PrimitivesSubscribeArguments, *, subscriptions: Subscriptions
) -> Subscribed:
    """Follow falls and changes of state until `expires_at`; read them with
    ruview_subscription_next.

    For falls alone, give primitive=fall_risk_elevated. An event with `active: null` means that
    the state can no longer be judged, as when the sensor goes silent: a fall could then be missed.
    Pass on any `caveats`.
    """
    return await _subscribe(call, subscriptions, feeds.PRIMITIVES, arguments, arguments.primitive)


@_subscribing("bfld.subscribe", "Follow BFLD scans", Scope.BFLD, Scope.SUBSCRIBE)
async def bfld_subscribe(
    call: Call, arguments: SubscribeArguments, *, subscriptions: Subscriptions
) -> Subscribed:
    """Follow BFLD scans until `expires_at`; read them with ruview_subscription_next."""
    return await _subscribe(call, subscriptions, feeds.BFLD, arguments)


@tool("subscription.next", "Wait for events", reach=Reach.CALLER)
async def subscription_next(
    call: Call, arguments: NextArguments, *, subscriptions: Subscriptions
) -> Page | Waiting:
    """Wait for a subscription's events. Returns on the first one, or empty after `wait_s`.

    Reading consumes nothing: pass `next_cursor` as `cursor`, and call again to keep watching.
    `dropped` counts events that you missed. Once `ended` is set, nothing is being watched.
    One with no callback also ends when its client makes no call for 30 minutes (by default).
    """
    if isinstance(arguments, _StillWaiting):
        subscription = arguments.subscription
    else:
        subscription = _find(call, subscriptions, arguments.subscription_id)
    if denial := subscription.denial():
        call.enforce(subscription.terms.node_id, denial)
    if arguments.cursor > subscription.backlog.last_cursor:
        message = "Bad arguments: cursor is ahead of this subscription. Omit it to start over."
        raise Refusal(Code.INVALID_PARAMS, message)
    page = subscription.page(arguments.cursor)
    if page.events or page.dropped or page.ended or not arguments.wait_s:
        return page

    async def news() -> None:
        with subscription.session.held():
            await subscription.wait_for_news(arguments.cursor)

    resumed = _StillWaiting(
        subscription_id=subscription.id, cursor=arguments.cursor, subscription=subscription
    )
    return Waiting(page, news, min(arguments.wait_s, MAX_WAIT_S), resumed)


@tool("subscription.cancel", "End a subscription", reach=Reach.CALLER, read_only=False)
def subscription_cancel(
    call: Call, arguments: CancelArguments, *, subscriptions: Subscriptions
) -> Cancelled:
    """End a subscription that you no longer need."""
    _find(call, subscriptions, arguments.subscription_id).cancel()
    return Cancelled(cancelled=True)


async def _subscribe(
    call: Call,
    subscriptions: Subscriptions,
    feed: Feed,
    arguments: SubscribeArguments,
    label: str | None = None,
) -> Subscribed:
    terms, callback = admit_follower(call, feed), None
    if url := arguments.callback_url:
        callbacks = call.settings.config.callbacks
        check_callback(url.strip(), callbacks)
        callback = partial(send_callbacks, url.strip(), callbacks.secret or "")
    subscription = await subscriptions.start(
        terms, arguments.duration_s, call.session, label, callback
    )
    views = call.snapshot().nodes
    followed = [terms.node_id] if terms.node_id else terms.within.among(call.cache.ordered_ids)
    nodes = [views[i] for i in followed if i in views and not terms.denial(call.authority, i)]
    watches_falls = feed is feeds.PRIMITIVES and label in (None, Primitive.FALL_RISK_ELEVATED)
    return Subscribed(
        subscription.id,
        terms.node_id,
        subscription.started_at,
        subscription.expires_at,
        list(_caveats(nodes, watches_falls)),
    )


def _caveats(nodes: list[NodeView], watches_falls: bool) -> Iterator[str]:
    """A watch on a sensor that cannot tell would otherwise pass for a quiet home."""
    if not nodes:
        yield "No node has reported yet."
    if silent := [node.node_id for node in nodes if not node.heard]:
        yield f"These nodes are silent now: {first_of(silent)}."
    unable = [node.node_id for node in nodes if node.heard and (node.fault or not node.flags_falls)]
    if watches_falls and unable:
        yield f"These nodes have shown no ability to report a fall: {first_of(unable)}."


def _find(call: Call, subscriptions: Subscriptions, subscription_id: str) -> Subscription:
    subscription = subscriptions.find(call.who.agent, subscription_id.strip())
    if subscription is None or not subscription.readable:
        raise Refusal(
            Code.UNKNOWN_SUBSCRIPTION,
            "There is no such subscription: it may have expired, or ended with its session or "
            "its grant. Nothing is being watched; subscribe again.",
        )
    subscription.session.touch(call.now)
    return subscription
