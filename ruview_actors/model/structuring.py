"""Turns what people and models write into attrs records, or says exactly what is wrong.

Bounds and descriptions are declared as `Annotated[T, msgspec.Meta(...)]`, so that one
declaration gives both the check and the JSON Schema.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from itertools import islice
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import attrs
import cattrs
import msgspec
from cattrs.cols import list_structure_factory, mapping_structure_factory

from ruview_actors.model.text import quoted

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

Problem = tuple[str, str]  # a dotted path, and what is wrong there

OMITTED = (None, "", "null")
MAX_DEPTH = 64
_PROBLEMS_SHOWN = 5
_SIZED = (str, list, dict)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Invalid(ValueError):
    """The data does not fit the record; the text lists each field and its problem."""

    def __init__(self, problems: list[Problem]) -> None:
        shown = self.problems = problems[:_PROBLEMS_SHOWN]
        super().__init__("; ".join(f"{path}: {text}" if path else text for path, text in shown))
        self.path = problems[0][0]  # dotted, such as `agents.carer.grants.0`


def structure(data: object, record: type[T]) -> T:
    try:
        return _hook_for(record)(data, record)  # type: ignore[no-any-return]
    except (cattrs.BaseValidationError, ValueError) as error:
        raise Invalid(list(islice(_problems(error), _PROBLEMS_SHOWN))) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a sentence about a wrong word: the nearest right one, or all of them."""
    import difflib

    names = sorted(choices)
    nearest = difflib.get_close_matches(word[:80].lower(), names, n=1, cutoff=0.55)
    return f"did you mean '{nearest[0]}'?" if nearest else f"expected: {', '.join(names) or 'none'}"


def written(table: Mapping[str, object], name: str) -> list[object]:
    """The raw values of a field, however its name is spelled."""
    return [value for key, value in table.items() if key.strip().lower() == name]


def is_too_deep(decoded: object) -> bool:
    level: list[Any] = [decoded]
    for _ in range(MAX_DEPTH):
        members = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in members for item in items if isinstance(item, list | dict)]
    return bool(level)


def _problems(error: BaseException, *path: object) -> Iterator[Problem]:
    """Each with its path."""
    if isinstance(error, cattrs.IterableValidationError):
        located, general = error.group_exceptions()
        for cause, note in located:
            yield from _problems(cause, *path, note.index)
        for cause in general:
            yield from _problems(cause, *path)
    elif isinstance(error, Invalid):
        for inner, text in error.problems:
            yield ".".join(filter(None, (_dotted(*path), inner))), text
    else:
        yield _dotted(*path), str(error)


def _dotted(*steps: object) -> str:
    return ".".join(repr(str(step)[:80])[1:-1] for step in steps)


def _wrong(expected: str, value: object) -> ValueError:
    return ValueError(f"expected {expected}, got {quoted(value)}")


def _text(value: object, _: object) -> str:
    if type(value) is str:
        if _NOT_TEXT.search(value):
            raise _wrong("text with no NUL or lone surrogate", value)
        return value
    if type(value) is int:
        return str(value)
    raise _wrong("text", value)


def _number(value: Any, _: object) -> float:
    try:
        if type(value) is not bool and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise _wrong("a finite number", value)


def _whole_number(value: object, _: object) -> int:
    if not (number := _number(value, float)).is_integer():
        raise _wrong("a whole number", value)
    return value if type(value) is int else int(number)


