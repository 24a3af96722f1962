"""A home with everything on, for three times as long as it keeps anything."""

import gc
import itertools
import logging
import random
import sys
import time

import pytest
import trio.testing

from tests.support.rig import grant_all, open_rig

DAYS, STEP_S = 90, 60
ROOMS = {"Bedroom": "1", "Bathroom": "2", "Kitchen": "3"}
CONFIG = """
time_zone = "Europe/Lisbon"
rooms.Bedroom = {nodes = ["1"], kind = "bedroom"}
rooms.Bathroom = {nodes = ["2"], kind = "bathroom"}
rooms.Kitchen = {nodes = ["3"]}
rules = [{name = "Long in the bathroom", when = "stays", room = "Bathroom", for = "45m"}]
history = {record_vitals = true, retention_days = 30, silent_after_s = 180}
audit = {retention_days = 30}
"""


def whereabouts(rng):
    """The room for each minute of a day."""
    rooms = ["Bedroom"] * rng.randint(400, 440) + ["Bathroom"] * 50
    while len(rooms) < 1320:
        rooms += [rng.choice(list(ROOMS))] * rng.randint(5, 40)
    return rooms[:1320] + ["Bedroom"] * 120


async def live_a_day(rig, webhook, rng):
    """With one fall, one rule broken, and an agent that asks and acknowledges every hour."""
    for minute, room in enumerate(whereabouts(rng)):
        for name, node_id in ROOMS.items():
            here = name == room
            moves = here and rng.random() < (0.5 if 400 < minute < 1320 else 0.05)
            await rig.report(node_id, STEP_S, here, moves, here and 14, here and minute == 900)
        await rig.run(STEP_S, step=STEP_S)
        await trio.testing.wait_all_threads_completed()  # or the clock would outrun the disk
        if minute % 60 == 59:
            await rig.settle()
            await rig.call("home.status", agent="carer")
            for incident in rig.open_falls():
                await rig.call("events.acknowledge", {"event_id": incident.event_id}, agent="carer")
    await rig.until(lambda: "fall" in {alert["kind"] for alert in webhook.alerts}, step=0.01)
    webhook.requests.clear()
    webhook.arrivals.clear()


async def work_of(day):
    """How many Python calls the loop makes, which unlike a time is the same on any machine."""
    calls = itertools.count()
    sys.setprofile(lambda *_: next(calls))
    try:
        await day
    finally:
        sys.setprofile(None)
    return next(calls)


@pytest.mark.slow
@pytest.mark.timeout(3600)
async def test_memory_files_and_the_work_of_a_step_stay_level(tmp_path, wall, webhook, caplog):
    caplog.set_level(logging.CRITICAL)  # pytest keeps every record
    wall.set("2027-02-01T00:00Z")
    grant_all(tmp_path)
    rng, levels = random.Random(90), []
    async with open_rig(tmp_path, wall, CONFIG + webhook.rule()) as rig:
        for day in range(1, DAYS + 1):
            began = time.process_time()
            if day % 45:
                await live_a_day(rig, webhook, rng)
                cpu_ms = (time.process_time() - began) / 1440 * 1000
                continue
            work = await work_of(live_a_day(rig, webhook, random.Random(0)))
            gc.collect()
            sizes = sum(file.stat().st_size for file in tmp_path.glob("*.db"))
            levels.append({"blocks": sys.getallocatedblocks(), "bytes": sizes, "work": work})
            print(f"day {day}: {levels[-1]}, {cpu_ms:.2f} ms a step")
        assert (await rig.call("home.status"))["care"]["routine"] == "learnt"
        assert len(await rig.events("fall")) in (30, 31)
    half, whole = levels
    assert whole["blocks"] < half["blocks"] * 1.02
    assert whole["bytes"] < half["bytes"] * 1.1
    assert whole["work"] < half["work"] * 1.1
