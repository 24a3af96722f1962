"""A command in a process group of its own, which cannot outlive us."""

import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

assert sys.platform != "win32"  # it has no process groups

# Reads the group's id. If its input then ends, we were killed outright.
_GUARD = 'read -r group && { read -r rest; kill -s KILL -- "-$group"; }'
_LOOK_S = 0.02  # nothing tells when the last member of a group is gone


@asynccontextmanager
async def open_job(
    command: Sequence[str], first_signal: signal.Signals, grace_s: float
) -> AsyncIterator[trio.Process]:
    """Leaving stops the whole group: with `first_signal`, and after `grace_s` for good.

    Raises OSError if the command cannot be started.
    """
    guard = await trio.lowlevel.open_process(
        ["/bin/sh", "-c", _GUARD],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert isinstance(guard.stdin, trio.lowlevel.FdStream)
    to_guard = guard.stdin.fileno()

    def tell_guard() -> None:
        """The new process does so itself, as we could be killed right after starting it."""
        os.write(to_guard, b"%d\n" % os.getpid())

    try:
        with trio.CancelScope(shield=True):
            process = await trio.lowlevel.open_process(
                command, start_new_session=True, preexec_fn=tell_guard
            )
        try:
            yield process
        finally:
            with trio.CancelScope(shield=True):
                await _stop(process, first_signal, grace_s)
    finally:
        guard.kill()
        with trio.CancelScope(shield=True):
            await guard.wait()
            await guard.stdin.aclose()


async def _stop(process: trio.Process, first_signal: signal.Signals, grace_s: float) -> None:
    _signal_group(process, first_signal)
    _signal_group(process, signal.SIGCONT)  # a suspended process handles no signal
    with trio.move_on_after(grace_s):
        await process.wait()
        while _signal_group(process, 0):  # noqa: ASYNC110
            await trio.sleep(_LOOK_S)
    _signal_group(process, signal.SIGKILL)
    await process.wait()


def _signal_group(process: trio.Process, number: int) -> bool:
    """Whether any of the group is left."""
    try:
        os.killpg(process.pid, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        return False
    return True
