"""The state table, under random orders of start, freeze, thaw and kill, cut at every step."""

import random

import pytest

from ruview_actors.duty.handover import (
    BEAT_S,
    TRANSITIONS,
    Contender,
    DutyState,
    Moment,
    Rank,
    Situation,
)

STEP_S = 0.05


class Process:
    """Each beat is four steps, between any two of which it can be frozen."""

    def __init__(self, name, rank, world):
        self.contender, self.rank, self.is_frozen = Contender(name), rank, False
        self.steps = self._beats(name, world)

    def _beats(self, name, world):
        while True:
            claim = self.contender.claim(self.rank, (), world.now)
            yield
            world.board[name] = claim
            yield
            others = {other: each for other, each in world.board.items() if other != name}
            yield
            self.contender.see(others, world.now)
            yield from [None] * world.random.randint(1, int(BEAT_S / STEP_S))


class World:
    def __init__(self, seed):
        self.random, self.now = random.Random(seed), Moment(0, 0)
        self.board, self.processes = {}, {}

    def run(self, seconds):
        for _ in range(round(seconds / STEP_S)):
            self.now = Moment(self.now.loop_s + STEP_S, self.now.real_s + STEP_S)
            for process in self.random.sample([*self.processes.values()], len(self.processes)):
                if not process.is_frozen:
                    next(process.steps)
                assert len(self.on_duty()) <= 1

    def on_duty(self):
        return [each for each in self.processes.values() if each.contender.is_on_duty(self.now)]

    def disturb(self):
        choose = self.random.choice
        action = choose(["start", "start", "freeze", "thaw", "kill", "deafen"])
        if action == "start" or not self.processes:
            name = f"{self.random.getrandbits(32):x}"
            self.processes[name] = Process(name, Rank(serves=choose([True, False])), self)
            return
        name, process = choose([*self.processes.items()])
        if action == "kill":
            del self.processes[name]
            self.board.pop(name, None)
        elif action == "deafen":
            process.rank = process.rank._replace(hears=not process.rank.hears)
        else:
            process.is_frozen = action == "freeze"


@pytest.mark.parametrize("seed", range(40))
def test_never_two_on_duty_and_soon_the_best_placed(seed):
    world = World(seed)
    for _ in range(12):
        for _ in range(world.random.randint(1, 4)):
            world.disturb()
            world.run(world.random.choice([0, 0.05, 0.3, 1, 2.5, 4]))
        world.run(7)
        if running := [each for each in world.processes.values() if not each.is_frozen]:
            (holder,) = world.on_duty()
            assert not holder.is_frozen
            assert holder.rank == max(each.rank for each in running)


def test_a_process_that_cannot_reach_the_others_acts():
    assert {row[Situation.BLIND] for row in TRANSITIONS.values()} == {DutyState.ALONE}
    contender = Contender("a")
    contender.claim(Rank(), (), Moment(0, 0))
    contender.see(None, Moment(0, 0))
    assert contender.is_on_duty(Moment(99, 99))
