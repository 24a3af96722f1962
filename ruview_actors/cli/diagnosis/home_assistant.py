"""Can Home Assistant be reached, and does each sensor's entity say something usable?"""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches

from ruview_actors.cli.diagnosis.findings import Finding, LinkCheck, Status
from ruview_actors.model.readings import HOME_ASSISTANT
from ruview_actors.model.text import first_of
from ruview_actors.network.failures import LinkError
from ruview_actors.sensing.links.home_assistant import TOKEN_REFUSED, open_entities
from ruview_actors.sensing.wire.home_assistant import EntityState, is_on
from ruview_actors.settings.config import Config
from ruview_actors.settings.sensors import SensorEntry, SensorKind

MAX_SNAPSHOT_BYTES = 32 << 20
_SHOWN = 20
_KINDS = {
    "motion": SensorKind.MOTION,
    "occupancy": SensorKind.OCCUPANCY,
    "door": SensorKind.DOOR,
    "opening": SensorKind.DOOR,
}
_FALL_WORDS = {"fall", "fallen", "falling", "pendant", "sos", "panic", "emergency"}


def _found(status: Status, code: str, message: str, fix: str | None = None) -> Finding:
    return Finding(status, code, HOME_ASSISTANT, message, fix)


async def check_home_assistant(config: Config) -> LinkCheck:
    entry, check = config.home_assistant, LinkCheck(HOME_ASSISTANT)
    if not entry.url:
        message = "config.toml has [sensors], but no Home Assistant to read them from"
        fix = "Set url and token in [home_assistant]."
        check.findings.append(_found("problem", "home_assistant_missing", message, fix))
        return check
    entities = [sensor.entity for sensor in config.sensors.values()]
    wanted = {"include": {"domains": ["binary_sensor", "event"], "entities": entities}}
    try:
        async with open_entities(entry, wanted, MAX_SNAPSHOT_BYTES) as (snapshot, _):
            states = snapshot.added
    except LinkError as error:
        code = "home_assistant_unreachable"
        fix = "Start Home Assistant, or correct url in [home_assistant]. Its usual port is 8123."
        if error.status == TOKEN_REFUSED:
            code = "home_assistant_token"
            fix = (
                "In Home Assistant open your profile, then Security, and create a long-lived "
                "access token. Set token in [home_assistant] to it."
            )
        check.findings.append(_found("problem", code, f"{entry.url}: {error}", fix))
        return check
    check.reached = True
    check.findings.append(_found("ok", "home_assistant_reached", f"{entry.url} is connected"))
    unused = {i: s for i, s in states.items() if i not in entities and not s.is_ours}
    for name, sensor in config.sensors.items():
        if fault := _check_sensor(name, sensor, states.get(sensor.entity), unused):
            check.findings.append(fault)
        else:
            check.live.add(name)
    if check.live:
        message = f"usable states from {first_of(sorted(check.live), _SHOWN)}"
        check.findings.append(_found("ok", "entities_usable", message))
    if suitable := [f"{entity} ({kind})" for entity, kind in suitable_entities(unused)]:
        message = f"not yet in [sensors]: {first_of(suitable, _SHOWN)}"
        check.findings.append(_found("ok", "entities_unused", message))
    return check


def _check_sensor(
    name: str, sensor: SensorEntry, state: EntityState | None, unused: Mapping[str, EntityState]
) -> Finding | None:
    about, section = f"{sensor.entity} (sensor {name})", f"[sensors.{name}]"
    if state is None:
        # The domain is the same for most, so it would make them all look alike.
        by_name = {entity.partition(".")[2]: entity for entity in unused}
        near = get_close_matches(sensor.entity.partition(".")[2], by_name, n=3)
        hint = f" Did you mean {' or '.join(by_name[each] for each in near)}?" if near else ""
        fix = f"Correct entity in {section}.{hint}"
        return _found("problem", "entity_missing", f"{about} does not exist", fix)
    if state.is_ours:
        message = f"{about} is published by this program, so it is ignored"
        return _found("problem", "entity_ours", message, f"Name a real sensor in {section}.")
    if is_on(sensor, state.state) is not None:
        return None
    if state.state in ("unavailable", "unknown"):
        fix = "Check its battery and its integration in Home Assistant."
        return _found("problem", "entity_unavailable", f"{about} is {state.state}", fix)
    fix = f"Name a binary sensor in {section}. A fall can also be an event entity."
    return _found("problem", "entity_unusable", f"{about} is neither on nor off", fix)


def suitable_entities(unused: Mapping[str, EntityState]) -> Iterator[tuple[str, SensorKind]]:
    for entity, state in sorted(unused.items()):
        domain, _, name = entity.partition(".")
        device_class = state.attributes.device_class if state.attributes else None
        kind = _KINDS.get(str(device_class)) if domain == "binary_sensor" else None
        if _FALL_WORDS.intersection(name.split("_")):
            kind = SensorKind.FALL
        elif device_class == "presence":  # a radar, or only a phone
            kind = SensorKind.OCCUPANCY
        if kind:
            yield entity, kind
