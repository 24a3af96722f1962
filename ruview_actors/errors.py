"""The two kinds of expected failure: one for callers, one for the owner."""

from collections.abc import Sequence
from enum import StrEnum


class Code(StrEnum):
    SENSING_SERVER_UNAVAILABLE = "SENSING_SERVER_UNAVAILABLE"
    RECONNECTING = "RECONNECTING"
    POLICY_DENIED = "POLICY_DENIED"
    UNKNOWN_NODE = "UNKNOWN_NODE"
    UNKNOWN_SUBSCRIPTION = "UNKNOWN_SUBSCRIPTION"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    INVALID_PARAMS = "INVALID_PARAMS"
    STORAGE_UNAVAILABLE = "STORAGE_UNAVAILABLE"


class Refusal(Exception):
    """A call that cannot be answered. The message goes to the agent and names a remedy."""

    def __init__(self, code: Code, message: str, *, retry_after_ms: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retry_after_ms = retry_after_ms


class SetupError(Exception):
    """A bad setting, file or environment: one line for the owner, naming cause and fix."""


def quoted(text: object) -> str:
    """Outside text made safe and short enough to repeat in a message."""
    shown = repr(text[:80] if isinstance(text, str) else text)
    return shown if len(shown) <= 80 else shown[:77] + "..."


def printable(text: str) -> str:
    """Outside text with its line breaks and escape sequences spelled out, for a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def first_of(names: Sequence[str], most: int = 40) -> str:
    """A list short enough for a message, such as `1, 2 and 7 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")
