"""What am I allowed to know, and who asked what?"""

import math
from enum import StrEnum
from typing import Annotated, Any

import attrs
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from ruview_actors.access.authority import Needs
from ruview_actors.access.document import agent_name
from ruview_actors.access.redaction import redact
from ruview_actors.access.rules import LOCAL, Identity
from ruview_actors.access.scopes import Scope, expand
from ruview_actors.access.trail import AuditEntry
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.times import now_ms, parse_time
from ruview_actors.tools import feeds, subscriptions
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.gate.following import admit_follower
from ruview_actors.tools.gate.results import fitting
from ruview_actors.tools.reading import NodeName, OptionalNodeName

AgentId = Annotated[
    str | None, Meta(max_length=80, description="Omit for yourself; another needs the audit scope")
]
_ALWAYS_REDACTED = ["hardware addresses", "network names", "radio fingerprints", "raw radio data"]
_SUBSCRIBING = {
    "pose": (subscriptions.pose_subscribe, feeds.POSE),
    "primitives": (subscriptions.primitives_subscribe, feeds.PRIMITIVES),
    "bfld": (subscriptions.bfld_subscribe, feeds.BFLD),
}


class Vital(StrEnum):
    BREATHING = "breathing"
    HEART_RATE = "heart_rate"
    ALL = "all"


class Extent(StrEnum):
    NODE = "node"
    FLEET = "fleet"


class Topic(StrEnum):
    POSE = "pose"
    PRIMITIVES = "primitives"
    BFLD = "bfld"


@attrs.define(kw_only=True)
class AboutAgent:
    agent_id: AgentId = None


@attrs.define(kw_only=True)
class VitalsQuestion(AboutAgent):
    node_id: NodeName
    vital: Vital


@attrs.define(kw_only=True)
class PresenceQuestion(AboutAgent):
    scope: Extent
    node_id: OptionalNodeName = None
    zone: Annotated[str | None, Meta(max_length=80, description="A room: all of its nodes")] = None


@attrs.define(kw_only=True)
class SubscribeQuestion(AboutAgent):
    topic: Topic
    duration_s: subscriptions.Duration
    node_id: OptionalNodeName = None


@attrs.define(kw_only=True)
class RedactArguments(AboutAgent):
    payload: dict[str, Any]


@attrs.define(kw_only=True)
class AuditArguments:
    agent_id: Annotated[str | None, Meta(max_length=80, description="Omit for all agents")] = None
    since_ts: Annotated[
        str | None, Meta(max_length=80, description="ISO time, Unix ms, or an age such as 8h")
    ] = None
    cursor: Annotated[int | None, Meta(ge=1, le=2**62, description="The last next_cursor")] = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 100


class Decision(Struct, kw_only=True):
    allowed: bool
    reason: str


class VitalsDecision(Decision, kw_only=True):
    expires_at: int | UnsetType = UNSET


class PresenceDecision(Decision, kw_only=True):
    redactions: list[str] | UnsetType = UNSET


class SubscribeDecision(Decision, kw_only=True):
    max_duration_s: float


class Redacted(Struct):
    payload: dict[str, Any]
    redacted_fields: list[str]


class AuditPage(Struct):
    events: list[AuditEntry]
    next_cursor: int | None


@tool("policy.can_access_vitals", "May I read vitals?", reach=Reach.CALLER)
def can_access_vitals(call: Call, arguments: VitalsQuestion) -> VitalsDecision:
    """Whether the policy allows reading a node's breathing or heart rate, and until when."""
    who, authority = _subject(call, arguments), call.authority
    needs = expand([Scope.VITALS if arguments.vital is Vital.ALL else Scope(arguments.vital)])
    if denial := authority.deny(who, needs, call.node_id):
        return VitalsDecision(allowed=False, reason=denial.message)
    expiry = authority.expiry(who.agent, needs, call.node_id)
    expires_at = UNSET if math.isinf(expiry) else int(expiry * 1000)
    return VitalsDecision(allowed=True, reason="granted", expires_at=expires_at)


