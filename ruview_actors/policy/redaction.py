"""Removes what identifies a person or a home: MACs, SSIDs, RF signatures and raw radio data."""

import re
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

# Cheap signs, in lower-cased JSON, of everything that the full walk would remove.
_SIGNS = b"mac ssid signature matri csi amplitude phase privacy_class wifi: blake3:".split()
_MAC_SIGN = re.compile(rb"[-:.][0-9a-f]{2}(?:[-:][0-9a-f]{2}[-:]|[0-9a-f]{2}\.)")


def encode_redacted(result: object) -> bytes:
    """The JSON of a result on its way to an agent."""
    encoded = msgspec.json.encode(result)
    lowered = encoded.lower()
    for sign in _SIGNS:
        if lowered.find(sign) >= 0:
            break
    else:
        if not _MAC_SIGN.search(lowered):
            return encoded
    return msgspec.json.encode(redact(msgspec.json.decode(encoded))[0])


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
