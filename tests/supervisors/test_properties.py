"""Whatever happens to whatever tree, these hold."""

import contextlib
from itertools import count

import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.testing import MockClock

from supervisors import (
    CallError,
    CallTimeout,
    Killed,
    NotRunning,
    Restart,
    Strategy,
    Supervisor,
    SupervisorFailed,
)
from tests.supervisors.stage import Boom, Stage, echo

seconds = st.sampled_from([0, 0, 0.5, 2])
workers = st.fixed_dictionaries(
    {"restart": st.sampled_from(Restart), "start_s": seconds, "stop_s": seconds | st.just(60)}
)


def supervisors_of(children):
    options = {"strategy": st.sampled_from(Strategy), "max_restarts": st.integers(0, 6)}
    return st.tuples(st.lists(children, min_size=1, max_size=3), st.fixed_dictionaries(options))


trees = supervisors_of(workers | supervisors_of(workers | supervisors_of(workers)))
actions = st.sampled_from(["crash", "return", "kill", "kill parent", "fail a start", "call"])
scripts = st.lists(st.tuples(actions, st.integers(0, 26), seconds), min_size=1, max_size=20)


def build(stage, shape, path, numbers, workers):
    """Workers are numbered in start order. `workers` gains each one's path and restart type."""
    name = str(next(numbers))
    if isinstance(shape, dict):
        workers[name] = (path + name, shape["restart"])
        return stage.actor(name, **shape)
    children, options = shape
    built = [build(stage, child, f"{path}{name}/", numbers, workers) for child in children]
    return Supervisor(name, built, **options)


async def act(stage, tree, action, name, path):
    with contextlib.suppress(NotRunning):
        if action == "kill":
            tree.kill(path)
        elif action == "kill parent":
            tree.kill(path.rpartition("/")[0] or path)
        elif action == "fail a start":
            stage.failing_starts[name] += 1
        elif action == "call":
            with contextlib.suppress(CallError):
                try:
                    assert await stage.refs[name].call(echo(name), timeout=100) == name
                except CallTimeout:
                    raise AssertionError("a call was neither answered nor failed") from None
        else:
            stage.refs[name].send_nowait(action)


async def play(shape, script, settles):
    stage, workers, numbers = Stage(), {}, count()
    children = [build(stage, child, "", numbers, workers) for child in shape[0]]
    names = list(workers)
    tasks = trio.lowlevel.current_statistics().tasks_living
    stopping_from = None
    with contextlib.suppress(SupervisorFailed):
        async with stage.open(*children, **shape[1]) as tree:
            assert stage.log == [f"+{name}" for name in names]
            for action, choice, pause in script:
                name = names[choice % len(names)]
                await act(stage, tree, action, name, workers[name][0])
                await trio.sleep(pause)
            if settles:
                await trio.sleep(10_000)
                permanent = [name for name in names if workers[name][1] is Restart.PERMANENT]
                assert all(stage.refs[name].running for name in permanent)
                stopping_from = len(stage.log)

    if stopping_from is not None:
        stopped = [-int(step) for step in stage.log[stopping_from:]]
        assert stopped == sorted(stopped, reverse=True)
    for name in names:  # never two runs at once, and none left over
        steps = "".join(step[0] for step in stage.log if step[1:] == name)
        assert steps == "+-" * (len(steps) // 2)
    assert trio.lowlevel.current_statistics().tasks_living == tasks
    for event in stage.events:  # the library adds no fault of its own
        cause = event.error.__cause__ if isinstance(event.error, SupervisorFailed) else event.error
        assert cause is None or isinstance(cause, Boom | Killed | TimeoutError)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(trees, scripts, st.booleans())
def test_a_tree_heals_or_fails_whole_and_leaves_nothing_behind(shape, script, settles):
    trio.run(play, shape, script, settles, clock=MockClock(autojump_threshold=0))
