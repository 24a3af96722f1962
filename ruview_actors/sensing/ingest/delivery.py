"""Sending to an actor that may be restarting."""

from typing import TypeVar

import trio

from supervisors import NotRunning, Ref

M = TypeVar("M")

RETRY_S = 0.01
_ATTEMPTS = 100


async def send_patiently(ref: Ref[M], message: M) -> None:
    """Wait for room, and for a restart. Raises NotRunning if the actor stays away."""
    if ref.offer(message):  # saves a turn of the loop
        return
    for _ in range(_ATTEMPTS):
        try:
            return await ref.send(message)
        except NotRunning:
            await trio.sleep(RETRY_S)
    await ref.send(message)
