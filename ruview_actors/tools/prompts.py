"""Prompts, filled with the live data that the caller may see."""

from typing import Annotated

import attrs
from msgspec import Meta

from ruview_actors.access.redaction import encode_redacted
from ruview_actors.access.scopes import Scope
from ruview_actors.household.descriptions import DESCRIPTIONS
from ruview_actors.model.readings import Node, Primitive
from ruview_actors.tools import bfld, nodes, presence, primitives
from ruview_actors.tools.entities import AGENT, UNKNOWN, primitive_entities
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, Tool, prompt
from ruview_actors.tools.nodes import NodeArguments
from ruview_actors.tools.reading import ReadArguments

_MAX_ENTITIES = 100
_HIGH_RISK = 70


@attrs.define(kw_only=True)
class ReportArguments(NodeArguments):
    window_s: Annotated[
        int, Meta(ge=1, le=31 * 86_400, description="How many seconds to look back.")
    ] = 3600


@attrs.define(kw_only=True)
class AlertArguments:
    primitive: Primitive
    threshold: Annotated[
        float | None,
        Meta(
            ge=0,
            le=86_400,
            description="For fall_risk_elevated, the score to exceed, from 0 to 100. "
            "For other states, the seconds that they must last. Events have none.",
        ),
    ] = None

    def __attrs_post_init__(self) -> None:
        if self.primitive is Primitive.FALL_RISK_ELEVATED and (self.threshold or 0) > 100:
            raise ValueError("the threshold of fall_risk_elevated is a score from 0 to 100")


@prompt("diagnose_node", "Diagnose a node", Scope.NODES, reach=Reach.NODE)
def diagnose_node(call: Call, node: Node, _: NodeArguments) -> str:
    """Find out why a node gives stale or no readings."""
    return _paragraphs(
        "Diagnose this RuView sensing node. Give the likeliest cause of any fault, and what the "
        "owner should try first.",
        _block("Status", nodes.node_status, call, node),
        "A link that is not connected points to the server or broker: see its last_error. A stale "
        "node on a connected link has lost power or WiFi, or sends to the wrong address. An rssi "
        "below -75 is weak. Edge nodes report once a second. A source of `simulated` means that "
        "the server hears no hardware and is inventing people. The owner can also run "
        "`ruview-actors doctor`.",
    )


@prompt("presence_report", "Presence report", Scope.PRESENCE, reach=Reach.NODE)
def presence_report(call: Call, node: Node, arguments: ReportArguments) -> str:
    """Report on presence at a node, now and over a recent window."""
    parts = [
        f"Write a short, plain report on presence at this node over the last "
        f"{arguments.window_s} seconds.",
        _block("Presence now", presence.presence_now, call, node),
    ]
    if call.may(Scope.PRIMITIVES, node.node_id):
        parts.append(_block("States now", primitives.list_active, call, node))
    if call.may(Scope.HISTORY, node.node_id):
        since = f"{arguments.window_s}s"
        parts.append(f'For the window, call ruview_history_summary with since "{since}".')
    else:
        parts.append("You have no grant for history, so say that the report covers only now.")
    parts.append("Stale or missing data means unknown. Never report it as an empty room.")
    return _paragraphs(*parts)


@prompt("vitals_alert_rule", "Home Assistant alert", Scope.PRIMITIVES, reach=Reach.GRANTED)
def vitals_alert_rule(call: Call, arguments: AlertArguments) -> str:
    """Write a Home Assistant automation that alerts on a primitive."""
    primitive = arguments.primitive
    if call.settings.publishing_broker:
        entity_ids, notes = _own_entities(call, primitive)
        component = "sensor" if primitive is Primitive.FALL_RISK_ELEVATED else "binary_sensor"
    else:
        entity_ids, notes = _upstream_entities(call, primitive)
        component = DESCRIPTIONS[primitive].component
    if len(entity_ids) > _MAX_ENTITIES:
        notes.append(f"These are the first {_MAX_ENTITIES} of {len(entity_ids)} entities.")
    shown = entity_ids[:_MAX_ENTITIES] or [f"{component}.replace_me_{primitive}"]
    # Such a state is on for only a moment.
    is_event = DESCRIPTIONS[primitive].component == "event"
    automation = _automation(primitive, component, None if is_event else arguments.threshold, shown)
    return _paragraphs(
        "Help the owner to add this automation to Home Assistant's automations.yaml.",
        f"```yaml\n{automation}\n```",
        *notes,
    )


