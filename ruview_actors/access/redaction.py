"""Removes what identifies a person or a home: MACs, SSIDs, RF signatures and raw radio data."""

import re
from functools import lru_cache
from typing import Any

import msgspec

REDACTED = "[redacted]"

_MAC = r"[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5}|(?<![\w.])[0-9a-f]{4}(?:\.[0-9a-f]{4}){2}(?![\w.])"
_IDENTIFYING_TEXT = re.compile(rf"{_MAC}|\bwifi:\S.*|\bblake3:[0-9a-f]+", re.IGNORECASE)
# A key is dropped when one of its words is among these.
_IDENTIFYING_WORDS = frozenset(
    {
        "mac",
        "ssid",
        "essid",
        "bssid",
        "signature",
        "matrix",
        "matrices",
        "csi",
        "amplitude",
        "phase",
    }
)
_KEY_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OPEN_CLASSES = ("0", "1", "raw", "derived")

# Everything that the full walk would remove leaves a sign in a result's shape: its JSON in lower
# case, without digits. Readings change at every call, but shapes hardly ever do.
_LOWER_CASE = bytes(range(256)).lower()
_DIGITS = b"0123456789"
# A word counts only in a key, so not where a value ends with it, as the source "csi" does.
_WORD_SIGNS = re.compile(
    rb'(?:mac|ssid|signature|matri|csi|amplitude|phase)(?!"[,\]}])|wifi:|blake:'
)
# For each way to write a MAC: the shape that it leaves, and its sign in the JSON itself.
_MAC_SIGNS = (
    (re.compile(rb"(?:[:-][a-f]{0,2}){5}"), re.compile(rb"(?i)[-:][0-9a-f]{2}[-:][0-9a-f]{2}[-:]")),
    (re.compile(rb"\.[a-f]{0,4}\."), re.compile(rb"\.[0-9a-fA-F]{4}\.")),
)
_REMEMBERED_SHAPE_BYTES = 8192
_encode = msgspec.json.Encoder().encode


def encode_redacted(result: object) -> bytes:
    """The JSON of a result on its way to an agent."""
    encoded = _encode(result)
    shape = encoded.translate(_LOWER_CASE, _DIGITS)
    signs = _remembered_signs if len(shape) <= _REMEMBERED_SHAPE_BYTES else _signs
    has_word, mac_signs = signs(shape)
    if has_word or (mac_signs and any(sign.search(encoded) for sign in mac_signs)):
        return _encode(redact(msgspec.json.decode(encoded))[0])
    return encoded


def _signs(shape: bytes) -> tuple[bool, list[re.Pattern[bytes]]]:
    has_classed_pose = b"privacy_class" in shape and b"keypoints" in shape
    mac_signs = [sign for mac_shape, sign in _MAC_SIGNS if mac_shape.search(shape)]
    return has_classed_pose or bool(_WORD_SIGNS.search(shape)), mac_signs


_remembered_signs = lru_cache(maxsize=256)(_signs)


def redact_text(text: str) -> str:
    return _IDENTIFYING_TEXT.sub(REDACTED, text)


def redact(payload: Any) -> tuple[Any, list[str]]:
    """A cleaned copy of a JSON value, and the paths of what was removed or masked."""
    paths: list[str] = []

    def clean(value: Any, path: str, private: bool) -> Any:
        if isinstance(value, str):
            if (masked := redact_text(value)) != value:
                paths.append(path)
            return masked
        if isinstance(value, list):
            return [clean(item, f"{path}[{i}]", private) for i, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        private = private or _is_private(value)
        kept = {}
        for key, item in value.items():
            shown = redact_text(key)
            place = f"{path}.{shown}" if path else shown
            if shown != key or _is_identifying(key) or _is_private_pose(key, item, private):
                paths.append(place)
            else:
                kept[key] = clean(item, place, private)
        return kept

    return clean(payload, "", False), paths


def _is_identifying(key: str) -> bool:
    words = {word.lower() for word in _KEY_WORD.findall(key)}
    return not _IDENTIFYING_WORDS.isdisjoint(words | {word.removesuffix("s") for word in words})


def _is_private(value: object) -> bool:
    marked = value.get("privacy_class") if isinstance(value, dict) else None
    return marked is not None and str(marked).strip().lower() not in _OPEN_CLASSES


def _is_private_pose(key: str, item: object, private: bool) -> bool:
    if "keypoints" not in key.lower():
        return False
    return private or (isinstance(item, list) and any(map(_is_private, item)))
