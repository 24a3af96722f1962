"""`--demo`: a scripted household of four nodes."""

import time
from contextlib import AbstractAsyncContextManager

import attrs
import msgspec
import trio

from ruview_actors.demo import script
from ruview_actors.demo.frames import BEAT_S, frames_at
from ruview_actors.demo.loopback import Send, open_loopback
from ruview_actors.settings.layout import Layout
from ruview_actors.settings.resolved import Settings


def open_demo(settings: Settings) -> AbstractAsyncContextManager[Settings]:
    """Serve the household while the block runs. Yields the settings to run on."""
    beat = 0  # a reconnect carries on with the day

    async def play(send: Send) -> None:
        nonlocal beat
        while True:
            next_beat_at = trio.current_time() + BEAT_S
            for frame in frames_at(beat, time.time()):
                await send(msgspec.json.encode(frame).decode())
            beat += 1
            await trio.sleep_until(next_beat_at)

    config = attrs.evolve(
        settings.config,
        nodes=script.NODES,
        rooms=script.ROOMS,
        primitives=script.THRESHOLDS,
        history=attrs.evolve(settings.config.history, departure_hold_s=script.HOLD_S),
    )
    return open_loopback(play, attrs.evolve(settings, config=config, layout=Layout.of(config)))