@tool("policy.can_query_presence", "May I ask who is there?", reach=Reach.CALLER)
def can_query_presence(call: Call, arguments: PresenceQuestion) -> PresenceDecision:
    """Whether the policy allows asking about presence at a node, in a room, or over the fleet."""
    who, deny = _subject(call, arguments), call.authority.deny
    needs: Needs = (Scope.PRESENCE, *([Scope.FLEET] if arguments.scope is Extent.FLEET else []))
    if denial := deny(who, needs, call.node_id):
        return PresenceDecision(allowed=False, reason=denial.message)
    if arguments.zone is not None:
        layout = call.settings.layout
        room = layout.room_name(arguments.zone)
        if room is None or any(deny(who, needs, node) for node in layout.rooms[room].nodes):
            # One reason for both, and no node named, so that a hidden room stays hidden.
            reason = "There is no such room, or some of its nodes are not granted."
            return PresenceDecision(allowed=False, reason=reason)
    return PresenceDecision(allowed=True, reason="granted", redactions=_ALWAYS_REDACTED)


@tool("policy.can_subscribe", "May I subscribe?", reach=Reach.CALLER)
def can_subscribe(call: Call, arguments: SubscribeQuestion) -> SubscribeDecision:
    """Whether the policy allows a subscription, and for how long at most."""
    operation, feed = _SUBSCRIBING[arguments.topic]
    who = _subject(call, arguments)
    try:
        rehearsal = replace(call, operation=operation, who=who, session=None, rehearsal=True)
        terms = admit_follower(rehearsal, feed)
    except Refusal as refusal:
        return SubscribeDecision(allowed=False, reason=refusal.message, max_duration_s=0)
    cap_s = round(terms.cap_s(call.authority), 3)
    reason = "granted" if arguments.duration_s <= cap_s else f"granted, but ends after {cap_s:g} s"
    return SubscribeDecision(allowed=True, reason=reason, max_duration_s=cap_s)


@tool("policy.redact_identity_fields", "Redact a payload", reach=Reach.CALLER)
def redact_identity_fields(call: Call, arguments: RedactArguments) -> Redacted:
    """Remove MACs, SSIDs, RF signatures, raw matrices and private keypoints from your own JSON.

    Every answer of this server has already been through the same filter.
    """
    _subject(call, arguments)
    return Redacted(*redact(arguments.payload))


@tool("policy.audit_log", "Audit trail", Scope.AUDIT, reach=Reach.GRANTED)
async def audit_log(call: Call, arguments: AuditArguments) -> AuditPage:
    """Who asked for what, and whether it was allowed, newest first. It holds no readings."""
    try:
        zone = call.settings.time_zone
        since_ms = parse_time(arguments.since_ts or "0", now_ms=now_ms(), zone=zone)
    except ValueError as error:
        raise Refusal(Code.INVALID_PARAMS, f"Bad arguments: since_ts: {error}") from None
    entries = await call.authority.audit.newest(
        agent=arguments.agent_id and arguments.agent_id.strip().lower(),
        since_ms=since_ms,
        before_id=arguments.cursor,
        limit=arguments.limit,
    )
    page = fitting(entries)
    more = len(page) < len(entries) or len(entries) == arguments.limit
    # The owner's edits name nodes in their text, so they need a grant that names none.
    every_node = call.granted().is_all
    shown = [e for e in page if every_node or (e.node_id is not None and call.covers(e.node_id))]
    return AuditPage(shown, page[-1].id if more else None)


def _subject(call: Call, arguments: AboutAgent) -> Identity:
    try:
        agent = agent_name(arguments.agent_id or call.who.agent)
    except ValueError as error:
        raise Refusal(Code.INVALID_PARAMS, f"Bad arguments: agent_id: {error}") from None
    if agent == call.who.agent:
        return call.who
    authority = call.authority
    call.enforce(call.node_id, authority.deny(call.who, (Scope.AUDIT,), call.node_id))
    if call.node_id is None and not call.granted(Scope.AUDIT).is_all:
        raise Refusal(Code.POLICY_DENIED, "Your audit grant names nodes, so give one as node_id.")
    return Identity(agent, LOCAL)
