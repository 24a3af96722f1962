"""Reads a call's arguments, forgiving what clients add to them or do to them on the way."""

from contextlib import suppress
from typing import Any

import attrs
import msgspec

from ruview_actors.model.structuring import Invalid, is_too_deep, structure

# Named one by one: ignoring every unknown key would answer some other question than was asked.
_CLIENTS_OWN = {
    *("toolcallid", "sessionid", "action", "chatinput", "tool"),  # n8n
    "waitforprevious",  # Gemini CLI
    *("randomstring", "dummy"),  # for models that cannot call a tool with no arguments
}
_FILLERS: tuple[object, ...] = (0, "0", [], {})


def read_arguments(raw: Any, record: type) -> Any:
    """Raises Invalid. Well-formed arguments pay nothing for the mending of others."""
    try:
        return structure(raw, record)
    except Invalid:
        if not isinstance(raw, dict):
            raise
    fields, mended = attrs.fields_dict(record), {}
    for key, value in raw.items():
        name = key.strip().lower()
        if field := fields.get(name):
            mended[key] = _mended(value, field)
        elif not (name.startswith("_") or name.replace("_", "") in _CLIENTS_OWN):
            mended[key] = value
    return structure(mended, record)


def unwrapped(value: object) -> object:
    """What a client meant by JSON text, or by `[]`, which is how PHP writes an empty object."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            if not is_too_deep(parsed := msgspec.json.decode(value)):
                value = parsed
    return {} if value == [] else value


def _mended(value: object, field: "attrs.Attribute[Any]") -> object:
    kind: Any = field.type
    with suppress(Invalid):
        structure(value, kind)
        return value
    value = unwrapped(value)
    is_optional = field.default is not attrs.NOTHING
    return None if is_optional and value in _FILLERS else value
