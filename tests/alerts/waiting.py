"""Waiting for alerts, which travel over real sockets while the clock is virtual."""

import time
from contextlib import suppress

import trio

from ruview_actors.storage.database import Unavailable

UTC = 'time_zone = "UTC"\n'


async def at_rest(rig):
    """Wait until no thread or socket has made an alert's actor do anything for a few looks."""
    calm = 0
    while calm < 3:
        await trio.to_thread.run_sync(time.sleep, 0.002)
        with suppress(Unavailable):
            await rig.history.writer.database.use(lambda store: None)
        await rig.quiet()
        calm = 0 if any(map(_is_busy, _tasks(trio.lowlevel.current_root_task()))) else calm + 1


def _tasks(task):
    yield task
    for nursery in task.child_nurseries:
        for child in nursery.child_tasks:
            yield from _tasks(child)


def _is_busy(task):
    if task is trio.lowlevel.current_task():
        return False
    names = {frame.f_code.co_name for frame, _ in task.iter_await_frames()}
    return bool(names & {"attempt", "use", "open_http_client", "__aenter__"})


async def delivered(rig, webhook, count, step=0):
    """Wait until this many alerts have arrived and the last is noted in the file."""
    await rig.until(lambda: len(webhook.requests) >= count, step)
    await at_rest(rig)


async def go_by(rig, seconds, each=lambda: None, step=1):
    """As `rig.run`, but no step is taken while an alert is on its way."""
    for _ in range(round(seconds / step)):
        each()
        await at_rest(rig)
        rig.wall.jump(step)
    await at_rest(rig)


def kinds(webhook):
    return [alert["kind"] for alert in webhook.alerts]
