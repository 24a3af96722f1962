"""A simulated week, summarised by the bridge and, second by second, by this file."""

import random
from datetime import datetime
from itertools import groupby, pairwise
from statistics import fmean
from zoneinfo import ZoneInfo

import msgspec
import pytest

from tests.support.rig import open_rig, unix

STEP = 30  # seconds between packets, and for which each is fresh
HOLD = 100
ZONE = ZoneInfo("Europe/Lisbon")
ROOMS = {"Bedroom": ("1", "2"), "3": ("3",)}
CONFIG = f"""
time_zone = "{ZONE}"
[rooms.Bedroom]
nodes = ["1", "2"]
[history]
record_vitals = true
departure_hold_s = {HOLD}
silent_after_s = 90
[primitives]
gap_reset_s = 1
"""


def script(seed, steps):
    """One node's packets, a step apart: None for silence, or (present, motion, breathing)."""
    rng, packets = random.Random(seed), []
    while len(packets) < steps:
        packets += [(False, False, None)] * rng.randint(8, 400)
        if rng.random() < 0.3:
            packets += [None] * rng.randint(1, 200) + [(False, False, None)] * 8
        restless = rng.choice([0.003, 0.05, 0.6])
        for _ in range(rng.randint(1, 600)):
            packets.append((True, rng.random() < restless, rng.uniform(9, 25)))
            if rng.random() < 0.02:
                packets += [(False, False, None)] * rng.randint(1, 2)  # a flicker
            elif rng.random() < 0.001:
                packets += [None] * rng.randint(10, 30) + [(True, False, 12)]
    return [*packets[: steps - 8], *[(False, False, None)] * 8]


