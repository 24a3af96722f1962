"""Hears soon of what other processes write to files. Each listener also polls, though seldom.

One thread looks at the files, so that at rest the loop sleeps.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from supervisors import Child, Context

IDLE_POLL_S = 3.0  # for a listener that has nothing else to wait for
_LOOK_S = 0.2


def file_notices(listeners: Mapping[Callable[[], None], Sequence[Path]]) -> Child:
    def watch(token: trio.lowlevel.TrioToken, stop: threading.Event) -> None:
        looks: dict[Callable[[], None], list[object]] = {each: [None, None] for each in listeners}
        while not stop.wait(_LOOK_S):
            for listener, paths in listeners.items():
                older, old = looks[listener]
                looks[listener] = [old, new := list(map(_stamp, paths))]
                # Twice for each change: a write may be unfinished, or share its time with the next.
                if not older == old == new:
                    with suppress(trio.RunFinishedError):
                        token.run_sync_soon(listener, idempotent=True)

    async def run(context: Context[None]) -> None:
        terms = trio.lowlevel.current_trio_token(), (stop := threading.Event())
        threading.Thread(target=watch, args=terms, name="file notices", daemon=True).start()
        try:
            context.started()
            await trio.sleep_forever()
        finally:
            stop.set()

    return Child("notices", run)


def _stamp(path: Path) -> object:
    try:
        found = path.stat()
    except OSError as error:
        return error.errno
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
