"""Checks on single values from upstream."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from ruview_actors.sensing.observations import Estimate

T = TypeVar("T")

NodeNumber = Annotated[int, Meta(ge=0, le=255)]
HeadCount = Annotated[int, Meta(ge=0, le=255)]
PrivacyMark = int | str | None

MAX_BREATHING_BPM = 100
MAX_HEART_BPM = 300
NO_ESTIMATE = Estimate(None, reason="no_estimate")
WITHHELD = Estimate(None, reason="withheld_upstream")
SIGNAL_STRENGTH_ONLY = Estimate(None, reason="signal_strength_only")
# While the server learns the empty room, it forces presence and the fall flag off.
LEARNING_EMPTY_ROOM = "bootstrap_empty_background"

_IMPLAUSIBLE = Estimate(None, reason="implausible")
_ABSTENTIONS = {
    reason: Estimate(None, None, WITHHELD.reason, reason)
    for reason in (
        LEARNING_EMPTY_ROOM,
        "explicit_calibration_required",
        "exactly_one_occupant_required",
        "vital_quality_gate_failed",
        "other",
    )
}
_STRONGEST_DBM = -10
_CLASSES = {"raw": 0, "derived": 1, "anonymous": 2, "restricted": 3, "0": 0, "1": 1, "2": 2}
_RADIOS = ("esp32", "wifi", "mediatek", "qualcomm", "realtek", "vendor")


class Malformed(ValueError):
    """A message of a known kind that cannot be read. Carries none of its text."""


def decoder_of(shape: Any) -> msgspec.json.Decoder[Any]:
    """Lax, because whatever parses a frame and writes it out again may turn 1 into 1.0."""
    return msgspec.json.Decoder(shape, strict=False)


def decode(decoder: msgspec.json.Decoder[T], message: bytes | str | msgspec.Raw) -> T:
    try:
        return decoder.decode(message)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Malformed from None


def estimate(bpm: float | None, ceiling: float, confidence: float | None = None) -> Estimate:
    if not bpm:
        return NO_ESTIMATE
    return Estimate(round(bpm, 4), fraction(confidence)) if 0.01 < bpm <= ceiling else _IMPLAUSIBLE


def withheld(abstention_reason: str | None) -> Estimate:
    """A model will read the reason, so only those that we know get through."""
    if abstention_reason is None:
        return WITHHELD
    return _ABSTENTIONS.get(abstention_reason, _ABSTENTIONS["other"])


def fraction(value: float | None) -> float | None:
    """Upstream puts unbounded scores in some confidence fields; those are no confidence."""
    return value if value is not None and 0 <= value <= 1 else None


def signal_strength(dbm: float | None) -> float | None:
    """Upstream writes 0 for no reading, and some nodes -1 or -2."""
    return dbm if dbm is not None and -128 <= dbm <= _STRONGEST_DBM else None


def privacy_class(mark: int | str) -> int:
    """An unknown class counts as the most private."""
    return _CLASSES.get(str(mark).strip().lower(), 3)


def is_private(mark: PrivacyMark) -> bool:
    return mark is not None and privacy_class(mark) >= 2


def source_label(source: str) -> str:
    """A server's `source` without the SSID or vendor text that may follow its first word."""
    radio, *rest = source.split(":")
    if radio == "wifi":  # all that follows is the network's name, whatever it looks like
        return radio
    if radio.endswith("_wifi"):  # the Python server's, such as macos_wifi
        return "wifi"
    if radio in ("simulated", "simulate") or "simulated" in rest:
        return "offline" if "offline" in rest else "simulated"
    if "offline" in rest:
        return "offline"
    return radio if radio in _RADIOS else "other"


def is_unix_time(seconds: float | None) -> bool:
    return seconds is not None and 0 < seconds < 1e12