def minutes_of(packets):
    """(known, occupied, moving, still, breathing) for each minute."""
    occupied = [bool(packet and packet[0]) for packet in packets]
    for a, b in pairwise([i for i, present in enumerate(occupied) if present]):
        if (b - a - 1) * STEP < HOLD and None not in packets[a:b]:
            occupied[a:b] = [True] * (b - a)
    for i in range(0, len(packets), 60 // STEP):
        heard = [packet for packet in packets[i : i + 60 // STEP] if packet]
        rates = [bpm for _, _, bpm in heard if bpm]
        yield (
            STEP * len(heard),
            STEP * sum(occupied[i : i + 60 // STEP]),
            STEP * sum(present and motion for present, motion, _ in heard),
            STEP * sum(not motion for _, motion, _ in heard),
            round(fmean(rates)) if rates else None,
        )


def runs(flags):
    position = 0
    for flag, group in groupby(flags):
        length = len(list(group))
        if flag:
            yield position, position + length
        position += length


def visits(scripts):
    """A stay ends once every node is heard, and has said nobody for the hold."""
    quiet_steps, count, ended = [HOLD] * len(scripts), 0, True
    for packets in zip(*scripts, strict=True):
        for node, packet in enumerate(packets):
            if packet and packet[0]:
                quiet_steps[node], count, ended = 0, count + ended, False
            elif packet or quiet_steps[node] * STEP < HOLD:
                quiet_steps[node] = quiet_steps[node] + 1 if packet else 0
        ended |= all(packets) and min(quiet_steps) * STEP >= HOLD
    return count


def local(unix_s):
    return datetime.fromtimestamp(unix_s, ZONE).isoformat(timespec="minutes")


def check(room, edges, nodes, start):
    """`nodes` hold the minutes from `start`, which is where the summary begins."""
    known, occupied, moving, still = (
        [max(minute[figure] for minute in across) for across in zip(*nodes, strict=True)]
        for figure in range(4)
    )
    by_all = [min(minute[0] for minute in across) for across in zip(*nodes, strict=True)]
    known = list(map(max, by_all, occupied))
    assert room.occupied_s == sum(occupied)
    assert room.empty_s == sum(known) - sum(occupied)
    assert room.no_data_s == 60 * len(known) - sum(known)
    assert room.moving_s == sum(moving)

    quiet = [o == s == 60 and not m for o, m, s in zip(occupied, moving, still, strict=True)]
    longest = max(((b - a, a) for a, b in runs(quiet)), key=lambda run: run[0], default=None)
    stillness = longest and {"start": local(start + longest[1] * 60), "duration_s": longest[0] * 60}
    assert msgspec.to_builtins(room.longest_stillness) == stillness

    gaps = [
        (local(start + a * 60), local(start + b * 60), 60 * (b - a) - sum(known[a:b]))
        for a, b in runs([seconds < 60 for seconds in known])
    ]
    shown = [(gap.start, gap.end, gap.no_data_s) for gap in room.gaps]
    assert room.gap_count == len(gaps)
    assert shown == [gap for gap in gaps if gap in shown]
    assert len(shown) >= min(len(gaps), 10)
    lengths = sorted((unix(end) - unix(begin) for begin, end, _ in gaps), reverse=True)
    assert sum(unix(end) - unix(begin) for begin, end, _ in shown) == sum(lengths[: len(shown)])

    rates = [minute[4] for minutes in nodes for minute in minutes if minute[4]]
    expected = (min(rates), round(fmean(rates), 1), max(rates), len(rates)) if rates else None
    found = room.breathing_rate_bpm
    assert (found and msgspec.structs.astuple(found)) == expected

    parts = list(pairwise(int(unix(edge) - start) // 60 for edge in edges))
    for shares, seconds in ((room.occupied_pct, occupied), (room.moving_pct, moving)):
        exact = [100 * sum(seconds[a:b]) / (60 * (b - a)) for a, b in parts]
        assert all(0 <= share - part < 1 for share, part in zip(shares, exact, strict=True))


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("first_day", "days", "changing_day", "hours"),
    [
        ("2027-10-27T00:00+01:00", 7, ("2027-10-31", "2027-11-01"), 25),
        ("2027-03-27T00:00Z", 2, ("2027-03-28", "2027-03-29"), 23),
    ],
)
async def test_a_week(tmp_path, wall, first_day, days, changing_day, hours):
    wall.set(first_day)
    start, steps = unix(first_day), days * 86_400 // STEP
    scripts = {node_id: script(f"{first_day} {node_id}", steps) for node_id in "123"}
    minutes = {node_id: list(minutes_of(packets)) for node_id, packets in scripts.items()}
    fall_steps = set(random.Random(7).sample(range(0, steps, 2), 12))
    fall_steps = {step for step in fall_steps if scripts["3"][step]}

    async with open_rig(tmp_path, wall, CONFIG) as rig:
        for step in range(steps):
            for node_id, packets in scripts.items():
                if packet := packets[step]:
                    present, motion, bpm = packet
                    fall = node_id == "3" and step in fall_steps
                    await rig.report(node_id, STEP, present, motion, bpm, fall)
            await rig.run(STEP, step=STEP)
            if step % 1000 == 0:
                await rig.settle()
        await rig.settle()

        week = await rig.summary(first_day)
        assert week.until_ms - week.since_ms == days * 86_400_000
        assert (week.events["fall"], week.not_recording_s) == (len(fall_steps), 0)
        for room in week.rooms:
            assert room.visits == visits([scripts[node_id] for node_id in ROOMS[room.room]])

        day = await rig.summary(*changing_day)
        assert day.until_ms - day.since_ms == hours * 3_600_000
        assert len({edge[-6:] for edge in day.series_edges}) == 2

        rng = random.Random(3)
        ranges = [sorted(rng.sample(range(days * 1440), 2)) for _ in range(20)]
        others = [await rig.summary(*(local(start + 60 * m) for m in each)) for each in ranges]
        for summary in (week, day, *others):
            assert len(msgspec.json.encode(summary)) <= 10_000
            assert [room.room for room in summary.rooms] == list(ROOMS)
            first, end = (
                int(ms / 1000 - start) // 60 for ms in (summary.since_ms, summary.until_ms)
            )
            for room in summary.rooms:
                nodes = [minutes[node_id][first:end] for node_id in ROOMS[room.room]]
                check(room, summary.series_edges, nodes, summary.since_ms // 1000)
