"""A backtest, a live run and a run that keeps restarting must open the same incidents."""

import random

import pytest

from ruview_actors.household.playback import incidents_of
from tests.household.test_care import rule
from tests.support.house import FLAT, House

CONFIG = FLAT + "".join(
    rule(name=f"R{number}", **keys)
    for number, keys in enumerate(
        [
            {"when": "stays", "room": "Bathroom", "for_": "20m"},
            {"when": "stays", "room": "Kitchen", "for_": "1h", "between": "23:00-05:00"},
            {"when": "still", "for_": "2h", "between": "08:00-20:00"},
            {"when": "unseen", "room": "Bedroom", "for_": "9h"},
            {"when": "unseen", "room": "Bathroom", "between": "01:30-06:00"},
            {"when": "opens", "sensor": "door", "between": "22:00-06:00"},
            {"when": "opens", "sensor": "door", "for_": "30m"},
        ]
    )
)


def run(tmp_path, seed, restarts):
    rng, house = random.Random(seed), House(tmp_path, CONFIG, "2027-03-15T08:00Z")
    changes = [(house.now, name, False) for name in house.states]
    for step in range(1200):
        house.wait(round(rng.expovariate(1 / rng.choice([20, 20, 900, 4000]))) + 1.5)
        name = rng.choice(["bed", "bath", "kitchen", "radar", "door"])
        on = None if rng.random() < 0.02 else not house.states[name]
        house.set(name, on)
        changes.append((house.now, name, on))
        if restarts and step % 37 == 0:
            house.restart()
    return house, changes


def outline(events):
    return sorted((e.timestamp_ms // 5000, e.kind, e.rule or "") for e in events if e.is_incident)


@pytest.mark.parametrize("seed", range(4))
def test_they_agree(tmp_path, seed):
    house, changes = run(tmp_path, seed, restarts=False)
    live = outline(house.events)
    assert len({name for _, _, name in live}) >= 6
    assert outline(incidents_of(house.settings, changes, house.now)) == live
    assert outline(run(tmp_path, seed, restarts=True)[0].events) == live