def _flag(value: object, _: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise _wrong("true or false", value)
    return word == "true"


def _choice(value: object, choices: type[StrEnum]) -> StrEnum:
    word = _text(value, str).strip().lower()
    try:
        return choices(word)
    except ValueError:
        hint = suggest(word, [choice.value for choice in choices])
        raise ValueError(f"unknown value {quoted(value)}, {hint}") from None


def _is_optional(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType) and get_args(kind)[1:] == (NoneType,)


def _optional_hook(kind: Any) -> Hook:
    inner = get_args(kind)[0]
    hook = _converter.get_structure_hook(inner)
    return lambda value, _: None if value in OMITTED else hook(value, inner)


def _bounded_hook(kind: Any) -> Hook:
    inner, meta = get_args(kind)[:2]
    hook = _converter.get_structure_hook(inner)
    shortest, longest = (
        meta.min_length or 0,
        math.inf if meta.max_length is None else meta.max_length,
    )
    gt, ge, le = meta.gt, meta.ge, meta.le

    def check(value: Any, _: object) -> Any:
        # What is oversized is refused before it is walked; a number has a length once it is text.
        if type(value) in _SIZED and not shortest <= len(value) <= longest:
            raise _wrong_length(len(value), shortest, longest)
        if (result := hook(value, inner)) is None:
            return None
        if result is not value and type(result) is str and not shortest <= len(result) <= longest:
            raise _wrong_length(len(result), shortest, longest)
        if gt is not None and result <= gt:
            raise _wrong(f"more than {gt}", value)
        if ge is not None and result < ge:
            raise _wrong(f"at least {ge}", value)
        if le is not None and result > le:
            raise _wrong(f"at most {le}", value)
        return result

    return check


def _wrong_length(length: int, shortest: int, longest: float) -> ValueError:
    if length < shortest:
        return ValueError(f"length {length} is under the minimum of {shortest}")
    return ValueError(f"length {length} is over the limit of {longest}")


def _sequence_hook(kind: Any) -> Hook:
    """cattrs would take any iterable, and so read "12" as the list of "1" and "2"."""
    items: Any = list[get_args(kind)[0]]  # type: ignore[misc]
    hook = list_structure_factory(items, _converter)
    container = get_origin(kind)

    def check(value: object, _: object) -> Any:
        if not isinstance(value, list):
            raise _wrong("a list", value)
        return container(hook(value, items))

    return check


def _table_hook(kind: Any) -> Hook:
    hook = mapping_structure_factory(kind, _converter)

    def check(value: object, _: object) -> Any:
        if not isinstance(value, dict):
            raise _wrong("a table of names and values", value)
        return hook(value, kind)

    return check


def _record_hook(record: Any) -> Hook:
    """Walks only the names that were given, since a call gives few of those that it could."""
    fields = [field for field in attrs.fields(record) if field.init]
    readers = {field.alias: _field_reader(field) for field in fields}
    names = frozenset(readers)
    required = [field.alias for field in fields if field.default is attrs.NOTHING]
    # A record may accept other layouts than its schema shows, by turning them into that one.
    reshape = getattr(record, "reshape", None)

    def read(table: object, _: object) -> Any:
        if reshape:
            table = reshape(table)
        if not isinstance(table, dict):
            raise _wrong("a table of names and values", table)
        values: dict[str, object] = {}
        problems: list[Problem] = []
        if not names.issuperset(table):
            # One with many more names than it has fields is refused anyway.
            table = _fold_names(dict(islice(table.items(), len(names) + _PROBLEMS_SHOWN)), names)
            for name in sorted(table.keys() - names):
                del table[name]
                problems.append((_dotted(name), f"unknown name, {suggest(name, names)}"))
        for name, value in table.items():
            hook, kind, has_default = readers[name]
            if not (has_default and value in OMITTED):
                try:
                    values[name] = hook(value, kind)
                except (cattrs.BaseValidationError, ValueError) as error:
                    problems += islice(_problems(error, name), _PROBLEMS_SHOWN)
        if required:
            problems += [(name, "required") for name in required if name not in table]
        if problems:
            raise Invalid(problems)
        return record(**values)

    return read


def _field_reader(field: "attrs.Attribute[Any]") -> tuple[Hook, Any, bool]:
    kind: Any = field.type
    has_default = field.default is not attrs.NOTHING
    if has_default and _is_bounded(kind) and _is_optional(inner := get_args(kind)[0]):
        kind = Annotated[get_args(inner)[0], get_args(kind)[1]]  # null is its default anyway
    return _converter.get_structure_hook(kind), kind, has_default


def _fold_names(table: Mapping[str, object], names: frozenset[str]) -> dict[str, object]:
    """Letter case and stray spaces in a field's name do not matter."""
    folded: dict[str, object] = {}
    for key, value in table.items():
        name = key.strip().lower() if key.strip().lower() in names else key
        if name in folded:
            raise ValueError(f"{quoted(name)} is given twice")
        folded[name] = value
    return folded


def _is_bounded(kind: Any) -> bool:
    return get_origin(kind) is Annotated and isinstance(get_args(kind)[1], msgspec.Meta)


def _is_generic(*containers: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) in containers


_converter = cattrs.Converter()
_hook_for: Callable[[Any], Hook] = _converter.get_structure_hook
_converter.register_structure_hook(str, _text)
_converter.register_structure_hook(float, _number)
_converter.register_structure_hook(int, _whole_number)
_converter.register_structure_hook(bool, _flag)
_converter.register_structure_hook(StrEnum, _choice)
_converter.register_structure_hook_factory(attrs.has, _record_hook)
_converter.register_structure_hook_factory(_is_optional, _optional_hook)
_converter.register_structure_hook_factory(_is_bounded, _bounded_hook)
_converter.register_structure_hook_factory(_is_generic(dict), _table_hook)
_converter.register_structure_hook_factory(_is_generic(list, tuple, frozenset), _sequence_hook)
