"""The two kinds of expected failure: one for callers, one for the owner."""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def ungrouped() -> Iterator[None]:
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__
