import pytest
import trio

from supervisors import Child, Restart, Strategy, Supervisor, SupervisorFailed
from tests.supervisors.stage import Boom


@pytest.mark.parametrize(
    ("strategy", "log"),
    [
        (Strategy.ONE_FOR_ONE, "-b +b"),
        (Strategy.REST_FOR_ONE, "-b -d -c +b +c +d"),
        (Strategy.ONE_FOR_ALL, "-b -d -c -a +a +b +c +d"),
    ],
)
async def test_a_strategy_stops_its_group_in_reverse_then_starts_it_in_order(
    autojump_clock, stage, strategy, log
):
    async with stage.open(*stage.actors("abcd"), strategy=strategy):
        assert await stage.tell("b", "crash") == log
        assert stage.paths("crashed") == ["b"]


@pytest.mark.parametrize(
    ("restart", "ending", "log"),
    [
        (Restart.PERMANENT, "crash", "-a +a"),
        (Restart.PERMANENT, "return", "-a +a"),
        (Restart.TRANSIENT, "crash", "-a +a"),
        (Restart.TRANSIENT, "return", "-a"),
        (Restart.TEMPORARY, "crash", "-a"),
        (Restart.TEMPORARY, "return", "-a"),
    ],
)
async def test_the_restart_type_decides_which_exits_restart(
    autojump_clock, stage, restart, ending, log
):
    async with stage.open(stage.actor("a", restart=restart)):
        assert await stage.tell("a", ending) == log


async def test_a_temporary_child_does_not_return_after_a_siblings_crash(autojump_clock, stage):
    children = stage.actor("a"), stage.actor("b", restart=Restart.TEMPORARY)
    async with stage.open(*children, strategy=Strategy.ONE_FOR_ALL):
        assert await stage.tell("a", "crash") == "-a -b +a"


async def test_a_temporary_childs_crash_disturbs_no_sibling(autojump_clock, stage):
    children = stage.actor("a"), stage.actor("b", restart=Restart.TEMPORARY)
    async with stage.open(*children, strategy=Strategy.ONE_FOR_ALL, max_restarts=0):
        assert await stage.tell("b", "crash") == "-b"


async def test_a_group_restart_waits_for_each_exit(autojump_clock, stage):
    children = stage.actor("a"), stage.actor("b", stop_s=2)
    async with stage.open(*children, strategy=Strategy.ONE_FOR_ALL):
        assert await stage.tell("a", "crash") == "-a"
        await trio.sleep(3)
        assert stage.log[3:] == ["-b", "+a", "+b"]


async def test_stopping_in_the_middle_of_a_group_restart_starts_nothing(autojump_clock, stage):
    async with stage.open(*stage.actors("abc", stop_s=2), strategy=Strategy.ONE_FOR_ALL):
        await stage.tell("a", "crash")
    assert stage.log[3:] == ["-a", "-c", "-b"]
    assert stage.paths("crashed") == ["a"]


async def test_past_its_intensity_a_supervisor_stops_everything_and_raises(autojump_clock, stage):
    async def crash_four_times():
        async with stage.open(*stage.actors("abc")):
            for name in "abab":  # counted per supervisor, not per child
                await stage.tell(name, "crash")
            await trio.sleep_forever()

    with pytest.raises(SupervisorFailed) as failure:
        await crash_four_times()
    assert str(failure.value) == "root gave up after 3 restarts in 5 s: b crashed: Boom: b"
    assert isinstance(failure.value.__cause__, Boom)
    assert stage.log[-3:] == ["-b", "-c", "-a"]
    assert stage.paths("gave_up") == ["."]


async def test_old_restarts_slide_out_of_the_window(autojump_clock, stage):
    async with stage.open(stage.actor("a"), max_restarts=2, period=5):
        for _ in range(10):
            assert await stage.tell("a", "crash") == "-a +a"
            await trio.sleep(2.5)


async def test_a_group_restart_counts_once(autojump_clock, stage):
    async with stage.open(*stage.actors("abc"), strategy=Strategy.ONE_FOR_ALL, max_restarts=1):
        stage.refs["c"].send_nowait("crash")
        assert (await stage.tell("a", "crash")).endswith("+a +b +c")


async def test_a_failed_restart_is_retried_with_no_back_off(autojump_clock, stage):
    async with stage.open(*stage.actors("abc"), strategy=Strategy.REST_FOR_ONE):
        stage.failing_starts["b"] = 2
        assert await stage.tell("a", "crash") == "-a -c -b +a +b +c"
        assert trio.current_time() == 0


async def test_failed_restarts_count(autojump_clock, stage):
    async def crash_once():
        async with stage.open(stage.actor("a")):
            stage.failing_starts["a"] = 3
            await stage.tell("a", "crash")

    with pytest.raises(SupervisorFailed, match="a cannot start"):
        await crash_once()


async def test_a_supervisor_that_gives_up_is_restarted_by_its_parent(autojump_clock, stage):
    inner = Supervisor("inner", stage.actors("bc"), max_restarts=0)
    async with stage.open(stage.actor("a"), inner):
        assert await stage.tell("b", "crash") == "-b -c +b +c"
        assert stage.paths("gave_up") == ["inner"]


async def test_escalation_keeps_the_actors_error_as_the_cause(autojump_clock, stage):
    inner = Supervisor("inner", stage.actors("a"), max_restarts=0)
    with pytest.raises(SupervisorFailed, match=r"root gave up .* inner gave up") as failure:
        async with stage.open(inner, max_restarts=0):
            await stage.tell("a", "crash")
    assert isinstance(failure.value.__cause__, Boom)


async def test_a_crash_in_an_actors_own_nursery_is_reported_bare(autojump_clock, stage):
    async def run(context):
        context.started()
        async with trio.open_nursery():
            raise Boom

    async with stage.open(Child("a", run, restart=Restart.TEMPORARY)):
        await trio.sleep(1)
    assert [type(event.error) for event in stage.events if event.error] == [Boom]
