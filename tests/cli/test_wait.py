import signal

import pytest
import trio

from ruview_actors.cli.remote.conditions import Condition, Verdict, wait_until
from ruview_actors.cli.remote.survey import FEW_NODES, Survey
from ruview_actors.cli.remote.web import open_url
from ruview_actors.model.errors import SetupError
from tests.support.frames import edge_vitals, simulated_update
from tests.support.upstream import until, wait_for

ROOMS = (
    'history.departure_hold_s = 0.2\n[rooms.office]\nnodes = ["2"]\n[rooms.hall]\nnodes = ["1"]\n'
)


def sensing(upstream, **nodes):
    """`n1=True` makes node 1 report someone."""
    upstream.stream(lambda: [edge_vitals(int(n[1:]), presence=on) for n, on in nodes.items()])


async def becomes(remote, condition, met, because=""):
    async def matches():
        verdict = await condition.check(Survey(remote))
        return verdict.met is met and because in verdict.why

    await until(matches)


async def test_absent_needs_every_node_and_present_needs_one(home, upstream):
    home.configure(ROOMS)
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        sensing(upstream, n2=False)
        await becomes(remote, Condition("absent", room=" Office"), True)
        for state in ("absent", "present"):
            await becomes(remote, Condition(state), None, "nothing fresh has come from node 1")

        sensing(upstream, n1=True, n2=False)
        await becomes(remote, Condition("present"), True, "node 1")
        await becomes(remote, Condition("absent", ["2", "1"]), False, "node 1")
        await becomes(remote, Condition("present", ["2"]), False)

        sensing(upstream, n1=False, n2=False)
        await becomes(remote, Condition("absent"), True, "nodes 1, 2")

        sensing(upstream, n2=False)
        await becomes(remote, Condition("absent"), None, "nothing fresh has come from node 1")
        with pytest.raises(SetupError, match="Rooms: office, hall"):
            await Condition("absent", room="attic").check(Survey(remote))


@pytest.mark.parametrize("scope", ["fleet", "presence"])
async def test_many_nodes_are_all_asked_with_or_without_the_fleet_grant(home, upstream, scope):
    home.grant("everyone", scope)
    empty = {f"n{number}": False for number in range(2 * FEW_NODES)}
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        sensing(upstream, **empty, n99=True)
        await becomes(remote, Condition("absent"), False, "node 99")
        sensing(upstream, **empty)
        await becomes(remote, Condition("absent"), None, "node 99")
        await becomes(remote, Condition("absent", [name[1:] for name in empty]), True)


async def test_a_stale_presence_is_not_met(home, upstream):
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        sensing(upstream, n1=True)
        await becomes(remote, Condition("present", ["1"]), True)
        upstream.stream(None)
        await becomes(remote, Condition("present", ["1"]), None, "nothing fresh")


async def test_the_simulator_never_counts(home, upstream):
    upstream.stream(simulated_update)
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        for nodes in ((), ["sim-1"]):
            await becomes(remote, Condition("present", nodes, demo=True), None, "simulator")
        upstream.stream(lambda: [simulated_update(), edge_vitals(1, presence=False)])
        await becomes(remote, Condition("present"), False)


async def test_a_server_never_reached_keeps_the_home_from_being_empty(home, upstream):
    upstream.stream(lambda: edge_vitals(1, presence=False))
    with type(upstream)() as annex:
        annex.refuse_with = 500
        home.configure(f'[servers.annex]\nurl = "{annex.url}"')
        async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
            await becomes(remote, Condition("absent", ["1"]), True)
            await becomes(remote, Condition("absent"), None, "is not reached")


async def test_a_primitive_can_be_waited_for(home, upstream):
    async with home.open_server() as (_, url), open_url(f"{url}/mcp", None) as remote:
        sensing(upstream, n1=True)
        await becomes(remote, Condition("fall_risk_elevated"), None, "ever flagged")
        upstream.send(edge_vitals(1, fall_detected=True))
        await becomes(remote, Condition("fall_risk_elevated"), True)


@pytest.mark.parametrize(
    ("state", "lasting_s", "timeout_s", "met_at", "outcome"),
    [
        ("bed_exit", 0, 0, lambda t: True, True),
        ("room_active", 0, 0, lambda t: t < 0.1, True),
        ("room_active", 10, 30, lambda t: int(t) % 8 != 7, False),
        ("room_active", 10, 30, lambda t: t > 15, True),
        ("room_active", 10, 30, lambda t: t > 25, False),
        ("room_active", 0, 30, lambda t: None if t > 5 else False, None),
    ],
)
async def test_how_long_a_state_must_last(
    autojump_clock, state, lasting_s, timeout_s, met_at, outcome
):
    class Scripted(Condition):
        async def check(self, survey, **options):
            return Verdict(met_at(trio.current_time()), "")

    verdict = await wait_until(
        Scripted(state), None, timeout_s=timeout_s, lasting_s=lasting_s, on_verdict=print
    )
    assert verdict.met is outcome


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["present", "--node", "1", "--timeout", "60"], 0, "Met: someone is sensed at node 1"),
        (["absent", "--timeout", "2s"], 1, "Timed out: someone is sensed at node 1"),
        (["absent", "--node", "9", "--timeout", "0"], 2, "Unknown: no node '9' has reported"),
        (["presnt"], 2, "did you mean 'present'"),
        (["bed_exit", "--for", "1m", "--timeout", "5"], 2, "could never be met"),
        (["present", "--for", "1h", "--timeout", "2"], 1, "but not for long enough"),
        (["absent", "--room", ""], 2, "--room is empty"),
        (["present", "--timeout", "nan"], 2, "write it as seconds"),
    ],
)
def test_exit_statuses(home, upstream, arguments, status, words):
    sensing(upstream, n1=True, n2=False)
    done = home.run("wait", *arguments)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr


def test_a_denial_ends_the_wait_at_once(home):
    home.pause()
    done = home.run("wait", "absent")
    assert (done.returncode, "paused" in done.stderr) == (2, True)


def test_the_demo_counts_only_when_it_is_asked_for(home):
    with home.serve("--demo") as server:
        wait_for(lambda: server.client().attempt("presence.now", node_id="1")["ok"])
        done = home.run("wait", "present", "--url", server.url, "--timeout", "0")
    assert (done.returncode, "simulated" in done.stderr) == (2, True)
    done = home.run("wait", "present", "--demo", "--timeout", "60")
    assert (done.returncode, "Met (SIMULATED)" in done.stderr) == (0, True)


def test_it_outlasts_a_restart_of_the_server(home, upstream):
    with (
        home.serve() as server,
        home.started("wait", "present", "--url", server.url) as waiting,
    ):
        wait_for(lambda: "Unknown for now" in waiting.log())
        server.process.kill()
        server.process.wait()
        sensing(upstream, n1=True)
        with home.serve("--port", server.port):
            assert waiting.wait(60) == 0


def test_ctrl_c_is_not_a_timeout(home):
    def interruptible():  # a shell's background job inherits SIGINT as ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with home.started("wait", "present", preexec_fn=interruptible) as waiting:
        wait_for(lambda: "Unknown for now" in waiting.log())
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(60) == 130
        assert "Traceback" not in waiting.log()
