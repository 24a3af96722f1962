"""The one-shot slot through which an actor answers a call."""

from typing import Generic, TypeVar

import trio

T = TypeVar("T")


class Reply(Generic[T]):
    """The first answer counts. A second one, or one the caller gave up on, is dropped."""

    __slots__ = ("_answered", "_error", "_value")

    _value: T

    def __init__(self) -> None:
        self._answered = trio.Event()
        self._error: Exception | None = None

    def set(self, value: T) -> None:
        """Make the call return `value`."""
        if not self._answered.is_set():
            self._value = value
            self._answered.set()

    def fail(self, exception: Exception) -> None:
        """Make the call raise `exception`."""
        if not self._answered.is_set():
            self._error = exception
            self._answered.set()

    async def _wait(self) -> T:
        await self._answered.wait()
        if self._error is not None:
            raise self._error
        return self._value
