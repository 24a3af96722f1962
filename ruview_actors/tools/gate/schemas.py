"""JSON Schemas from the declared argument and result types, in forms that every client accepts."""

from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import attrs
import msgspec

from ruview_actors.tools.gate.declarations import Operation, Waiting

Schema = dict[str, Any]

# Some clients refuse the last two; the others only lengthen the list of tools.
_LEFT_OUT = ("title", "description", "default", "discriminator", "propertyNames")


@cache
def input_schema(operation: Operation) -> Schema:
    """No references and no null branches: an option is simply left out.

    The gate also refuses unknown names and exclusive bounds, which Gemini's schemas cannot state.
    """
    return _argument_schema(operation.arguments)


@cache
def output_schema(operation: Operation) -> Schema:
    """Every shape that a success can take, rooted at an object."""
    kinds = [kind for kind in _alternatives(operation.result) if kind is not Waiting]
    roots, definitions = msgspec.json.schema_components(kinds, ref_template="{name}")
    shapes = [_inlined(root, definitions) for root in roots]
    answer = shapes[0] if len(shapes) == 1 else {"anyOf": shapes}
    if not operation.per_node:
        return {"type": "object", **answer}
    one = {"$ref": "#/$defs/answer"}
    nodes = {"nodes": {"type": "array", "items": one}, "omitted": {"type": "integer"}}
    fleet = {"properties": nodes, "required": ["nodes"]}
    return {"type": "object", "anyOf": [one, fleet], "$defs": {"answer": answer}}


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _argument_schema(kind: Any, *bounds: msgspec.Meta) -> Schema:
    """msgspec gives the leaves. It cannot bound an optional value, so the walk is ours."""
    (kind,) = (alternative for alternative in _alternatives(kind) if alternative is not NoneType)
    if get_origin(kind) is Annotated:
        return _argument_schema(*get_args(kind), *bounds)
    inner: Schema = {}
    if attrs.has(kind):
        fields = attrs.fields(kind)
        inner["properties"] = {field.alias: _field_schema(field) for field in fields}
        if required := [field.alias for field in fields if field.default is attrs.NOTHING]:
            inner["required"] = required
        kind = dict
    elif get_origin(kind) in (list, tuple):
        inner["items"], kind = _argument_schema(get_args(kind)[0]), list
    bounded: Any = Annotated[kind, *bounds] if bounds else kind
    (root,), definitions = msgspec.json.schema_components([bounded], ref_template="{name}")
    if "$ref" in root:
        return {"type": "string", "enum": definitions[root.pop("$ref")]["enum"], **root}
    for bound in ("Minimum", "Maximum"):
        if f"exclusive{bound}" in root:
            root[bound.lower()] = root.pop(f"exclusive{bound}")
    return root | inner


def _field_schema(field: "attrs.Attribute[Any]") -> Schema:
    has_default = isinstance(field.default, str | int | float)
    return _argument_schema(field.type) | ({"default": field.default} if has_default else {})


def _inlined(schema: Schema, definitions: Schema) -> Schema:
    if "$ref" in schema:
        schema = definitions[schema["$ref"]]
    kept: Schema = {}
    for key, value in schema.items():
        if key == "properties":
            kept[key] = {name: _inlined(part, definitions) for name, part in value.items()}
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            kept[key] = _inlined(value, definitions)
        elif key in ("anyOf", "prefixItems"):
            kept[key] = [_inlined(part, definitions) for part in value]
        elif key not in _LEFT_OUT and value != []:
            kept[key] = value
    if kept.get("type") == "array":
        kept.setdefault("items", {})
    if "anyOf" in kept and all(branch.keys() == {"type"} for branch in kept["anyOf"]):
        kept["type"] = [branch["type"] for branch in kept.pop("anyOf")]
    return kept
