"""Sending to an actor that may be restarting."""

from typing import TypeVar

import trio

from supervisors import NotRunning, Ref

M = TypeVar("M")

RETRY_S = 0.01
_ATTEMPTS = 100


def offer(ref: Ref[M], message: M) -> bool:
    """Send if there is room. Saves a turn of the loop, and counts no drop if there is not."""
    mailbox = ref.statistics()
    return ref.running and mailbox.depth < mailbox.capacity and ref.send_nowait(message)


async def send_patiently(ref: Ref[M], message: M) -> None:
    """Wait for room, and for a restart. Raises NotRunning if the actor stays away."""
    if offer(ref, message):
        return
    for _ in range(_ATTEMPTS):
        try:
            return await ref.send(message)
        except NotRunning:
            await trio.sleep(RETRY_S)
    await ref.send(message)