def _own_entities(call: Call, primitive: Primitive) -> tuple[list[str], list[str]]:
    """The ids of the entities that this bridge publishes, and what to say of them."""
    theirs = call.authority.granted(AGENT.agent, (Scope.PRIMITIVES,))
    found = primitive_entities(call.snapshot(), call.settings.layout, theirs & call.granted())
    entities = [entity for each, entity in found if each is primitive]
    if not entities:
        return [], [
            f"The id is a placeholder: the bridge publishes no {primitive}. No node or room can "
            f"have it, or the agent {AGENT.agent} has no grant for primitives."
        ]
    notes = ["The entity ids are those that this bridge publishes, unless they were renamed since."]
    if any(entity.state == UNKNOWN for entity in entities):
        notes.append(
            f"Warn the owner: {primitive} is unknown for some of them now, and the automation "
            "cannot fire for those until it can be told. ruview_primitives_get says why."
        )
    device_id = call.settings.config.home_assistant.device_id
    return [f"{entity.platform}.{device_id}_{entity.key}" for entity in entities], notes


def _upstream_entities(call: Call, primitive: Primitive) -> tuple[list[str], list[str]]:
    announced = {
        entity_id: primitive in node.published
        for node in call.nodes()
        if node.device and (entity_id := node.device.entity_ids.get(primitive))
    }
    notes = [
        "The entity ids are those that RuView announced, unless they were renamed since."
        if announced
        else "RuView has announced no such entity over MQTT, so the id is a placeholder."
    ]
    if not announced or not all(announced.values()):
        notes.append(
            f"Warn the owner: RuView is not publishing {primitive} for every node now, so the "
            "automation may never fire. With publish = true under [home_assistant] in its "
            "config.toml, the bridge publishes the states that it derives: then ask again."
        )
    return list(announced), notes


@prompt("bfld_privacy_audit", "BFLD privacy audit", Scope.BFLD, reach=Reach.NODE)
def bfld_privacy_audit(call: Call, node: Node, _: NodeArguments) -> str:
    """Judge whether a node's beamforming data could identify someone."""
    return _paragraphs(
        "Audit the privacy of this BFLD source, and say whether its class should change.",
        _block("Latest scan", bfld.last_scan, call, node),
        "The classes are 0 raw, 1 derived, 2 anonymous and 3 restricted: higher is more private. "
        "Classes 0 and 1 keep radio data that can identify a person, and class 3 withholds even "
        "the risk score. At a sustained risk of about 0.7 the source drops events, so silence is "
        "no sign of safety. If class_inferred is true, the source did not state its class.",
    )


def _automation(
    primitive: Primitive, component: str, threshold: float | None, entity_ids: list[str]
) -> str:
    """Entity ids hold only letters, digits, dots and underscores, so nothing needs escaping."""
    if component == "sensor":
        score = _HIGH_RISK if threshold is None else round(threshold, 2)
        kind, rule = "numeric_state", [f"above: {score:g}"]
    elif component == "event":
        kind, rule = "state", ["not_from: unavailable", "not_to: [unavailable, unknown]"]
    else:
        kind, rule = "state", ['to: "on"', "for:", f"  seconds: {round(threshold or 0)}"]
    words = primitive.replace("_", " ")
    return "\n".join(
        [
            f"- alias: RuView {words}",
            "  triggers:",
            f"    - trigger: {kind}",
            "      entity_id:",
            *(f"        - {entity_id}" for entity_id in entity_ids),
            *(f"      {line}" for line in rule),
            "  actions:",
            "    - action: notify.notify",
            "      data:",
            f"        message: RuView reports {words}.",
            "  mode: queued",
        ]
    )


def _block(title: str, tool: Tool, call: Call, node: Node) -> str:
    """On one line, so that no name in it can close the fence."""
    answer = encode_redacted(tool.handler(call, node, ReadArguments()))
    return f"{title}:\n```json\n{answer.decode()}\n```"


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(texts)
